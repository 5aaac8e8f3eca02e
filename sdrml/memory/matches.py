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
        """Join several results into one, which has the rows of each in turn.

        Parameters
        ----------
        parts : list of results
            At least one, all of this class.

        Returns
        -------
        Matches or Neighbours
            A result of this class.

        Examples
        --------
        >>> from sdrml.memory import Matches
        >>> from sdrml import SDRMap
        >>> memory = SDRMap(256, 8)
        >>> memory.store([1, 2], [[3, 9, 27, 81], [3, 9, 64, 128]])
        >>> Matches.concatenate([memory.query([27, 81]), memory.query([64, 128])])
        <Matches of 2 rows: {1: 1}, {2: 1}>
        """
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.cumsum(np.concatenate([[0], *(part.counts for part in parts)])),
            np.concatenate([part._names for part in parts]),
            np.concatenate([part._scores for part in parts]),
        )

    @property
    def counts(self) -> np.ndarray:
        """The number of entries in each row, as integers of shape (n_rows,)."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def found(self) -> np.ndarray:
        """Whether each row has an entry, as booleans of shape (n_rows,)."""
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
        """Give the result as two rectangular arrays, with short rows padded and long ones cut.

        Parameters
        ----------
        width : int, optional
            The entries to keep in each row. By default it is the longest row's length, and at least 1.

        Returns
        -------
        names : ndarray of shape (n_rows, width)
            The ids, padded with -2**31; or the keys, padded with -1.
        scores : ndarray of shape (n_rows, width)
            The hits, padded with 0; or the similarities, padded with -inf.

        Examples
        --------
        >>> from sdrml import SDRMap
        >>> memory = SDRMap(256, 8)
        >>> memory.store([1, 2], [[3, 9, 27, 81], [3, 9, 64, 128]])
        >>> ids, hits = memory.query([[3, 9, 27], [64, 128]]).padded()
        >>> hits.tolist()
        [[3, 1], [1, 0]]
        """
        counts = self.counts
        longest = int(counts.max(initial=1))
        width = longest if width is None else width
        filled = np.arange(max(width, longest)) < counts[:, None]
        names = np.full(filled.shape, self._padding[0], self._names.dtype)
        scores = np.full(filled.shape, self._padding[1], self._scores.dtype)
        names[filled], scores[filled] = self._names, self._scores
        return names[:, :width], scores[:, :width]


class Matches(Ragged):
    """What `SDRMap.query` returns: a row of `(ids, hits)` for each cue.

    Index it or loop over it to get the rows. In a row, more hits come first, and among equals the smaller id.
    A row is empty if nothing was found, so `ids` and `hits` need not have one entry for each cue.

    Attributes
    ----------
    offsets : ndarray of shape (n_rows + 1,)
        Row i has the entries `offsets[i]:offsets[i + 1]` of `ids` and `hits`.

    Examples
    --------
    >>> from sdrml import SDRMap
    >>> memory = SDRMap(256, 8)
    >>> memory.store([1, 2], [[3, 9, 27, 81], [3, 9, 64, 128]])
    >>> matches = memory.query([[3, 9, 27], [5, 6]])
    >>> [(ids.tolist(), hits.tolist()) for ids, hits in matches]
    [([1, 2], [3, 1]), ([], [])]
    >>> matches.found.tolist()
    [True, False]
    """

    __slots__ = ()
    _padding = (-(2**31), 0)

    @property
    def ids(self) -> np.ndarray:
        """The ids of all rows, one row after another, as int32 of shape (n_entries,)."""
        return self._names

    @property
    def hits(self) -> np.ndarray:
        """The hits of all rows, one row after another, as integers of shape (n_entries,)."""
        return self._scores


class Neighbours(Ragged):
    """What a search returns: a row of `(keys, similarities)` for each query.

    Index it or loop over it to get the rows. In a row, the most similar key comes first. A row is empty if nothing
    was found, so `keys` and `similarities` need not have one entry for each query.

    Attributes
    ----------
    offsets : ndarray of shape (n_rows + 1,)
        Row i has the entries `offsets[i]:offsets[i + 1]` of `keys` and `similarities`.

    Examples
    --------
    >>> from sdrml import VectorMemory
    >>> memory = VectorMemory()
    >>> _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
    >>> neighbours = memory.search([[2, 0], [-1, -1]], min_similarity=0.9)
    >>> [(keys.tolist(), similarities.tolist()) for keys, similarities in neighbours]
    [(['east'], [1.0]), ([], [])]
    """

    __slots__ = ()
    _padding = (-1, -np.inf)

    @property
    def keys(self) -> np.ndarray:
        """The keys of all rows, one row after another, with shape (n_entries,).

        They are int64 if every key that was ever added fits that type, and otherwise Python objects.
        """
        return self._names

    @property
    def similarities(self) -> np.ndarray:
        """The similarities of all rows, one row after another, as float32 of shape (n_entries,)."""
        return self._scores
