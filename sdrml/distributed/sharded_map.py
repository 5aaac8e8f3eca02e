"""An SDRMap in shards on the workers of a Dask cluster."""

import functools
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed
from distributed import Client

from sdrml._core.checks import check_int, rows_from
from sdrml.distributed.placement import Placement
from sdrml.distributed.sharded import Sharded
from sdrml.distributed.sharding import Share, deal, merge_matches
from sdrml.memory.codes import Codes, as_codes, as_ids
from sdrml.memory.matches import Matches
from sdrml.memory.sdr_map import ALL_IDS, MAX_SDR_SIZE, SDRMap, table_bytes
from sdrml.storage import load

MESSAGE_BITS = 1 << 21  # ON bits per message


class ShardedSDRMap(Sharded):
    """SDRMaps of one geometry, spread over Dask workers. Capacity grows in step with the shards.

    An id belongs to one shard, by a fixed hash. A cue goes to every shard, and the rows are merged in SDRMap's order.

    Parameters
    ----------
    sdr_size : int, default 2048
    slot_size : int, default 64
        The geometry of each shard, as in SDRMap.
    n_shards : int, default 4
        It cannot be changed later. A worker may hold several.
    client : distributed.Client, optional
        By default a `local_cluster` is started, which `close` ends.

    Examples
    --------
    >>> from sdrml.distributed import ShardedSDRMap
    >>> with ShardedSDRMap(256, 8, n_shards=2, client=client) as memory:
    ...     memory.store([1, 2], [[3, 9, 27], [4, 16, 64]])
    ...     memory.query([[4, 16]]).ids.tolist()
    [2]
    """

    KIND = "SDRMap"

    def __init__(
        self, sdr_size: int = 2048, slot_size: int = 64, n_shards: int = 4, client: Client | None = None
    ) -> None:
        self._create(n_shards, client, sdr_size=sdr_size, slot_size=slot_size)

    def __repr__(self) -> str:
        return f"ShardedSDRMap(sdr_size={self.sdr_size}, slot_size={self.slot_size}, n_shards={self.n_shards})"

    @property
    def nbytes(self) -> int:
        """The size of all shards' tables."""
        return self.n_shards * self._empty_bytes()

    @property
    def fill(self) -> float:
        """The share of all cells that hold an id."""
        return float(np.mean(self._ask_all(operator.attrgetter("fill"))))

    def store(self, sdr_id_list: Any, sdr_list: Any) -> None:
        """Store each code under its id, as `SDRMap.store` does.

        Parameters
        ----------
        sdr_id_list : array of int, of shape (n_codes,)
        sdr_list : codes, or a Dask array of shape (n_codes, sdr_len)
            A Dask array is checked, and then stored, by the workers alone.

        Examples
        --------
        >>> from sdrml.distributed import ShardedSDRMap
        >>> with ShardedSDRMap(64, 4, n_shards=2, client=client) as memory:
        ...     memory.store([7], [[3, 9, 27]])
        ...     memory.fill > 0
        True
        """
        self._write(SDRMap.store, sdr_id_list, sdr_list)

    def remove(self, sdr_id_list: Any, sdr_list: Any) -> None:
        """Forget each id under its code, as `SDRMap.remove` does.

        Parameters
        ----------
        sdr_id_list : array of int, of shape (n_codes,)
        sdr_list : codes, or a Dask array of shape (n_codes, sdr_len)

        Examples
        --------
        >>> from sdrml.distributed import ShardedSDRMap
        >>> with ShardedSDRMap(64, 4, n_shards=2, client=client) as memory:
        ...     memory.store([7], [[3, 9, 27]])
        ...     memory.remove([7], [[3, 9, 27]])
        ...     memory.fill
        0.0
        """
        self._write(SDRMap.remove, sdr_id_list, sdr_list)

    def clear(self) -> None:
        """Forget everything.

        Examples
        --------
        >>> from sdrml.distributed import ShardedSDRMap
        >>> with ShardedSDRMap(64, 4, n_shards=2, client=client) as memory:
        ...     memory.store([7], [[3, 9, 27]])
        ...     memory.clear()
        ...     memory.fill
        0.0
        """
        self._ask_all(SDRMap.clear)

    def query(self, sdr_list: Any, max_ids: int = 4, min_hits: int = 1) -> Matches:
        """Find the ids with the most hits for each cue, as `SDRMap.query` does.

        Parameters
        ----------
        sdr_list : codes
            The cues.
        max_ids : int, default 4
            The most ids per cue.
        min_hits : int, default 1
            Leave out ids with fewer hits.

        Returns
        -------
        Matches

        Examples
        --------
        >>> from sdrml.distributed import ShardedSDRMap
        >>> with ShardedSDRMap(64, 4, n_shards=2, client=client) as memory:
        ...     memory.store([7], [[3, 9, 27]])
        ...     memory.query([[3, 9]]).ids.tolist()
        [7]
        """
        limits = min(check_int("max_ids", max_ids, 1), ALL_IDS), check_int("min_hits", min_hits, 1)
        cues = as_codes(sdr_list, self.sdr_size)
        with self._shards() as shards:
            answers = [shards.run_on_all(SDRMap.query, cues.part(rows), *limits) for rows in cues.slices(MESSAGE_BITS)]
        return Matches.concatenate([merge_matches(by_shard, limits[0]) for by_shard in answers])

    def queryExtended(self, sdr_list: Any, min_hits: int = 4) -> Matches:
        """Find every id with enough hits for each cue, as `SDRMap.queryExtended` does.

        Parameters
        ----------
        sdr_list : codes
            The cues.
        min_hits : int, default 4

        Returns
        -------
        Matches

        Examples
        --------
        >>> from sdrml.distributed import ShardedSDRMap
        >>> with ShardedSDRMap(64, 4, n_shards=2, client=client) as memory:
        ...     memory.store([7], [[3, 9, 27]])
        ...     memory.queryExtended([[3, 9, 27]], min_hits=3).ids.tolist()
        [7]
        """
        return self.query(sdr_list, ALL_IDS, min_hits)

    query_extended = queryExtended

    def _configure(self, **settings: Any) -> None:
        self.sdr_size = check_int("sdr_size", settings["sdr_size"], 2, MAX_SDR_SIZE)
        self.slot_size = check_int("slot_size", settings["slot_size"], 1)

    def _settings(self) -> dict[str, Any]:
        return {"sdr_size": self.sdr_size, "slot_size": self.slot_size}

    def _maker(self, shard: int, file: Path | None) -> Callable[[], SDRMap]:
        return functools.partial(_make_shard, self.sdr_size, self.slot_size, file)

    def _empty_bytes(self) -> int:
        return table_bytes(self.sdr_size, self.slot_size)

    def _write(self, method: Callable[..., None], sdr_id_list: Any, sdr_list: Any) -> None:
        with self._shards() as shards:
            if isinstance(sdr_list, da.Array):
                self._write_blocks(shards, method, sdr_id_list, sdr_list)
                return
            codes = as_codes(sdr_list, self.sdr_size, min_len=2)
            ids = as_ids(sdr_id_list, codes.n_codes)
            for rows in codes.slices(MESSAGE_BITS * self.n_shards):
                _send(shards, method, [[share] for share in deal(ids[rows], codes.part(rows), self.n_shards)])

    def _write_blocks(self, shards: Placement, method: Callable[..., None], sdr_id_list: Any, codes: Any) -> None:
        """Check every block, and then compute each again to store it: so no more than a few are held at once."""
        if codes.ndim != 2 or np.isnan(codes.shape).any():
            raise ValueError(f"a Dask array of codes needs two axes of known size, but this has shape {codes.shape}")
        codes, ids = codes.rechunk({1: -1}), da.asarray(sdr_id_list)
        if ids.shape != codes.shape[:1]:
            raise ValueError(f"sdr_id_list has shape {ids.shape}, but sdr_list has {len(codes)} codes")
        starts = np.cumsum([0, *codes.chunks[0][:-1]]).tolist()
        blocks = list(zip(ids.rechunk(codes.chunks[:1]).to_delayed(), codes.to_delayed().ravel(), starts, strict=True))
        shards.gather(lambda: self.client.compute([delayed(_check_block)(*block, self.sdr_size) for block in blocks]))
        n_at_once = 2 * len(self.client.nthreads())
        for first in range(0, len(blocks), n_at_once):
            dealt = [delayed(_deal_block)(*b, self.sdr_size, self.n_shards) for b in blocks[first : first + n_at_once]]
            shares = self.client.compute([block[shard] for shard in range(self.n_shards) for block in dealt])
            _send(shards, method, [shares[i * len(dealt) : (i + 1) * len(dealt)] for i in range(self.n_shards)])


