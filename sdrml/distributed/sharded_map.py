"""An SDRMap in shards on the workers of a Dask cluster. Needs the `distributed` extra."""

import json
import re
import threading
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

try:
    import dask.array as da
    from dask import delayed
    from distributed import Client, Future, LocalCluster
except ImportError as error:
    raise ImportError("ShardedSDRMap needs Dask: install sdrml's `distributed` extra") from error

from sdrml._core.checks import check_int
from sdrml._core.files import StrPath, replacing
from sdrml._core.threads import thread_count
from sdrml.distributed import tasks
from sdrml.distributed.sharding import deal, merge_matches
from sdrml.memory.codes import as_codes, as_ids
from sdrml.memory.matches import Matches
from sdrml.memory.sdr_map import ALL_IDS, MAX_SDR_SIZE, table_bytes
from sdrml.storage.container import FORMAT_VERSION, FileFormatError, check_version, reporting

MANIFEST = "manifest.json"
SHARD_FILE = re.compile(r"shard-[0-9]+-[0-9a-f]{32}\.sdrml")
MESSAGE_BITS = 1 << 21  # ON bits per message
POLL_SECONDS = 0.5  # between looks at whether the workers are still there


class ShardsLostError(RuntimeError):
    """Workers died, and their shards with them. `shards` lists the lost ones."""

    def __init__(self, shards: Iterable[int]) -> None:
        self.shards = sorted(shards)
        super().__init__(self.shards)

    def __str__(self) -> str:
        return f"shards {self.shards} were lost with their workers; call restore() to load them from the last save"


