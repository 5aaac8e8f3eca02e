"""The codes and the table that an index uses for a number of rows."""

import math
from typing import NamedTuple

from sdrml.encoders.reduction import WHITENING

CLOSE = 0.31  # a cosine of about 0.85


class Design(NamedTuple):
    """It is saved as a tuple, so a new field goes last, and its default is what older files meant."""

    sdr_len: int  # bits stored per row
    cue_len: int  # bits per query; more than were stored, so that a noisy copy still covers them
    n_components: int
    n_candidates: int
    writes_per_slot: float  # sets sdr_size, and with it the time of a query
    cells_per_write: float  # sets slot_size, and with it how much is overwritten
    residual: float = 0.0
    max_sdr_size: int = 16384  # past it the slots grow instead; encoding takes time in step with it
    whitening: float = WHITENING  # it spreads dense clusters, but codes then follow the distances less well
    close_cue_len: int = 0  # a shorter cue, for unit vectors that are wanted only within CLOSE; 0 for none

    def cue(self, bound: float) -> tuple[int, int]:
        """The bits of a cue for rows within this squared distance, and the hits that such a row will have."""
        if bound < CLOSE and self.close_cue_len:
            return self.close_cue_len, 4  # most of the six pairs of four shared bits
        return self.cue_len, 3 if bound < 1 else 1

    def geometry(self, n_rows: int) -> tuple[int, int]:
        """sdr_size and slot_size for this many rows."""
        writes = n_rows * math.comb(self.sdr_len, 2)
        wanted = 64 * math.ceil(math.sqrt(2 * writes / self.writes_per_slot) / 64)
        sdr_size = min(max(wanted, 8 * self.cue_len), self.max_sdr_size)
        return sdr_size, 8 * math.ceil(writes * self.cells_per_write / math.comb(sdr_size, 2) / 8)