def _send(shards: Placement, method: Callable[..., None], shares_by_shard: list[list[Any]]) -> None:
    shards.gather(lambda: [shards.submit(i, _write_shares, method, *own) for i, own in enumerate(shares_by_shard)])


# These run on the workers.


def _make_shard(sdr_size: int, slot_size: int, file: Path | None) -> SDRMap:
    shard = SDRMap(sdr_size, slot_size) if file is None else load(file)
    if not isinstance(shard, SDRMap) or (shard.sdr_size, shard.slot_size) != (sdr_size, slot_size):
        raise ValueError(f"{file} holds {shard!r}, which is not a shard of this map")
    if file is None:
        shard.clear()  # touches every page, so the next map's check sees this one's memory
    return shard


def _write_shares(shard: SDRMap, method: Callable[..., None], *shares: Share) -> None:
    for share in shares:
        method(shard, share.ids, share.codes)


def _deal_block(ids: Any, block: Any, first_row: int, sdr_size: int, n_shards: int) -> list[Share]:
    return deal(*_checked(ids, block, first_row, sdr_size), n_shards)


def _check_block(ids: Any, block: Any, first_row: int, sdr_size: int) -> None:
    _checked(ids, block, first_row, sdr_size)


def _checked(ids: Any, block: Any, first_row: int, sdr_size: int) -> tuple[np.ndarray, Codes]:
    with rows_from(first_row):
        codes = as_codes(block, sdr_size, min_len=2)
        return as_ids(ids, codes.n_codes), codes
