"""A detector for each series, and the file in which they are kept between runs."""

from pathlib import Path
from typing import Any

import numpy as np

from sdrml._core.checks import RowError, check_fits
from sdrml.cli.detection.feed import Feed, Rows
from sdrml.cli.options import given
from sdrml.cli.output import is_stream
from sdrml.encoders.times import check_zone
from sdrml.models.anomaly import AnomalyDetector
from sdrml.storage import describe, load, save

MIN_BACKWARD_STEPS = 10
LATE_ROWS = 10  # fewer old rows than this may just have come late
CLOCK_CHANGE = np.timedelta64(1, "h")  # how far a local clock goes back in autumn


class Fleet:
    """The file holds an AnomalyDetector, or with --by a dict of them. Its notes say how the table was read."""

    def __init__(self, path: Path | None, threshold: float | None, day_first: bool | None, zone: str | None) -> None:
        self._path = path
        self._detectors: dict[str, AnomalyDetector] = {}
        self._notes: dict[str, Any] = {}
        if path and is_stream(path):
            raise ValueError(f"--state must name a file that can be read and replaced, not {path}")
        if path and path.exists():
            self._load(path)
        self.is_continued = bool(self._detectors)
        self._learned_until: dict[str, str] = self._notes.get("last_times", {})  # of each series, in earlier runs
        self._last_times = dict(self._learned_until)
        self._recent_times: dict[str, np.ndarray] = {}  # of each series, which the next rows are checked against
        earlier = next(iter(self._detectors.values()), AnomalyDetector())
        self._threshold = AnomalyDetector(earlier.threshold if threshold is None else threshold).threshold
        for detector in self._detectors.values():
            detector.threshold = self._threshold
        self.day_first = self._notes.get("day_first") if day_first is None else day_first
        self.timezone = check_zone(zone or earlier.timezone)
        if self._detectors and self.timezone != earlier.timezone:
            raise ValueError(f"{path} was learned with --timezone {earlier.timezone or 'not given'}, not {zone}")

    def _load(self, path: Path) -> None:
        held = load(path)
        self._notes = describe(path)["notes"]
        self._detectors = held if isinstance(held, dict) else {"": held}
        if not all(isinstance(detector, AnomalyDetector) for detector in self._detectors.values()):
            raise ValueError(f"{path} holds a {type(held).__name__}, not the state of detect; choose another name")
        if not isinstance(held, dict):
            self._notes |= given(by=[], value=held.metric_names)

    def match(self, feed: Feed) -> None:
        """Refuse a table whose columns are not the ones that were learned."""
        for option, names in ("value", feed.metric_names), ("by", [str(column.key) for column in feed.by]):
            if (learned := self._notes.setdefault(option, names)) != names:
                raise ValueError(f"{self._path} was learned with --{option} {learned}, not {names}")
        has_times = feed.time is not None
        if self._notes.setdefault("has_times", has_times) != has_times:
            advice = "without times, but this table has them" if has_times else "with times; give --time"
            raise ValueError(f"{self._path} was learned {advice}")

    def update(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The score of each row and metric, and whether it is an alarm."""
        scores = np.empty(rows.values.shape)
        for key, positions in rows.series.items():
            times = None if rows.times is None else rows.times[positions]
            is_new = key not in self._detectors
            if times is not None:
                self._follow_times(key, times, rows, positions)
            if is_new:
                self._detectors[key] = AnomalyDetector(self._threshold, timezone=self.timezone)
            try:
                scores[positions] = self._detectors[key].update(rows.values[positions], times, per_metric=True)
            except RowError as error:
                raise ValueError(str(rows.batch.error(positions[error.row], f"a cell {error.fault}"))) from None
            if is_new:
                n_series = max(len(self._detectors), len(rows.series))
                check_fits(f"watching {n_series:,} series (--by)", n_series * self._detectors[key].nbytes)
        return scores, scores >= self._threshold

    def _follow_times(self, key: str, times: np.ndarray, rows: Rows, positions: np.ndarray) -> None:
        """Refuse a series that runs backwards, or that starts over: its incidents would no longer be new."""
        is_known = ~np.isnat(times)
        if not is_known.any():
            return
        until = np.array([self._learned_until[key]] * LATE_ROWS if key in self._learned_until else [], "M8[s]")
        recent = self._recent_times.get(key, until)
        times, positions = np.concatenate([recent, times[is_known]]), positions[is_known]
        if _runs_backwards(times):
            raise rows.batch.error(positions[0], "the newest rows come first; sort them by time, oldest first")
        if (start := _starts_over(times)) is not None:
            cause = f"the times go back from {times[start - 1]} to {times[start]}"
            cause += "; give --by if the rows are of several series, or else sort them by time"
            if len(until) and times[start - 1] == until[0]:
                cause = f"{self._path} has learned this series up to {until[0]}; give only later rows, or a new --state"
            raise rows.batch.error(positions[max(start - len(recent), 0)], cause)
        self._recent_times[key] = times[-2 * LATE_ROWS :].copy()
        self._last_times[key] = max(str(times[-1]), self._learned_until.get(key, ""))

    def save(self, day_first: bool | None) -> None:
        if self._path and self._detectors:
            held = self._detectors if self._notes["by"] else self._detectors[""]
            save(held, self._path, self._notes | {"day_first": day_first, "last_times": self._last_times})


def _runs_backwards(times: np.ndarray) -> bool:
    """Whether nearly all steps go back in time, as in many exports. Rows that are merely untidy go both ways."""
    n_back, n_forward = (times[1:] < times[:-1]).sum(), (times[1:] > times[:-1]).sum()
    return bool(n_back >= MIN_BACKWARD_STEPS * max(n_forward, 1))


def _starts_over(times: np.ndarray) -> int | None:
    """The first of LATE_ROWS rows in a row that are each well behind the row that came LATE_ROWS before it."""
    behind = np.flatnonzero(times[LATE_ROWS:] < times[:-LATE_ROWS] - CLOCK_CHANGE)
    runs = behind[: 1 - LATE_ROWS][behind[LATE_ROWS - 1 :] - behind[: 1 - LATE_ROWS] < LATE_ROWS]
    return int(runs[0]) + LATE_ROWS if len(runs) else None
