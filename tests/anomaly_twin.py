"""AnomalyDetector in plain NumPy and Python, with sets for its tables of bits. It is the kernel's specification."""

import math
from collections import defaultdict

import numpy as np

SPANS = np.array([1, 4, 16, 64])
DAY, WEEK = 96, 672  # quarters of an hour


def bulk(values):
    n_sampled = min(len(values), 500)
    sample = np.sort(values[(np.arange(n_sampled) * (len(values) / n_sampled)).astype(int)])
    low, high = sample[n_sampled // 50], sample[-1 - n_sampled // 50]
    return low, low + np.mean(sample.clip(low, high) - low), high


class Stream:
    """Four moving averages, each with the places that it has been at. `rows` and `values` are what is remembered."""

    def __init__(self, rows, values, least_spread, narrowing):
        self.n_known = len(values)
        self.averages = np.array([values[0] + np.mean(values[:span] - values[0]) for span in SPANS])
        averages = np.array([self.advance(value) for value in values])
        lows, self.centres, highs = np.transpose([bulk(column) for column in averages.T])
        least_spread = max(least_spread, 1e-13 * abs(self.centres[0]))
        spread = highs[0] - lows[0]
        if spread <= least_spread:
            spread = max(np.abs(values - self.centres[0]).mean(), least_spread)
        self.low, self.high = lows[0], lows[0] + spread
        self.scales = 2 / np.maximum(highs - lows, spread * narrowing ** np.arange(4))
        self.places = dict(zip(rows, self.place(averages), strict=True))

    def advance(self, value):
        self.averages = np.r_[value, (self.averages + (value - self.averages) / SPANS)[1:]]
        return self.averages

    def place(self, averages):
        offsets = (averages - self.centres) * self.scales
        fraction, exponent = np.frexp(np.minimum(1 + np.abs(offsets), 4.28e9).astype(np.float32))
        return np.sign(offsets) * (64 * (exponent - 1) + np.floor(128 * fraction - 64))

    def novelty(self, row, value, patience):
        if math.isnan(value):
            return 0
        self.places[row] = self.place(self.advance(value))
        if self.n_known < 64:
            return 0
        seen = [places for earlier, places in self.places.items() if earlier < row - patience]
        distances = np.abs(np.reshape(seen, (-1, 4)) - self.places[row]).min(axis=0, initial=128)
        return np.log1p(distances / (4 * (1 + 200 / self.n_known))).sum()


class Metric:
    def __init__(self):
        self.values, self.misses, self.jumps, self.streams = [], [], [], [None] * 3
        self.visits = defaultdict(list)  # for each quarter: (row, value, novelty)
        self.errors, self.is_weekly, self.last = np.zeros(2), False, (0, None, -1)
        self.usual = self.usual_wait = self.drift = self.drift_limit = self.low = self.high = 0.0

    def draw(self, first_row):
        least = 1e-300
        for kind, series in enumerate([self.values, self.misses, self.jumps]):
            rows = first_row + np.flatnonzero(~np.isnan(series[first_row:]))
            narrowing = 0.25 if series is self.jumps else 0.7
            self.streams[kind] = stream = Stream(rows, np.array(series)[rows], least, narrowing) if len(rows) else None
            if stream and series is self.values:
                n_telling = max(1 + np.count_nonzero(np.diff(np.array(series)[rows])), 64)
                self.low, self.high = stream.low, stream.high
                least = max(least, 1e-6 * (self.high - self.low), 1e-13 * abs(stream.centres[0]))
            if stream:
                stream.n_known = min(stream.n_known, n_telling)

    def jump(self, value, quarter, place):
        (last_value, last_quarter, last_place), self.last = self.last, (value, quarter, place)
        wait = place - last_place if None in (quarter, last_quarter) else abs(quarter - last_quarter)
        is_gap = wait > 4 * self.usual_wait + 1
        self.usual_wait += (wait - self.usual_wait) / 16
        return np.nan if is_gap or not self.streams[0] else abs(value - last_value)

    def means(self, quarters):
        return [np.mean([value for _, value, _ in self.visits[q]]) for q in quarters if self.visits[q]]

    def miss(self, value, quarter):
        if not self.is_weekly and self.errors[0] > max(0.005, 4 * self.errors[1]):
            self.is_weekly = True
            self.misses = [np.nan if abs(miss) > (self.high - self.low) / 4 else miss for miss in self.misses]
        means = [self.means(quarter - period * np.arange(1, 4)) for period in (DAY, WEEK)]
        misses = np.array([min(value - np.array(some), key=abs) for some in means if some])
        if len(misses) < 2:
            return misses[0] if len(misses) else np.nan
        week_share = 1 / (1 + (self.errors[1] / self.errors[0]) ** 4) if self.errors[0] else 0
        least = min(misses[::-1], key=abs)
        if self.high <= self.low or self.drift_limit:
            return least
        self.errors += (np.minimum((misses / (self.high - self.low)) ** 2, 1) - self.errors) / 2048
        return least + (misses[1] - least) * week_share

    def novelty(self, row, place, value, quarter, patience, is_settling):
        miss = np.nan if quarter is None or math.isnan(value) else self.miss(value, quarter)
        miss = np.nan if is_settling and abs(miss) > 8 * self.drift_limit else miss
        inputs = value, miss, np.nan if math.isnan(value) else self.jump(value, quarter, place)
        for series, each in zip((self.values, self.misses, self.jumps), inputs, strict=True):
            series.append(each)
        of_value, of_miss, of_jump = (
            stream.novelty(row, each, patience) if stream else 0
            for stream, each in zip(self.streams, inputs, strict=True)
        )
        return of_jump if is_settling else of_value + of_miss + of_jump * (1 if math.isnan(miss) else 0.75)

    def excess(self, row, value, quarter, novelty, memory):
        excess, change = novelty - self.usual, 0
        self.usual += excess / 200
        if quarter is not None:
            peaks = []
            for then in [quarter - back * period for back in (1, 2, 3) for period in (DAY, WEEK)]:
                near = [self.visits[q] for q in (then - 1, then, then + 1)]
                forgotten = [visit for visit in near if visit and visit[-1][0] < row - memory]
                peaks.append(max((peak for visit in forgotten for _, _, peak in visit), default=0))
            excess -= 1.5 * sorted(peaks)[-2]
            change = value - [*self.means(quarter - DAY * np.arange(7, 0, -1)), value][0]
            self.visits[quarter].append((row, value, novelty))
        self.drift += (change - self.drift) / 16
        return max(excess, 0)

    def bits(self, rows):
        """Where ScalarEncoder starts the run of each value, once that is moved into the bulk."""
        values = np.clip(self.values[rows], self.low, self.high)
        return np.floor((values - self.low) * (50 / (self.high - self.low)) + 0.5)


def known_pairs(a, b, rows):
    pairs = np.column_stack([a.bits(rows), b.bits(rows)])
    return pairs[~np.isnan(pairs).any(axis=1)]


def detect(values, quarters, threshold=0.5, memory=512, patience=24):
    """The scores of a table with a column per metric. `quarters` rise, and each may be None.

    The kernel may also draw early, after 128 rows, which cannot happen with a memory of up to 512 rows.
    """
    n_metrics = values.shape[1]
    metrics, scores, reaches = [Metric() for _ in range(n_metrics)], np.zeros(values.shape), {}
    alarm = 2.7 * (1 + 0.15 * math.log(n_metrics))
    next_drawing, first_row, calm_needed = 16, 0, 0
    for row, place in enumerate(np.flatnonzero(~np.isnan(values).all(axis=1))):
        ripe = max(row - patience, 0)
        if row == next_drawing:
            first_row, next_drawing, reaches = max(row - memory, 0), row + max(min(row, memory) // 4, 16), {}
            for b, metric in enumerate(metrics):
                metric.draw(first_row)
                for a in range(b):
                    pairs = known_pairs(metrics[a], metric, slice(first_row, max(ripe - 1, 0)))
                    if len(pairs) >= 64:
                        n_cells = len(np.unique(pairs, axis=0))
                        reaches[a, b] = 2 + math.log(n_metrics / 2) + n_cells / 800 + 200 / math.sqrt(len(pairs))

        are_settling = [metric.drift_limit > 0 and calm_needed == 0 for metric in metrics]
        each = list(zip(metrics, values[place], are_settling, strict=True))
        own = [m.novelty(row, place, value, quarters[place], patience, settling) for m, value, settling in each]
        novelties = np.array(own, float)
        for (a, b), reach in reaches.items():
            now = known_pairs(metrics[a], metrics[b], slice(row, None))
            if len(now) and max(own[a], own[b]) < alarm and not (are_settling[a] or are_settling[b]):
                seen = known_pairs(metrics[a], metrics[b], slice(first_row, ripe))
                distance = np.abs(seen - now).max(axis=1).min(initial=31)
                novelties[[a, b]] = np.maximum(novelties[[a, b]], alarm * (distance / reach) ** 2)

        was_open, calm_needed = calm_needed > 0, max(calm_needed - 1, 0)
        for index, (metric, value, _) in enumerate(each):
            excess = 0 if math.isnan(value) else metric.excess(row, value, quarters[place], novelties[index], memory)
            score = excess / (excess + alarm)
            if score >= threshold:
                calm_needed = patience
                if not metric.drift_limit and metric.streams[1] and metric.streams[1].n_known >= 64:
                    metric.drift_limit = 1 / metric.streams[1].scales[0]
            elif not was_open and abs(metric.drift) < metric.drift_limit:
                metric.drift_limit = 0
            scores[place, index] = score * threshold if was_open else score
    return scores
