"""The inverted index of inverted_index.c, which SDRMap is raced against."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.compiled import compiled
from benchmarks.data import as_csr
from sdrml._core.buffers import aligned_copy, aligned_zeros

STRETCH = 1024  # as in inverted_index.c
BLOCK_SIZE = 32_768  # rows whose counters fit the first cache


class InvertedIndex:
    """An exact search by overlap. With `in_blocks`, it counts BLOCK_SIZE rows at a time."""

    def __init__(self, codes: np.ndarray, sdr_size: int, in_blocks: bool) -> None:
        self.search = compiled("inverted_index.c")
        self.n_rows = len(codes)
        self.block_size = BLOCK_SIZE if in_blocks else self.n_rows
        n_blocks = -(-self.n_rows // self.block_size)
        by_bit = as_csr(codes, sdr_size, "b").tocsc()
        blocks, rows = np.divmod(by_bit.indices, self.block_size)
        lists = np.repeat(np.arange(sdr_size) * n_blocks, np.diff(by_bit.indptr)) + blocks
        self.starts = np.concatenate([[0], np.cumsum(np.bincount(lists, minlength=sdr_size * n_blocks))])
        self.rows = aligned_copy(rows.astype(np.uint16 if in_blocks else np.int32))  # in huge pages, like the map
        self.nbytes = self.starts.nbytes + self.rows.nbytes

    def query(self, cues: np.ndarray, k: int, n_threads: int) -> np.ndarray:
        """The best `k` <= 4 rows for each cue, or -1 where fewer share a bit with it."""

        def query_part(part: np.ndarray) -> np.ndarray:
            found = np.full((len(part), k), -1, np.int32)
            counters = aligned_zeros((self.block_size + STRETCH,), np.uint8)
            index = self.starts, self.rows, self.n_rows, self.block_size
            self.search(f"search_{self.rows.dtype}", *index, counters, part, *part.shape, k, found)
            return found

        parts = np.array_split(np.ascontiguousarray(cues, np.int32), n_threads)
        with ThreadPoolExecutor(n_threads) as pool:
            return np.concatenate(list(pool.map(query_part, parts)))