class ShardedSDRMap:
    """`n_shards` SDRMaps of one geometry, spread over Dask workers. Capacity grows in step with the shards.

    An id belongs to one shard, by a fixed hash. A cue goes to every shard, and the rows are merged
    in SDRMap's order. With no `client`, a local cluster is started on 127.0.0.1, which `close` ends;
    a script that does so needs the usual `if __name__ == "__main__":` guard.
    """

    _homes: dict[int, str]  # each shard's worker
    _lost: set[int]
    _last_save: Path | None
    _closed: bool

    def __init__(
        self, sdr_size: int = 2048, slot_size: int = 64, n_shards: int = 4, client: Client | None = None
    ) -> None:
        self._start(sdr_size, slot_size, [None] * check_int("n_shards", n_shards, 1, 65536), client)

    @classmethod
    def load(cls, path: StrPath, client: Client | None = None) -> Self:
        """Open a folder that `save` wrote, on any number of workers."""
        self = cls.__new__(cls)
        self._start(*_read_manifest(path), client)
        self._last_save = Path(path).absolute()
        return self

    @property
    def nbytes(self) -> int:
        return self.n_shards * table_bytes(self.sdr_size, self.slot_size)

    @property
    def fill(self) -> float:
        """The share of all cells that hold an id."""
        return float(np.mean(self._call_all("fill")))

    def __repr__(self) -> str:
        return f"ShardedSDRMap(sdr_size={self.sdr_size}, slot_size={self.slot_size}, n_shards={self.n_shards})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def store(self, sdr_id_list: Any, sdr_list: Any) -> None:
        """As `SDRMap.store`. A Dask array of codes is checked, and then stored, by the workers alone."""
        self._write("store", sdr_id_list, sdr_list)

    def remove(self, sdr_id_list: Any, sdr_list: Any) -> None:
        """As `SDRMap.remove`."""
        self._write("remove", sdr_id_list, sdr_list)

    def clear(self) -> None:
        """Forget everything."""
        self._call_all("clear")

    def query(self, sdr_list: Any, max_ids: int = 4, min_hits: int = 1) -> Matches:
        """As `SDRMap.query`."""
        limits = min(check_int("max_ids", max_ids, 1), ALL_IDS), check_int("min_hits", min_hits, 1)
        cues = as_codes(sdr_list, self.sdr_size)
        with self._lock:
            answers = [self._call_all("query", cues.part(rows), *limits) for rows in cues.slices(MESSAGE_BITS)]
        return Matches.concatenate([merge_matches(by_shard, limits[0]) for by_shard in answers])

    def queryExtended(self, sdr_list: Any, min_hits: int = 4) -> Matches:
        """As `SDRMap.queryExtended`."""
        return self.query(sdr_list, ALL_IDS, min_hits)

    query_extended = queryExtended

    def save(self, path: StrPath) -> None:
        """Write an SDRMap file per shard, and then the manifest, to a folder that the client and all workers see.

        Files get new names, so until the manifest is replaced the last save stays whole.
        """
        folder, stamp = Path(path).absolute(), uuid.uuid4().hex
        folder.mkdir(exist_ok=True)
        if (folder / MANIFEST).exists():
            _read_manifest(folder)  # never replace another program's file
        names = [f"shard-{shard}-{stamp}.sdrml" for shard in range(self.n_shards)]
        geometry = {"sdr_size": self.sdr_size, "slot_size": self.slot_size, "shards": names}
        with self._lock:
            self._check_alive()
            self._gather([self._submit(i, tasks.call, "save", str(folder / name)) for i, name in enumerate(names)])
            if not all((folder / name).exists() for name in names):
                raise OSError(f"the workers saved to their own {folder}; it must be a folder that all share")
            with replacing(folder / MANIFEST) as draft:
                draft.write_text(json.dumps({"format": "sdrml-shards", "format_version": FORMAT_VERSION, **geometry}))
            self._last_save = folder
            for file in folder.iterdir():
                if SHARD_FILE.fullmatch(file.name) and file.name not in names:
                    file.unlink()

    def restore(self, path: StrPath | None = None) -> list[int]:
        """Load the lost shards from the last save, or from `path`, and return them. What they took since is gone."""
        with self._lock:
            if (folder := path or self._last_save) is None:
                raise ValueError("this map was never saved, so there is nothing to restore from")
            sdr_size, slot_size, files = _read_manifest(folder)
            if (sdr_size, slot_size, len(files)) != (self.sdr_size, self.slot_size, self.n_shards):
                raise ValueError(f"{folder} holds a map of another geometry than {self!r}")
            with suppress(ShardsLostError):
                self._check_alive()
            known, self._lost = self._lost, set()
            homes, self._homes = self._homes, {i: home for i, home in self._homes.items() if i not in known}
            try:
                with suppress(ShardsLostError):  # ask the others whether they still hold theirs
                    self._gather([self._submit(i, tasks.call, "nbytes") for i in self._homes])
            finally:
                self._homes, self._lost = homes, self._lost | known
            lost = sorted(self._lost)
            self._place({shard: files[shard] for shard in lost})
            return lost

    def close(self) -> None:
        """Free the shards, and end the cluster if this map started it."""
        if self._closed:
            return
        self._closed = True
        if self._cluster is not None:
            self.client.close()
            self._cluster.close()
        elif self.client.status == "running":
            self.client.run(tasks.release, self._token, on_error="ignore")

    def _start(self, sdr_size: int, slot_size: int, files: Sequence[str | None], client: Client | None) -> None:
        self.sdr_size, self.slot_size = (
            check_int("sdr_size", sdr_size, 2, MAX_SDR_SIZE),
            check_int("slot_size", slot_size, 1),
        )
        self.n_shards, self._token, self._lock, self._closed = len(files), uuid.uuid4().hex, threading.RLock(), False
        self._homes = {}
        self._lost = set()
        self._last_save = None
        self._cluster: Any = None
        if client is None:
            n_workers = min(self.n_shards, thread_count(None))
            self._cluster = LocalCluster(
                n_workers=n_workers,
                threads_per_worker=thread_count(None) // n_workers,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            )
        self.client: Any = client or Client(self._cluster, set_as_default=False)
        try:
            self._place(dict(enumerate(files)))
        except BaseException:
            self.close()
            raise

    def _workers(self) -> list[str]:
        if self._closed:
            raise ValueError("this map is closed")
        return sorted(self.client.nthreads())

    def _place(self, files: dict[int, str | None]) -> None:
        """Create or load these shards, each on the worker that has the fewest."""
        if not (workers := self._workers()):
            raise RuntimeError("the cluster has no workers; start some, and call client.wait_for_workers")
        load = Counter(home for shard, home in self._homes.items() if shard not in files)
        for shard in files:
            self._homes[shard] = min(workers, key=load.__getitem__)
            load[self._homes[shard]] += 1
        size, counts = table_bytes(self.sdr_size, self.slot_size), Counter(self._homes[shard] for shard in files)
        self._lost.clear()
        try:
            self._gather(
                [self.client.submit(tasks.check_room, n * size, workers=[w], pure=False) for w, n in counts.items()]
            )
            self._gather(
                [self._submit(i, tasks.create, self.sdr_size, self.slot_size, file) for i, file in files.items()]
            )
        except BaseException:
            self._lost |= set(files)
            raise

    def _submit(self, shard: int, task: Any, *arguments: Any) -> Future:
        home = {"workers": [self._homes[shard]], "allow_other_workers": False, "pure": False}
        future: Future = self.client.submit(task, (self._token, shard), *arguments, **home)
        return future

    def _call_all(self, method: str, *arguments: Any) -> list[Any]:
        with self._lock:
            self._check_alive()
            return self._gather([self._submit(i, tasks.call, method, *arguments) for i in range(self.n_shards)])

    def _check_alive(self) -> None:
        workers = set(self._workers())
        self._lost |= {shard for shard, home in self._homes.items() if home not in workers}
        if self._lost:
            raise ShardsLostError(self._lost)

    def _gather(self, futures: list[Future]) -> list[Any]:
        """All the results, or an error. A task for a dead worker would wait for ever, so the workers are watched."""
        results, errors = [], []
        try:
            for future in futures:
                while True:
                    try:
                        results.append(future.result(POLL_SECONDS))
                    except TimeoutError:
                        if future.status != "error":
                            self._check_alive()
                            continue
                        errors.append(future.exception())
                    except tasks.ShardMissing as error:  # a worker has restarted at its old address
                        self._lost.add(error.args[0])
                    except Exception as error:
                        errors.append(error)
                    break
        except BaseException:
            self.client.cancel(futures)
            raise
        if errors or self._lost:
            self._check_alive()
            raise errors[0]
        return results

    def _write(self, method: str, sdr_id_list: Any, sdr_list: Any) -> None:
        with self._lock:
            self._check_alive()
            if isinstance(sdr_list, da.Array):
                self._write_blocks(method, sdr_id_list, sdr_list)
                return
            codes = as_codes(sdr_list, self.sdr_size, min_len=2)
            ids = as_ids(sdr_id_list, codes.n_codes)
            for rows in codes.slices(MESSAGE_BITS * self.n_shards):
                shares = deal(ids[rows], codes.part(rows), self.n_shards)
                self._gather([self._submit(i, tasks.write, method, share) for i, share in enumerate(shares)])

    def _write_blocks(self, method: str, sdr_id_list: Any, codes: Any) -> None:
        """Check every block, and then compute each again to store it: so no more than a few are held at once."""
        if codes.ndim != 2 or np.isnan(codes.shape).any():
            raise ValueError(f"a Dask array of codes needs two axes of known size, but this has shape {codes.shape}")
        codes, ids = codes.rechunk({1: -1}), da.asarray(sdr_id_list)
        if ids.shape != codes.shape[:1]:
            raise ValueError(f"sdr_id_list has shape {ids.shape}, but sdr_list has {len(codes)} codes")
        starts = np.cumsum([0, *codes.chunks[0][:-1]]).tolist()
        blocks = list(zip(ids.rechunk(codes.chunks[:1]).to_delayed(), codes.to_delayed().ravel(), starts, strict=True))
        self._gather(self.client.compute([delayed(tasks.check_block)(*block, self.sdr_size) for block in blocks]))
        n_at_once = 2 * len(self._workers())
        for first in range(0, len(blocks), n_at_once):
            dealt = [
                delayed(tasks.deal_block)(*b, self.sdr_size, self.n_shards) for b in blocks[first : first + n_at_once]
            ]
            shares = self.client.compute([block[shard] for shard in range(self.n_shards) for block in dealt])
            own = [shares[i * len(dealt) : (i + 1) * len(dealt)] for i in range(self.n_shards)]
            self._gather([self._submit(i, tasks.write, method, *own[i]) for i in range(self.n_shards)])


def _read_manifest(path: StrPath) -> tuple[int, int, list[str]]:
    """sdr_size, slot_size, and each shard's file."""
    file = Path(path).absolute() / MANIFEST
    with reporting(file):
        manifest = json.loads(file.read_bytes())
        if manifest.get("format") != "sdrml-shards":
            raise FileFormatError(f"{file} is not the manifest of a ShardedSDRMap")
        check_version(file, manifest["format_version"])
        if not manifest["shards"] or not all(map(SHARD_FILE.fullmatch, manifest["shards"])):
            raise FileFormatError(f"{file} is damaged: it does not list shard files")
        return manifest["sdr_size"], manifest["slot_size"], [str(file.parent / name) for name in manifest["shards"]]
