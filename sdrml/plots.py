"""Pictures of results and of codes, which need the `plot` extra.

Each function returns a matplotlib figure, and saves it if it is given a path.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sdrml._core.files import StrPath, replacing
from sdrml._core.terminal import printable
from sdrml.memory.code_tools import overlap_matrix
from sdrml.memory.codes import as_codes

__all__ = [
    "plot_codes",
    "plot_confusion",
    "plot_curves",
    "plot_history",
    "plot_images",
    "plot_overlaps",
    "plot_recall",
]

MAX_LABELS = 40  # classes that are named on an axis
MAX_IMAGES = 100
MAX_CODES = 2000  # about the height of a picture, in pixels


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
    """Draw a line for each named list of values.

    Parameters
    ----------
    curves : dict of str to array-like of shape (n_points,)
        The values of each line, under the name that the legend shows. Lines may differ in length.
    path : str or path, optional
        Where to save the picture. Its ending, such as .png, .svg or .pdf, gives the format.
    xlabel : str, default "epoch"
        The name of the horizontal axis, which counts the points.
    ylabel : str, default ""
        The name of the vertical axis.
    first : int, default 1
        The number of the first point.
    log_y : bool, default False
        Whether the vertical axis is logarithmic.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from sdrml.plots import plot_curves
    >>> figure = plot_curves({"fast": [9, 3, 1], "slow": [9, 7, 5]}, "losses.png", ylabel="loss")
    """
    figure = new_figure(6.4, 4)
    _draw_curves(figure.subplots(), curves, xlabel, ylabel, first).set_yscale("log" if log_y else "linear")
    return finish(figure, path)


def plot_history(history: Mapping[str, Any], path: StrPath | None = None) -> Any:
    """Draw a model's learning curves, with a panel for each quantity, such as the loss.

    Parameters
    ----------
    history : dict of str to array-like of shape (n_epochs,)
        A model's `history_`. A curve named "validation_loss" shares the panel of "loss", and so on.
    path : str or path, optional
        Where to save the picture. Its ending, such as .png, .svg or .pdf, gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from sdrml.plots import plot_history
    >>> figure = plot_history({"loss": [0.9, 0.4, 0.2], "validation_loss": [1.0, 0.6, 0.5]})
    """
    names = list(dict.fromkeys(name.removeprefix("validation_") for name in history))
    figure = new_figure(5 * len(names), 3.8)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        keys = {"training": name, "validation": f"validation_{name}"}
        _draw_curves(axes, {label: history[key] for label, key in keys.items() if key in history}, "epoch", name, 1)
    return finish(figure, path)


def plot_confusion(classes: Sequence[Any] | np.ndarray, confusion: np.ndarray, path: StrPath | None = None) -> Any:
    """Draw a confusion matrix. Each cell is shaded by its share of the true class.

    Parameters
    ----------
    classes : array-like of shape (n_classes,)
        The labels. They and the counts are written in the picture if there are at most 40 classes.
    confusion : ndarray of shape (n_classes, n_classes)
        `confusion[i, j]` counts the samples of `classes[i]` that were predicted as `classes[j]`.
    path : str or path, optional
        Where to save the picture. Its ending, such as .png, .svg or .pdf, gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml.plots import plot_confusion
    >>> figure = plot_confusion(["cat", "dog"], np.array([[8, 2], [1, 9]]))
    """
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
    """Draw each row as an image, all on one colour scale. It suits samples, weights and probabilities.

    The images are grey, unless a value is negative. Then they are red above zero and blue below.

    Parameters
    ----------
    rows : array-like of shape (n_images, n_features)
        Up to 100 flattened images.
    titles : list, optional
        A title for each image.
    path : str or path, optional
        Where to save the picture. Its ending, such as .png, .svg or .pdf, gives the format.
    shape : tuple of int, optional
        The height and width of an image, and any channels, which are averaged. By default it is a square.
    per_line : int, default 5
        How many images stand side by side.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from sdrml.plots import plot_images
    >>> figure = plot_images([[0, 1, 1, 0], [1, 0, 0, 1]], ["rising", "falling"], shape=(2, 2))
    """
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
    """Draw a line of images for each cue: first the cue, and then what it recalled.

    Parameters
    ----------
    cues : ndarray of shape (n_cues, n_features)
        Flattened images.
    recalled : ndarray of shape (n_cues, k, n_features)
        The k images that each cue recalled. With the cues there may be 100 images in all.
    titles : array-like of shape (n_cues, k)
        A title for each recalled image.
    path : str or path, optional
        Where to save the picture. Its ending, such as .png, .svg or .pdf, gives the format.
    shape : tuple of int, optional
        The height and width of an image, and any channels, which are averaged. By default it is a square.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml.plots import plot_recall
    >>> figure = plot_recall(np.array([[0, 1, 0, 0]]), np.array([[[0, 1, 1, 0]]]), [["item 7"]])
    """
    rows = np.concatenate([cues[:, None], recalled], axis=1)
    names = [name for line in titles for name in ("cue", *line)]
    return plot_images(rows.reshape(len(names), -1), names, path, shape=shape, per_line=rows.shape[1])


def plot_codes(codes: Any, labels: Any = None, path: StrPath | None = None, *, sdr_size: int | None = None) -> Any:
    """Draw a line for each code, with a mark at each of its ON bits.

    Parameters
    ----------
    codes : codes
        Up to 2,000, in any form that `SDRMap` takes. They may be padded with -1.
    labels : list, optional
        A name for each code.
    path : str or path, optional
        Where to save the picture.
    sdr_size : int, optional
        The number of bits to show. By default the picture ends at the highest ON bit.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from sdrml.plots import plot_codes
    >>> figure = plot_codes([[1, 2, 3], [2, 3, 9]], ["cat", "dog"], "codes.png", sdr_size=16)
    """
    codes = as_codes(codes, sdr_size, name="codes", padded=True)
    names, n_bits = _code_names(codes.n_codes, labels), sdr_size or int(codes.bits.max(initial=0)) + 1
    figure = new_figure(8, min(1.5 + 0.2 * codes.n_codes, 8))
    axes, side = figure.subplots(), np.clip(400 / max(n_bits, codes.n_codes), 1.5, 9)  # of a mark, in points
    axes.scatter(codes.bits, np.repeat(np.arange(codes.n_codes), codes.lengths), side**2, "k", marker="s", linewidths=0)
    axes.set(xlabel="bit", xlim=(-0.5, n_bits - 0.5), ylim=(codes.n_codes - 0.5, -0.5))
    axes.set_yticks(list(names), list(names.values()))
    return finish(figure, path)


def plot_overlaps(codes: Any, labels: Any = None, path: StrPath | None = None) -> Any:
    """Draw a square that is shaded by how many ON bits each two codes share.

    Parameters
    ----------
    codes : codes
        Up to 2,000, in any form that `SDRMap` takes. They may be padded with -1.
    labels : list, optional
        A name for each code.
    path : str or path, optional
        Where to save the picture.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from sdrml.plots import plot_overlaps
    >>> figure = plot_overlaps([[1, 2, 3], [2, 3, 9]], ["cat", "dog"], "overlaps.png")
    """
    codes = as_codes(codes, None, name="codes", padded=True)
    names = _code_names(codes.n_codes, labels)
    figure = new_figure(side := 4.5 + 0.12 * len(names), side - 0.8)
    axes = figure.subplots()
    figure.colorbar(axes.imshow(overlap_matrix(codes), cmap="Blues", vmin=0), label="shared bits", shrink=0.8)
    axes.set_xticks(list(names), list(names.values()), rotation=90)
    axes.set_yticks(list(names), list(names.values()))
    return finish(figure, path)


def _code_names(n_codes: int, labels: Any) -> dict[int, str]:
    """The names of evenly spaced codes, as many as fit on an axis."""
    if not 0 < n_codes <= MAX_CODES:
        raise ValueError(f"a picture shows 1 to {MAX_CODES:,} codes, but there are {n_codes:,}")
    labels = list(range(n_codes) if labels is None else labels)
    if len(labels) != n_codes:
        raise ValueError(f"there are {n_codes} codes, but {len(labels)} labels")
    return {row: _plain(labels[row]) for row in range(0, n_codes, math.ceil(n_codes / MAX_LABELS))}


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
