"""Pictures. Each function returns a matplotlib figure, and saves it if given a path. Needs the `plot` extra."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sdrml._core.files import StrPath, replacing
from sdrml._core.terminal import printable

MAX_LABELS = 40  # classes that are named on an axis
MAX_IMAGES = 100


def new_figure(width: float, height: float) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError("plots need matplotlib: install it, or sdrml's `plot` extra") from None
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def check_format(path: StrPath) -> str:
    """The picture format that a file's name asks for, if it can be written."""
    name = Path(path).suffix[1:].lower() or "png"
    if name not in new_figure(1, 1).canvas.get_supported_filetypes():
        raise ValueError(f"cannot draw to {path}: use a name that ends in .png, .svg or .pdf")
    return name


def finish(figure: Any, path: StrPath | None) -> Any:
    if path is not None:
        with replacing(path) as draft:
            figure.savefig(draft, format=check_format(path))
    return figure


def plot_curves(
    curves: Mapping[str, Any], path: StrPath | None = None, *, xlabel: str = "epoch", ylabel: str = "", first: int = 1,
    log_y: bool = False,
) -> Any:  # fmt: skip
    """One line per named list of values, against their positions counted from `first`."""
    figure = new_figure(6.4, 4)
    _draw_curves(figure.subplots(), curves, xlabel, ylabel, first).set_yscale("log" if log_y else "linear")
    return finish(figure, path)


def plot_history(history: Mapping[str, Any], path: StrPath | None = None) -> Any:
    """A model's `history_`: a panel per figure, with its training and validation curves."""
    names = list(dict.fromkeys(name.removeprefix("validation_") for name in history))
    figure = new_figure(5 * len(names), 3.8)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        keys = {"training": name, "validation": f"validation_{name}"}
        _draw_curves(axes, {label: history[key] for label, key in keys.items() if key in history}, "epoch", name, 1)
    return finish(figure, path)


def plot_confusion(classes: Sequence[Any] | np.ndarray, confusion: np.ndarray, path: StrPath | None = None) -> Any:
    """Counts by true class (rows) and predicted class (columns), shaded by the share of each row."""
    n = len(classes)
    figure = new_figure(side := min(3.5 + 0.3 * n, 12), side - 0.5)
    axes = figure.subplots()
    shares = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.8)
    if n <= MAX_LABELS:
        names = [_plain(label) for label in classes]
        axes.set_xticks(range(n), names, rotation=90 if max(map(len, names)) > 3 else 0)
        axes.set_yticks(range(n), names)
        for i, j in zip(*np.nonzero(confusion), strict=True):
            axes.text(j, i, confusion[i, j], ha="center", va="center", size=8, c="w" if shares[i, j] > 0.5 else "k")
    axes.set(xlabel="predicted", ylabel="true", title=f"Accuracy {np.trace(confusion) / confusion.sum():.2%}")
    return finish(figure, path)


def plot_images(
    rows: Any,
    titles: Any = None,
    path: StrPath | None = None,
    *,
    shape: tuple[int, ...] | None = None,
    per_line: int = 5,
) -> Any:
    """Each row as an image on one colour scale: weights, probabilities or samples. Signed values are red and blue."""
    rows = np.atleast_2d(np.asarray(rows, np.float64))
    if len(rows) > MAX_IMAGES:
        raise ValueError(f"{len(rows)} images are too many for one picture; the limit is {MAX_IMAGES}")
    n_lines, per_line = math.ceil(len(rows) / per_line), min(per_line, len(rows))
    figure, peak = new_figure(1.4 * per_line + 1, 1.55 * n_lines + 0.2), np.abs(rows).max() or 1
    colours = {"cmap": "RdBu_r", "vmin": -peak} if rows.min() < 0 else {"cmap": "Greys", "vmin": 0}
    panels = [figure.add_subplot(n_lines, per_line, i + 1, xticks=[], yticks=[]) for i in range(len(rows))]
    for i, axes in enumerate(panels):
        image = axes.imshow(_as_image(rows[i], shape), vmax=peak, **colours)
        axes.set_title("" if titles is None else _plain(titles[i]), size=9)
    figure.colorbar(image, ax=panels, shrink=min(2 / n_lines, 0.8))
    return finish(figure, path)


def plot_recall(
    cues: np.ndarray,
    recalled: np.ndarray,
    titles: Any,
    path: StrPath | None = None,
    shape: tuple[int, ...] | None = None,
) -> Any:
    """A line per cue: the cue, then what it recalled. `recalled` is (n, k, n_features), and `titles` (n, k)."""
    rows = np.concatenate([cues[:, None], recalled], axis=1)
    names = [name for line in titles for name in ("cue", *line)]
    return plot_images(rows.reshape(len(names), -1), names, path, shape=shape, per_line=rows.shape[1])


def _draw_curves(axes: Any, curves: Mapping[str, Any], xlabel: str, ylabel: str, first: int) -> Any:
    lines = [axes.plot(np.arange(len(y)) + first, y, marker="." if len(y) < 40 else "")[0] for y in curves.values()]
    axes.legend(lines, [_plain(name, 60) for name in curves])
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.grid(alpha=0.3)
    return axes


def _plain(label: Any, length: int = 24) -> str:
    """Text that matplotlib will not take for mathematics."""
    text = printable(label)
    return (text if len(text) <= length else text[: length - 3] + "...").replace("$", r"\$")


def _as_image(row: np.ndarray, shape: tuple[int, ...] | None) -> np.ndarray:
    if shape is not None and len(shape) >= 2:
        return np.asarray(row.reshape(*shape[:2], -1).mean(axis=2))
    side = math.isqrt(len(row) - 1) + 1
    return np.pad(row, (0, -len(row) % side), constant_values=np.nan).reshape(-1, side)
