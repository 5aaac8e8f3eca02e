"""The detector of anomalies in a stream of readings."""

from typing import Any

import numpy as np

from sdrml._core import costs
from sdrml._core.catalogue import public
from sdrml._core.checks import check_int, check_real
from sdrml._core.shared import reads, writes
from sdrml._core.threads import slices
from sdrml.encoders.times import check_zone
from sdrml.models.readings import ONE_TIME, as_quarter, as_quarters, as_readings, is_one_number
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State
from sdrml_ext.anomaly import Watcher, layout

MAX_METRICS = 256  # time and memory grow with the number of their pairs
MIN_MEMORY, MAX_MEMORY = 256, 1 << 20
METRIC_COST = 100 * costs.WRITE_CELL  # per row, with its share of drawing the lines afresh
PAIR_COST = 4 * costs.WRITE_CELL


@public("sdrml")
class AnomalyDetector(Persistent):
    """Watches one metric or several, and scores each reading by how unlike all recent ones it is.

    It learns as it goes, in fixed memory, and needs neither a range nor a training run. It looks at the value, at how
    far that is from the same time on earlier days and weeks, and at the jump from the reading before; each over 1, 4,
    16 and 64 rows. With several metrics it also looks at which values come together.

    An incident gives one alarm: until it is over, further scores are held under `threshold`. So to get more alarms or
    fewer, set `threshold` itself.

    Parameters
    ----------
    threshold : float, default 0.5
        A score of this or more is an alarm. It lies between 0 and 1, and may be changed at any time.
    memory : int, default 8192
        How many rows are remembered. What was last seen longer ago is new again, unless it comes every day or week.
    patience : int, default 24
        An incident is over after this many rows in which nothing reached the threshold. A row is learned only after as
        many more, so that an incident which builds up slowly does not hide itself.
    timezone : str, optional
        The clock that daily and weekly cycles follow, such as "Europe/Paris". See `DateEncoder`.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml import AnomalyDetector
    >>> times = np.arange("2024-01-01", "2024-01-15", 5, dtype="datetime64[m]")
    >>> load = 50 + 20 * np.sin(np.arange(len(times)) * 2 * np.pi / 288)
    >>> load[3528] = 50  # a usual value, but not for six in the morning
    >>> detector = AnomalyDetector()
    >>> alarms = detector.update(load, times) >= detector.threshold
    >>> print(times[alarms][-1])
    2024-01-13T06:00
    """

    _threshold: float
    _memory: int
    _patience: int
    _timezone: str | None
    _n_metrics: int  # 0 until the first reading
    _names: list[str] | None
    _arrays: dict[str, np.ndarray]  # all that was learned
    _watcher: Watcher | None  # made at the first write, since the arrays of a loaded detector may be read-only

    def __init__(
        self, threshold: float = 0.5, *, memory: int = 8192, patience: int = 24, timezone: str | None = None
    ) -> None:
        self._set_up(threshold, memory, patience, timezone)

    def _set_up(self, threshold: float, memory: int, patience: int, timezone: str | None) -> None:
        self.threshold = threshold
        self._memory = check_int("memory", memory, MIN_MEMORY, MAX_MEMORY)
        self._patience = check_int("patience", patience, 0, self._memory // 2)
        self._timezone = check_zone(timezone)
        self._n_metrics, self._names, self._arrays, self._watcher = 0, None, {}, None

    def _state(self) -> dict[str, Any]:
        return {
            "threshold": self._threshold,
            "memory": self._memory,
            "patience": self._patience,
            "timezone": self._timezone,
            "n_metrics": self._n_metrics,
            "metric_names": self._names,
            **self._arrays,
        }

    def _restore(self, state: State) -> None:
        self._set_up(*(state.value(name) for name in ("threshold", "memory", "patience", "timezone")))
        self._n_metrics = state.integer("n_metrics", 0, MAX_METRICS)
        if (names := state.value("metric_names", list | None)) is not None:
            are_texts = all(isinstance(name, str) for name in names)
            state.check(are_texts and len(set(names)) == len(names) == self._n_metrics, "each metric needs one name")
            self._names = list(names)
        if self._n_metrics:
            shapes = layout(self._n_metrics, self._memory, self._patience)
            self._arrays = {name: state.tensor(name, dtype, shape) for name, (dtype, shape) in shapes.items()}
            counts = self._arrays["counts"]
            state.check(counts.min() >= 0 and counts.max() < 1 << 62, "counts is out of range")

    def __repr__(self) -> str:
        settings = f"memory={self._memory}, patience={self._patience}, timezone={self._timezone!r}"
        return f"AnomalyDetector(threshold={self._threshold}, {settings})"

    @property
    def threshold(self) -> float:
        """The score from which on a row is an alarm."""
        return self._threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        self._threshold = check_real("threshold", threshold, 0, 1, "()")

    @property
    def timezone(self) -> str | None:
        """The clock that daily and weekly cycles follow."""
        return self._timezone

    @property
    def n_metrics(self) -> int:
        """How many metrics a row has. The first reading fixes it, and before that it is 0."""
        return self._n_metrics

    @property
    def metric_names(self) -> list[str] | None:
        """The names of the metrics, in order, if the first reading had names."""
        return None if self._names is None else list(self._names)

    @property
    @reads
    def nbytes(self) -> int:
        """The bytes that all it has learned takes. They do not grow after the first reading."""
        return sum(array.nbytes for array in self._arrays.values())

    @writes
    def update(self, values: Any, timestamps: Any = None, *, per_metric: bool = False) -> np.ndarray:
        """Score readings, and learn from them. Any split into calls gives the same scores.

        A refused call learns nothing. After Ctrl-C, the rows up to some point have been learned.

        Parameters
        ----------
        values : number, dict, data frame, or array-like of shape (n_rows,) or (n_rows, n_metrics)
            One reading, or many in order; a table has a column per metric. A flat list is one row if there is a single
            timestamp or the detector already has several metrics, and else many rows of one metric. Named columns are
            matched by name. NaN and None are missing values, which score 0.
        timestamps : time or sequence of times, optional
            One for each row, in any form that `DateEncoder` takes. They may repeat, be irregular or be missing. Without
            them, a value is not compared with earlier days and weeks.
        per_metric : bool, default False
            Whether to return a score for each metric. A row's score is the greatest of them. A new combination of usual
            values scores for both of its metrics.

        Returns
        -------
        ndarray of float64, shape (n_rows,), or (n_rows, n_metrics) with `per_metric`
            From 0, for what has been seen before, towards 1. The first 64 rows score 0.

        Examples
        --------
        >>> from sdrml import AnomalyDetector
        >>> detector = AnomalyDetector()
        >>> for minute in range(1000):
        ...     scores = detector.update({"cpu": 20 + minute % 7, "disk": 70 + minute % 3})
        >>> scores = detector.update({"cpu": 23, "disk": 99}, per_metric=True)
        >>> (scores >= detector.threshold).tolist()
        [[False, True]]
        """
        is_one_row = timestamps is None or isinstance(timestamps, ONE_TIME)
        if is_one_row and self._watcher is not None and self._n_metrics == 1 and is_one_number(values):
            quarter = None if timestamps is None else as_quarter(timestamps, self._timezone)
            return np.array(self._watcher.update_one(values, quarter, self._threshold), ndmin=2 if per_metric else 1)

        quarters = None if timestamps is None else as_quarters(timestamps, self._timezone)
        flat_is_one_row = self._n_metrics > 1 or (self._n_metrics == 0 and isinstance(timestamps, ONE_TIME))
        readings, names = as_readings(values, flat_is_one_row)
        n_rows, n_metrics = readings.shape
        if quarters is not None and len(quarters) != n_rows:
            raise ValueError(f"there are {n_rows} rows of values, but {len(quarters)} timestamps")
        if readings.size == 0:
            return np.empty((0, self._n_metrics or n_metrics) if per_metric else 0)
        if self._n_metrics == 0:
            self._allocate(n_metrics, names)
        elif n_metrics != self._n_metrics or names != self._names:
            readings = self._in_known_order(readings, names)
        if self._watcher is None:
            self._watcher = Watcher(self._arrays, self._n_metrics, self._memory, self._patience)

        scores = np.empty(readings.shape)
        if n_rows == 1:
            self._watcher.update(readings, quarters, self._threshold, scores)
        else:
            for rows in slices(n_rows, n_metrics * METRIC_COST + n_metrics**2 / 2 * PAIR_COST):
                some_quarters = None if quarters is None else quarters[rows]
                self._watcher.update(readings[rows], some_quarters, self._threshold, scores[rows])
        if per_metric:
            return scores
        return scores.ravel() if n_metrics == 1 else scores.max(axis=1)

    def _allocate(self, n_metrics: int, names: list[str] | None) -> None:
        if n_metrics > MAX_METRICS:
            raise ValueError(
                f"a row has {n_metrics} metrics, but a detector takes at most {MAX_METRICS}; "
                "give each group of related metrics its own"
            )
        shapes = layout(n_metrics, self._memory, self._patience)
        arrays = {name: np.zeros(shape, dtype) for name, (dtype, shape) in shapes.items()}
        self._arrays, self._names, self._n_metrics = arrays, names, n_metrics

    def _in_known_order(self, readings: np.ndarray, names: list[str] | None) -> np.ndarray:
        if readings.shape[1] != self._n_metrics:
            raise ValueError(f"a row has {readings.shape[1]} values, but this detector has {self._n_metrics} metrics")
        if names is None or self._names is None:
            return readings
        if set(names) != set(self._names):
            raise ValueError(f"the metrics are {names}, but this detector has {self._names}")
        return readings.take([names.index(name) for name in self._names], axis=1)
