"""What runs on the workers of a ShardedSDRMap.

A shard lives in its worker's process and not in Dask's store, so Dask never copies, spills or
recomputes it. A worker that has restarted has lost its shards, and says so.
"""

from typing import Any

import numpy as np
import psutil
from distributed import get_worker

from sdrml._core.checks import TooLargeError, format_bytes, rows_from
from sdrml.distributed.sharding import Share, deal
from sdrml.memory.codes import Codes, as_codes, as_ids
from sdrml.memory.sdr_map import SDRMap
from sdrml.storage import load

_shards: dict[tuple[str, int], SDRMap] = {}
HEADROOM = 256 << 20  # for a call's codes and answers


class ShardMissing(LookupError):
    """This worker does not hold the shard."""


def check_room(n_bytes: int) -> None:
    """Refuse shards that would take this worker to where Dask spills, pauses or restarts it."""
    worker = get_worker()
    manager = worker.memory_manager
    fractions = [share for share in (manager.memory_spill_fraction, manager.memory_pause_fraction) if share]
    if manager.memory_limit:
        room = min(fractions, default=0.9) * manager.memory_limit - psutil.Process().memory_info().rss
        room -= min(HEADROOM, manager.memory_limit / 10)
        if n_bytes > room:
            raise TooLargeError(
                f"worker {worker.address} would hold {format_bytes(n_bytes)} of shards, but its memory limit of "
                f"{format_bytes(manager.memory_limit)} leaves room for {format_bytes(max(room, 0))}; "
                "use more workers, smaller shards or a higher limit"
            )


def create(name: tuple[str, int], sdr_size: int, slot_size: int, path: str | None) -> None:
    shard = SDRMap(sdr_size, slot_size) if path is None else load(path)
    if not isinstance(shard, SDRMap) or (shard.sdr_size, shard.slot_size) != (sdr_size, slot_size):
        raise ValueError(f"{path} holds {shard!r}, which is not a shard of this map")
    if path is None:
        shard.clear()  # touches every page, so the next map's check sees this one's memory
    shard.n_threads = get_worker().state.nthreads
    _shards[name] = shard


def call(name: tuple[str, int], method: str, *arguments: Any) -> Any:
    if name not in _shards:
        raise ShardMissing(name[1])
    member = getattr(_shards[name], method)
    return member(*arguments) if callable(member) else member


def write(name: tuple[str, int], method: str, *shares: Share) -> None:
    for share in shares:
        call(name, method, share.ids, share.codes)


def deal_block(ids: Any, block: Any, first_row: int, sdr_size: int, n_shards: int) -> list[Share]:
    return deal(*_checked(ids, block, first_row, sdr_size), n_shards)


def check_block(ids: Any, block: Any, first_row: int, sdr_size: int) -> None:
    _checked(ids, block, first_row, sdr_size)


def _checked(ids: Any, block: Any, first_row: int, sdr_size: int) -> tuple[np.ndarray, Codes]:
    with rows_from(first_row):
        codes = as_codes(block, sdr_size, min_len=2)
        return as_ids(ids, codes.n_codes), codes


def release(token: str) -> None:
    for name in [name for name in list(_shards) if name[0] == token]:
        del _shards[name]
