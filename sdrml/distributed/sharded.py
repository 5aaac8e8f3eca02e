"""What all sharded memories share: starting, saving, restoring and closing."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from distributed import Client

from sdrml._core.checks import check_int
from sdrml._core.files import StrPath
from sdrml._core.threads import thread_count
from sdrml.distributed.cluster import local_cluster
from sdrml.distributed.manifest import Manifest
from sdrml.distributed.placement import Placement
from sdrml.storage.container import reporting

MAX_SHARDS = 65536


class Sharded:
    """A memory in `n_shards` parts, on the workers of the Dask cluster of `client`."""

    KIND: ClassVar[str]  # the name of the local class that each shard is saved as

    n_shards: int
    client: Client
    _last_save: Path | None
    _is_mid_call = False  # while a call that changes the shards has yielded to its caller

    # What a subclass writes.

    def _configure(self, **settings: Any) -> None:
        """Check and keep the settings. `n_shards` is already set."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        """The arguments of `_configure`, as JSON values."""
        raise NotImplementedError

    def _maker(self, shard: int, file: Path | None) -> Callable[[], Any]:
        """A function for a worker, which makes an empty shard or loads one. A shard has a method `save(path)`."""
        raise NotImplementedError

    def _empty_bytes(self) -> int:
        """The size of an empty shard."""
        return 0

    def _after_loading(self) -> None:
        """Bring the client up to date with shards that were loaded from files."""

    # The public calls.

    @classmethod
    def load(cls, path: StrPath, client: Client | None = None) -> Self:
        """Open a folder that `save` wrote, on any number of workers.

        Parameters
        ----------
        path : str or path
            The folder, which the client and all workers must see.
        client : distributed.Client, optional
            By default a local cluster is started.

        Returns
        -------
        A sharded memory of this class.

        Examples
        --------
        >>> from sdrml.distributed import ShardedSDRMap
        >>> with ShardedSDRMap(64, 4, n_shards=2, client=client) as memory:
        ...     memory.save("shards")
        >>> with ShardedSDRMap.load("shards", client) as memory:
        ...     memory.n_shards
        2
        """
        manifest, self = cls._read_manifest(path), cls.__new__(cls)
        self.n_shards = len(manifest.files)
        with reporting(path):
            self._configure(**manifest.settings)
        self._start(client, manifest)
        self._last_save = Path(path).absolute()
        return self

    def save(self, path: StrPath, notes: dict[str, Any] | None = None) -> None:
        """Write a file per shard, and then a manifest. If this is interrupted, the last save stays whole.

        Parameters
        ----------
        path : str or path
            A folder that the client and all workers see.
        notes : dict, optional
            JSON of your own, which the manifest holds under "notes".

        Examples
        --------
        >>> import os
        >>> from sdrml.distributed import ShardedSDRMap
        >>> with ShardedSDRMap(64, 4, n_shards=2, client=client) as memory:
        ...     memory.save("shards")
        >>> len(os.listdir("shards"))
        3
        """
        if not isinstance(notes, dict | None):
            raise TypeError(f"notes must be a dict, not a {type(notes).__name__}")
        folder = Path(path).absolute()
        with self._shards() as shards:
            manifest = Manifest.for_new_files(folder, self.KIND, self._settings(), self.n_shards, notes or {})
            files = list(enumerate(manifest.files))
            manifest.write(lambda: shards.gather(lambda: [shards.submit(i, _save, file) for i, file in files]))
            self._last_save = folder

    def restore(self, path: StrPath | None = None) -> list[int]:
        """Load the shards that were lost onto living workers. What they took since the save is gone.

        Parameters
        ----------
        path : str or path, optional
            The folder to load from; by default that of the last save or load.

        Returns
        -------
        list of int
            The shards that were loaded.

        Examples
        --------
        >>> from sdrml.distributed import ShardedSDRMap
        >>> with ShardedSDRMap(64, 4, n_shards=2, client=client) as memory:
        ...     memory.save("shards")
        ...     memory.restore()
        []
        """
        with self._shards() as shards:
            if (folder := path or self._last_save) is None:
                raise ValueError("this memory was never saved, so there is nothing to restore from")
            manifest = self._read_manifest(folder)
            ours, theirs = (each | {"capacity": None} for each in (self._settings(), manifest.settings))
            if ours != theirs or len(manifest.files) != self.n_shards:  # a memory may be resized after a save
                raise ValueError(f"{folder} holds a memory with other settings than {self!r}")
            if lost := shards.find_lost():
                self._place(lost, manifest)
            return lost

    def close(self) -> None:
        """Free the shards, and end the cluster if this memory started it. A `with` block does so at its end.

        Examples
        --------
        >>> from sdrml.distributed import ShardedSDRMap
        >>> ShardedSDRMap(64, 4, client=client).close()
        """
        self._is_closed = True
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _create(self, n_shards: int, client: Client | None, **settings: Any) -> None:
        self.n_shards = check_int("n_shards", n_shards, 1, MAX_SHARDS)
        self._configure(**settings)
        self._start(client, None)

    def _start(self, client: Client | None, manifest: Manifest | None) -> None:
        self._lock, self._is_closed = threading.RLock(), False
        self._last_save = None
        with ExitStack() as resources:
            self.client = client or resources.enter_context(local_cluster(min(self.n_shards, thread_count(None))))
            self._placement = Placement(self.client, self.n_shards)
            resources.callback(self._placement.release)
            self._place(range(self.n_shards), manifest)
            self._resources = resources.pop_all()

    def _place(self, shards: Iterable[int], manifest: Manifest | None) -> None:
        files = {shard: manifest.files[shard] if manifest else None for shard in shards}
        sizes = {shard: file.stat().st_size if file else self._empty_bytes() for shard, file in files.items()}
        self._placement.place({shard: self._maker(shard, file) for shard, file in files.items()}, sizes)
        if manifest:
            self._after_loading()

    @contextmanager
    def _shards(self) -> Iterator[Placement]:
        """The shards, for this thread alone."""
        with self._lock:
            if self._is_closed:
                raise ValueError(f"this {type(self).__name__} is closed")
            if self._is_mid_call:
                raise RuntimeError(
                    "a call of deduplicate_in_rounds is under way; finish it first, or close its iterator"
                )
            yield self._placement

    def _ask_all(self, task: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The result of `task(shard, *arguments)` for each shard."""
        with self._shards() as shards:
            return shards.run_on_all(task, *arguments)

    @classmethod
    def _read_manifest(cls, folder: StrPath) -> Manifest:
        manifest = Manifest.read(folder)
        if manifest.kind != cls.KIND:
            raise ValueError(f"{folder} holds the shards of a {manifest.kind}, not of a {cls.KIND}")
        return manifest


def _save(shard: Any, file: Path) -> None:
    shard.save(file)
