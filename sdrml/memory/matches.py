"""Results with one row per question, best first, and as many entries in a row as were found."""

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np


class Ragged:
    """Two parallel flat arrays, of which row i owns offsets[i]:offsets[i + 1]."""

    __slots__ = ("_names", "_scores", "offsets")
    _padding: tuple[Any, Any]

    def __init__(self, offsets: np.ndarray, names: np.ndarray, scores: np.ndarray) -> None:
        self.offsets = offsets
        self._names = names
        self._scores = scores

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn; there is at least one part."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.cumsum(np.concatenate([[0], *(part.counts for part in parts)])),
            np.concatenate([part._names for part in parts]),
            np.concatenate([part._scores for part in parts]),
        )

    @property
    def counts(self) -> np.ndarray:
        """The length of each row."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def found(self) -> np.ndarray:
        """For each row, whether it has an entry."""
        return self.offsets[1:] > self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        row = operator.index(row)
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} of a result with {len(self)} rows")
        start, stop = self.offsets[row % len(self) :][:2]
        return self._names[start:stop], self._scores[start:stop]

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start, stop in pairwise(self.offsets.tolist()):
            yield self._names[start:stop], self._scores[start:stop]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in Ragged.__slots__)

    def __repr__(self) -> str:
        rows = [str(dict(zip(*(part[:8].tolist() for part in self[i]), strict=True))) for i in range(min(len(self), 3))]
        return f"<{type(self).__name__} of {len(self)} rows: {', '.join(rows)}{', ...' if len(self) > 3 else ''}>"

    def padded(self, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Two 2-D arrays, cut or padded to `width`: by default the longest row's length, and at least 1."""
        counts = self.counts
        longest = int(counts.max(initial=1))
        width = longest if width is None else width
        filled = np.arange(max(width, longest)) < counts[:, None]
        names = np.full(filled.shape, self._padding[0], self._names.dtype)
        scores = np.full(filled.shape, self._padding[1], self._scores.dtype)
        names[filled], scores[filled] = self._names, self._scores
        return names[:, :width], scores[:, :width]


class Matches(Ragged):
    """For each cue, `(ids, hits)`: more hits first, then the smaller id.

    In `padded()`, hits == 0 marks padding, where the id is the reserved one.
    """

    __slots__ = ()
    _padding = (-(2**31), 0)

    @property
    def ids(self) -> np.ndarray:
        """The ids of all rows, end to end."""
        return self._names

    @property
    def hits(self) -> np.ndarray:
        """The hits of all rows, end to end."""
        return self._scores


class Neighbours(Ragged):
    """For each query, `(keys, similarities)`, most similar first.

    In `padded()`, a similarity of -inf marks padding, where the key is -1.
    """

    __slots__ = ()
    _padding = (-1, -np.inf)

    @property
    def keys(self) -> np.ndarray:
        """The keys of all rows, end to end: int64 if every key ever added fits that, else objects."""
        return self._names

    @property
    def similarities(self) -> np.ndarray:
        """The similarities of all rows, end to end."""
        return self._scores
