"""Plain NumPy forms of the code memories, the regressor and the encoders of columns. They are the specification."""

import hashlib
import itertools
import math
from collections import Counter, defaultdict

import numpy as np


def strongest(hits, sdr_len, min_hits):
    bits = sorted(bit for bit in np.argsort(-hits, kind="stable")[:sdr_len] if hits[bit] >= min_hits)
    return bits + [-1] * (sdr_len - len(bits))


class Dyadic:
    def __init__(self, x_size, y_size):
        self.table = np.zeros((x_size, x_size, y_size), bool)

    def store(self, x, y):
        for a, b in itertools.combinations(sorted(x), 2):
            self.table[a, b, y] = True

    def query(self, x, sdr_len, min_hits):
        return strongest(self.table[np.ix_(x, x)].sum(axis=(0, 1)), sdr_len, min_hits)


class Triadic:
    def __init__(self, sdr_size):
        self.cube = np.zeros((sdr_size,) * 3, bool)

    def store(self, x, y, z):
        self.cube[np.ix_(x, y, z)] = True

    def query(self, wanted, first, second, sdr_len, min_hits):
        cube = np.moveaxis(self.cube, "xyz".index(wanted), 2)
        return strongest(cube[np.ix_(first, second)].sum(axis=(0, 1)), sdr_len, min_hits)


class Contexts:
    """Counts every context in full, and shortens them only when it predicts."""

    DISCOUNT, MOST_MIXED, START = 0.85, 12, "start"

    def __init__(self, max_context):
        self.max_context, self.followers = max_context, defaultdict(Counter)

    def contexts(self, symbols):
        backwards = (*reversed(symbols), self.START)[: self.max_context]
        return [backwards[:length] for length in range(1, len(backwards) + 1)]

    def learn(self, symbols):
        for place in range(1, len(symbols)):
            for context in self.contexts(symbols[:place]):
                self.followers[context][symbols[place]] += 1

    def predict(self, symbols):
        known = list(itertools.takewhile(self.followers.__contains__, self.contexts(symbols)))
        depth = next((i + 1 for i, context in enumerate(known) if len(self.followers[context]) == 1), len(known))
        path = [self.followers[context] for context in known[:depth]][::-1][: self.MOST_MIXED]
        if not path:
            return -1
        scores = dict.fromkeys((min(counts, key=lambda s: (-counts[s], s)) for counts in path), 0)
        if known[depth - 1][-1] == self.START:
            return next(iter(scores))
        weight = 1
        for counts in path:
            discount = self.DISCOUNT
            if counts.total() == 1:
                discount = 0 if known[-1][-1] == self.START else discount ** (1 + len(known) - depth)
            for symbol in scores.keys() & counts.keys():
                scores[symbol] += weight * (counts[symbol] - discount) / counts.total()
            weight *= discount * len(counts) / counts.total()
        return max(scores, key=scores.get)


class Sequences:
    def __init__(self, max_context):
        self.codes, self.families = [], []
        self.of_symbols, self.of_families = Contexts(max_context), Contexts(max_context)

    def nearest(self, code, among):
        likeness = {s: len(code & self.codes[s]) / max(len(code), len(self.codes[s])) for s in sorted(set(among))}
        return max((s for s in likeness if likeness[s] >= 0.5), key=likeness.get, default=-1)

    def learn(self, codes):
        for code in map(set, codes):
            if code not in self.codes:
                family = self.nearest(code, self.families)
                self.families.append(len(self.codes) if family < 0 else family)
                self.codes.append(code)
        symbols = [self.codes.index(set(code)) for code in codes]
        self.of_symbols.learn(symbols)
        self.of_families.learn([self.families[symbol] for symbol in symbols])

    def predict(self, codes):
        """The code that is expected after the last one."""
        symbols = [self.nearest(set(code), range(len(self.codes))) for code in codes]
        n_sightings = self.of_symbols.followers.get((symbols[-1],), Counter()).total()
        if set(codes[-1]) not in self.codes and n_sightings <= 1:
            expected = self.of_families.predict([-1 if symbol < 0 else self.families[symbol] for symbol in symbols])
        else:
            expected = self.of_symbols.predict(symbols)
        return [] if expected < 0 else sorted(self.codes[expected])


class PairValues:
    def __init__(self, sdr_size, baseline):
        self.values, self.baseline = np.zeros((sdr_size, sdr_size)), baseline

    def pairs(self, code):
        return tuple(np.sort(code)[places] for places in np.triu_indices(len(code)))

    def predict(self, code):
        return self.baseline + (self.values[self.pairs(code)].mean() if len(code) else 0)

    def learn(self, code, target, rate):
        self.values[self.pairs(code)] += rate * (target - self.predict(code))


def ring(start, sdr_size, sdr_len):
    """A run on the ring of all bits but the last `sdr_len`, which stand for a start of None."""
    n_places = sdr_size - sdr_len
    return np.arange(n_places, sdr_size) if start is None else np.sort((start + np.arange(sdr_len)) % n_places)


def periodic_code(value, period, sdr_size, sdr_len):
    start = math.floor(value / period % 1 * (sdr_size - sdr_len) + 0.5) if math.isfinite(value) else None
    return ring(start, sdr_size, sdr_len)


def number_code(value, low, high, sdr_size, sdr_len):
    if math.isnan(value):
        return ring(None, sdr_size, sdr_len)
    n_starts = sdr_size - 2 * sdr_len + 1
    margin = max(n_starts // 10, 1)
    last = n_starts - 2 * margin - 1
    steps = (value - low) * (last / (high - low))
    if -0.5 <= steps < last + 0.5:
        return ring(margin + math.floor(steps + 0.5), sdr_size, sdr_len)
    code = ring(margin + (last if steps > 0 else 0), sdr_size, sdr_len)
    for move in range(math.ceil(min(math.log(1 + max(-steps, steps - last), 1.5), margin * sdr_len))):
        code[-1 - move % sdr_len if steps > 0 else move % sdr_len] += 1 if steps > 0 else -1
    return code


def time_code(time, sdr_size, sdr_len):
    """`time` is a datetime on the clock that counts."""
    second, day = 3600 * time.hour + 60 * time.minute + time.second, time.toordinal() - 719163
    phases = [(second, 86400), (time.weekday(), 7), (day * 400 % 146097, 146097)]
    starts = [phase * (sdr_size - sdr_len) // period for phase, period in phases]
    return np.concatenate([ring(start, sdr_size, sdr_len) + i * sdr_size for i, start in enumerate(starts)])


def category_code(text, sdr_size, sdr_len):
    def mix(x):
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
            x = (x ^ x >> shift) * factor % 2**32
        return x ^ x >> 16

    high, low = divmod(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little"), 2**32)
    section = sdr_size // sdr_len
    return [j * section + (mix(mix((low + j) % 2**32) ^ high) * section >> 32) for j in range(sdr_len)]
