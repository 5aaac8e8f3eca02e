"""The picture of `detect --plot`: each metric with its alarms, above the score."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from sdrml._core.terminal import printable
from sdrml.cli.detection.feed import KEY_SEPARATOR, Rows
from sdrml.cli.output import tell
from sdrml.plots import finish, new_figure

MAX_PANELS = 12


class Chart:
    """Keeps every row until it is drawn."""

    def __init__(self, metric_names: list[str]) -> None:
        self._metric_names = metric_names
        self._parts: dict[str, list[tuple[np.ndarray, ...]]] = defaultdict(list)
        self._n_rows = 0

    def add(self, rows: Rows, scores: np.ndarray, alarms: np.ndarray) -> None:
        times = self._n_rows + np.arange(len(scores)) if rows.times is None else rows.times
        self._n_rows += len(scores)
        for key, positions in rows.series.items():
            self._parts[key].append(tuple(array[positions] for array in (times, rows.values, scores, alarms)))

    def draw(self, path: Path | None) -> None:
        """A panel for each series and metric; if they are too many, for those with the most alarms."""
        panels = []
        for key, parts in self._parts.items():
            times, values, scores, alarms = map(np.concatenate, zip(*parts, strict=True))
            for index, name in enumerate(self._metric_names):
                title = printable(f"{key.replace(KEY_SEPARATOR, ', ')}: {name}" if key else name)
                panels.append((title, times, values[:, index], scores[:, index], alarms[:, index]))
        if not panels:
            return
        if len(panels) > MAX_PANELS:
            tell(f"drew the {MAX_PANELS} with the most alarms, of {len(panels):,} series and metrics")
            panels = sorted(panels, key=lambda panel: -panel[-1].sum())[:MAX_PANELS]
        figure = new_figure(11, 0.5 + 2.6 * len(panels))
        grid = figure.subplots(2 * len(panels), sharex=True, height_ratios=[3, 1] * len(panels)).reshape(-1, 2)
        for (above, below), (title, times, values, scores, alarms) in zip(grid, panels, strict=True):
            above.plot(times, values, linewidth=0.6)
            above.plot(times[alarms], values[alarms], "o", color="tab:red", markersize=5)
            above.set_title(title, loc="left", parse_math=False)
            below.plot(times, scores, color="tab:gray", linewidth=0.6)
            below.set(ylim=(0, 1), ylabel="score")
        finish(figure, path)
