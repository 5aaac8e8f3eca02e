"""Tables that grow a page at a time, so that growing never copies more than one page."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from sdrml._core import costs
from sdrml._core.buffers import aligned_empty, aligned_zeros, grown
from sdrml._core.threads import map_chunks
from sdrml.storage.state import State
from sdrml_ext.pages import PAGE_ROWS, Pages, end_to_end, run_in_page

BULK_BYTES, MOST_SPARE_BYTES = 1 << 20, 1 << 26


def first_rows(n_rows: int) -> np.ndarray:
    """The row numbers 0..n_rows - 1, as the kernels take them."""
    return np.arange(n_rows, dtype=np.int32)


class PagedRows:
    """Rows of `width` values each. Every page but the last has PAGE_ROWS of them."""

    def __init__(self, arrays: list[np.ndarray], width: int, dtype: DTypeLike) -> None:
        self.arrays, self.width, self.dtype = arrays, width, np.dtype(dtype)
        self.n_rows = sum(map(len, arrays))
        self._whole: np.ndarray | None = None  # the one array that the pages are views of, if there is one
        self.pages = Pages(arrays)

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        """The rows of a contiguous 2-D array, which is not copied."""
        if len(array) <= PAGE_ROWS:
            return cls([array], array.shape[1], array.dtype)
        table = cls([array[i : i + PAGE_ROWS] for i in range(0, len(array), PAGE_ROWS)], array.shape[1], array.dtype)
        table._whole = array
        return table

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The part of a page beyond the last row has never been written, and so takes no memory."""
        return self.n_rows * self.row_bytes

    def extend_to(self, n_rows: int) -> None:
        """Add rows of zeros. The first page doubles as needed, so that a small table stays small."""
        if n_rows <= self.n_rows:
            return
        arrays = self.arrays.copy()
        for page in range(self.n_rows // PAGE_ROWS, math.ceil(n_rows / PAGE_ROWS)):
            if page == len(arrays):
                arrays.append(np.zeros((0, self.width), self.dtype))
            if len(arrays[page]) < min(n_rows - page * PAGE_ROWS, PAGE_ROWS):
                arrays[page] = grown(arrays[page], min(max(n_rows, 2 * self.n_rows), PAGE_ROWS))
                self.pages = Pages(arrays)
        self.arrays, self.n_rows, self._whole = arrays, n_rows, None

    def put(self, rows: np.ndarray, source: Self, source_rows: np.ndarray) -> None:
        """Copy rows of another table over these rows, which must exist."""
        self.pages.copy_rows(rows, source.pages, source_rows, self.row_bytes)

    def clear(self, rows: np.ndarray) -> None:
        self.pages.clear_rows(rows, self.row_bytes)

    def take(self, rows: np.ndarray, n_threads: int | None = 1) -> Self:
        taken, places = self.of(aligned_empty((len(rows), self.width), self.dtype)), first_rows(len(rows))
        row_cost = costs.FETCH_SLOT + self.row_bytes * costs.COPY_BYTE
        map_chunks(lambda a, b: taken.put(places[a:b], self, rows[a:b]), len(rows), row_cost, n_threads)
        return taken

    def used_pages(self) -> list[np.ndarray]:
        return [array[: self.n_rows - page * PAGE_ROWS] for page, array in enumerate(self.arrays)]

    def as_array(self) -> np.ndarray:
        """All rows in one array, which may be a view."""
        if self._whole is not None:
            return self._whole
        pages = self.used_pages()
        return pages[0] if len(pages) == 1 else np.concatenate([np.zeros((0, self.width), self.dtype), *pages])

    def state(self) -> list[dict[str, Any]]:
        return [{"rows": page} for page in self.used_pages()]

    @classmethod
    def from_state(cls, pages: list[State], width: int, dtype: DTypeLike) -> Self:
        arrays = [page.tensor("rows", dtype, (None, width)) for page in pages]
        for page, array in zip(pages, arrays, strict=True):
            fits = len(array) <= PAGE_ROWS if page is pages[-1] else len(array) == PAGE_ROWS
            page.check(fits, f"a page has {PAGE_ROWS} rows, or fewer if it is the last")
        return cls(arrays, width, dtype)


class RaggedRows:
    """Rows of any number of uint32 words. Row r lies in page r // PAGE_ROWS, at the (start, length) of `spans[r]`.

    New rows go to the end of their page. A full page is copied without its gaps to one twice as large.
    """

    def __init__(self, arrays: list[np.ndarray], spans: np.ndarray) -> None:
        self.arrays, self.spans, self.n_rows = arrays, spans, len(spans)
        self.n_used = [len(array) for array in arrays]  # words, by page
        self.pages = Pages(arrays)

    @classmethod
    def empty(cls) -> Self:
        return cls([], np.zeros((0, 2), np.int64))

    @classmethod
    def with_lengths(cls, lengths: np.ndarray) -> Self:
        """Rows of these lengths end to end, whose words are still to be written."""
        pages = [end_to_end(lengths[first : first + PAGE_ROWS], 0) for first in range(0, len(lengths), PAGE_ROWS)]
        arrays = [np.empty(spans[-1, 0] + spans[-1, 1], np.uint32) for spans in pages]
        return cls(arrays, np.concatenate(pages)) if pages else cls.empty()

    @property
    def lengths(self) -> np.ndarray:
        return self.spans[: self.n_rows, 1]

    @property
    def nbytes(self) -> int:
        return 4 * sum(self.n_used) + self.spans.nbytes

    def extend_to(self, n_rows: int) -> None:
        """Add empty rows."""
        if n_rows > len(self.spans):
            self.spans = grown(self.spans, max(n_rows, len(self.spans) * 3 // 2))
        while len(self.arrays) * PAGE_ROWS < n_rows:
            self.arrays.append(np.zeros(0, np.uint32))
            self.n_used.append(0)
            self.pages = Pages(self.arrays)
        self.n_rows = max(self.n_rows, n_rows)

    def put(self, rows: np.ndarray, source: Self, source_rows: np.ndarray) -> None:
        """Copy rows of another table to these ascending rows, which must exist."""
        first = 0
        while first < len(rows):
            page, stop, n_words = run_in_page(rows, source.spans, source_rows, first)
            if self.n_used[page] + n_words > len(self.arrays[page]):
                self._repack(page, n_words, stop - first)
            lengths = source.spans[source_rows[first:stop], 1]
            self.spans[rows[first:stop]] = end_to_end(lengths, self.n_used[page])
            self.n_used[page] += n_words
            first = stop
        self.pages.copy_spans(self.spans, rows, source.pages, source.spans, source_rows)

    def clear(self, rows: np.ndarray) -> None:
        self.pages.clear_spans(self.spans, rows)
        self.spans[rows] = 0

    def take(self, rows: np.ndarray, n_threads: int | None = 1) -> Self:
        """These rows, end to end."""
        taken = self.with_lengths(self.spans[rows, 1])
        taken.pages.copy_spans(taken.spans, first_rows(len(rows)), self.pages, self.spans, rows)
        return taken

    def state(self) -> dict[str, Any]:
        pages = [{"words": array[:n_used]} for array, n_used in zip(self.arrays, self.n_used, strict=True)]
        return {"spans": self.spans[: self.n_rows], "pages": pages}

    @classmethod
    def from_state(cls, state: State) -> Self:
        spans = state.tensor("spans", np.int64, (None, 2))
        arrays = [page.tensor("words", np.uint32, (None,)) for page in state.parts("pages")]
        state.check(len(arrays) == math.ceil(len(spans) / PAGE_ROWS), f"there must be a page per {PAGE_ROWS} rows")
        room = np.repeat([len(array) for array in arrays], PAGE_ROWS)[: len(spans)]
        state.check((spans >= 0).all() and (spans[:, 1] <= room - spans[:, 0]).all(), "a span leaves its page")
        return cls(arrays, spans)

    def _repack(self, page: int, n_more: int, n_more_rows: int) -> None:
        """Move a page to an array with room for `n_more` words, which `n_more_rows` rows are about to take."""
        rows = np.arange(page * PAGE_ROWS, min((page + 1) * PAGE_ROWS, self.n_rows), dtype=np.int32)
        spans = end_to_end(self.spans[rows, 1], 0)
        n_used = int(spans[-1].sum())
        size = 2 * n_used + n_more
        if n_used == self.n_used[page] and 4 * n_more >= BULK_BYTES:
            # The page is filling up quickly. Room that is never written takes no memory, and spares the next copies.
            when_full = (n_used + n_more) * PAGE_ROWS // (int(np.count_nonzero(spans[:, 1])) + n_more_rows)
            size = max(size, min(when_full * 5 // 4, size + MOST_SPARE_BYTES // 4))
        array = aligned_zeros((size,), np.uint32)
        Pages([array]).copy_spans(spans, first_rows(len(rows)), self.pages, self.spans, rows)
        self.arrays[page], self.n_used[page], self.spans[rows] = array, n_used, spans
        self.pages = Pages(self.arrays)
