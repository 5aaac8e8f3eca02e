"""Plain NumPy versions of the kernels. They are the specification."""

from collections import Counter
from itertools import combinations

import numpy as np
import scipy.linalg


def mix32(x):
    x &= 0xFFFFFFFF
    x = (x ^ x >> 16) * 0x85EBCA6B & 0xFFFFFFFF
    x = (x ^ x >> 13) * 0xC2B2AE35 & 0xFFFFFFFF
    return x ^ x >> 16


class Map:
    def __init__(self, sdr_size, slot_size):
        self.table = np.zeros((sdr_size * (sdr_size - 1) // 2, slot_size), np.uint32)

    @staticmethod
    def slots(code):
        return [b * (b - 1) // 2 + a for a, b in combinations(sorted(map(int, code)), 2)]

    def cells(self, sdr_id, code):
        return [(slot, mix32(mix32(sdr_id) ^ slot) * self.table.shape[1] >> 32) for slot in self.slots(code)]

    def store(self, ids, codes):
        for sdr_id, code in zip(map(int, ids), codes, strict=True):
            for cell in self.cells(sdr_id, code):
                self.table[cell] = sdr_id + 2**31

    def remove(self, ids, codes):
        for sdr_id, code in zip(map(int, ids), codes, strict=True):
            for cell in self.cells(sdr_id, code):
                if self.table[cell] == sdr_id + 2**31:
                    self.table[cell] = 0

    def query(self, cues, max_ids=None, min_hits=1):
        rows = []
        for cue in cues:
            counts = Counter(int(value) - 2**31 for value in self.table[self.slots(cue)].ravel() if value)
            best = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
            rows.append([pair for pair in best if pair[1] >= min_hits][:max_ids])
        return rows


def as_pairs(result):
    return [list(zip(names.tolist(), scores.tolist(), strict=True)) for names, scores in result]


def random_codes(rng, n, sdr_size, sdr_len):
    codes = rng.integers(0, sdr_size, (n, sdr_len))
    while len(repeats := np.flatnonzero((np.diff(np.sort(codes), axis=1) == 0).any(axis=1))):
        codes[repeats] = [rng.choice(sdr_size, sdr_len, replace=False) for _ in repeats]
    return codes


def largest(values, k):
    return np.sort(np.argsort(-values, axis=1, kind="stable")[:, :k], axis=1)


def hadamard_units(inputs, mix, signs, gains):
    units = scipy.linalg.hadamard(len(signs)) @ ((inputs @ mix)[:, :, None] * signs)
    return units.reshape(len(inputs), -1)[:, : len(gains)] * gains


def squared_distances(queries, vectors):
    return ((queries[:, None].astype(np.float64) - vectors) ** 2).sum(axis=2)


def unit(X):
    X = np.asarray(X, np.float64)
    return X / np.linalg.norm(X, axis=-1, keepdims=True)


def noisy_copies(rng, X, cosine):
    X, noise = unit(X), rng.standard_normal(X.shape)
    return cosine * X + np.sqrt(1 - cosine**2) * unit(noise - (noise * X).sum(axis=1, keepdims=True) * X)


def pooler_step(pooler, x, n_seen):
    """The winners for x, and the permanences and activity after learning from it."""
    real = np.arange(pooler.sources_.shape[1]) < pooler.pool_sizes_[:, None]
    on, permanences = (x >= x.mean())[pooler.sources_], pooler.permanences_.copy()
    win_rates, overlap_rates, boosts = pooler._activity
    counts = (on & real & (permanences >= pooler.connected)).sum(axis=1)
    overlaps = counts.astype("f") * boosts
    winners = largest(overlaps[None], round(pooler.density * len(counts)))[0]
    winners = winners[overlaps[winners] >= pooler.stimulus_threshold]

    def add(column, change):
        permanences[column] = (permanences[column] + np.float32(change)).clip(0, 1) * real[column]

    for c in winners:
        add(c, np.where(on[c], pooler.increment, -pooler.decrement))
        while (permanences[c] >= pooler.connected).sum() < min(pooler.stimulus_threshold, pooler.pool_sizes_[c]):
            add(c, pooler.connected / 10)
    step = 1 / min(pooler.period, n_seen)
    win_rates = win_rates + step * (np.isin(np.arange(len(counts)), winners) - win_rates)
    overlap_rates = overlap_rates + step * ((counts > 0) - overlap_rates)
    add(overlap_rates < pooler.min_overlap_share * overlap_rates.max(), pooler.connected / 10)
    return (
        winners,
        permanences,
        [win_rates, overlap_rates, np.exp(pooler.boost_strength * (pooler.density - win_rates))],
    )
