"""Run the de-duplication of records on a Dask cluster. The loop and the outputs are those of one machine.

The workers read plain JSON Lines and Parquet files themselves, and the client reads them only to write the outputs.
Any other input is read by the client alone, which sends its items to the workers.
"""

import re
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sdrml import distributed
from sdrml.cli.cleaning import state_file
from sdrml.cli.cleaning.comparison import Comparison
from sdrml.cli.cleaning.judge import Dropped, Judge
from sdrml.cli.cleaning.ledger import Ledger
from sdrml.cli.cleaning.state_file import OpenState
from sdrml.cli.options import given
from sdrml.datasets.formats import format_of
from sdrml.datasets.options import Options
from sdrml.datasets.source import Source
from sdrml.distributed.manifest import MANIFEST, Manifest

LEDGER_FILE = re.compile(r"ledger-[0-9a-f]{32}\.sdrml")


@contextmanager
def open_on_cluster(
    scheduler: str | None, n_workers: int | None, state: Path | None, asked: Comparison, options: Options
) -> Iterator[OpenState]:
    """As `open_state`, on the scheduler's cluster or else on local workers. The state is a folder."""
    with ExitStack() as stack:
        if state:
            if state.exists() and not state.is_dir():
                raise ValueError(f"on a cluster --state is a folder, but {state} is a file; choose another name")
            state.mkdir(exist_ok=True)
            stack.enter_context(state_file.locked(state / MANIFEST))
        saved = state if state and (state / MANIFEST).exists() else None
        comparison, _, ledger = state_file.load_state(saved and _ledger_file(saved), asked, 1)
        client = stack.enter_context(_connect(scheduler, n_workers, options.n_threads))
        try:
            memory = stack.enter_context(_open_memory(saved, comparison, client))
            saving = (lambda: _save_state(state, comparison, memory, ledger)) if state else None
            yield OpenState(comparison, ClusterJudge(memory, comparison, options.encoding), ledger, saving)
        except distributed.ShardsLostError as error:
            cause = f"a worker died, and shards {error.shards} with it"
            raise ConnectionError(f"{cause}; the state is as it was, so run the command again") from None


class ClusterJudge(Judge):
    """Sends the items to a sharded memory, unless the workers can read their file."""

    def __init__(self, memory: Any, comparison: Comparison, encoding: str) -> None:
        super().__init__(memory, comparison.min_similarity)
        self._comparison, self._encoding = comparison, encoding

    @contextmanager
    def for_file(self, source: Source, first_key: int) -> Iterator[Judge]:
        comparison = self._comparison
        is_ready = comparison.embed is None and self._encoding == Options().encoding and source.is_plain_file
        if not is_ready or format_of(source, self._encoding) not in ("jsonl", "parquet"):
            yield self
            return
        file = distributed.Records(source.path, comparison.vector or comparison.text or [], first_key=first_key)
        with closing(FileJudge(self.memory, self.min_similarity, file)) as judge:
            yield judge
            judge.finish()

    def _check_room(self) -> None:
        """Each worker checks its own."""


class FileJudge(Judge):
    """The first batch has the workers go through the whole file, and each batch is given its share of the answers."""

    memory: Any

    def __init__(self, memory: Any, min_similarity: float | None, file: distributed.Records) -> None:
        super().__init__(memory, min_similarity)
        self._file, self._is_stored = file, False
        self._answers: Any = None  # the iterator over the file's rounds
        self._dropped, self._next_key = Dropped.joined([]), file.first_key

    def deduplicate(self, keys: np.ndarray, items: Any) -> Dropped:
        self._answers = self._answers or self.memory.deduplicate_in_rounds(None, self._file, self.min_similarity)
        return self._share(keys)

    def look_up(self, keys: np.ndarray, items: Any) -> Dropped:
        self._answers = self._answers or self.memory.search_in_rounds(self._file, 1, self.min_similarity)
        return self._share(keys)

    def remember(self, keys: Any, items: Any) -> None:
        if not self._is_stored:
            self.memory.add(None, self._file)
            self._is_stored = True

    def finish(self) -> None:
        """Let the workers' call come to its end, which makes it final."""
        deque(self._answers or (), maxlen=0)

    def close(self) -> None:
        """Stop a call that is under way, which undoes it."""
        if self._answers:
            self._answers.close()

    def _share(self, keys: np.ndarray) -> Dropped:
        """The duplicates among these keys."""
        parts = [self._dropped.between(keys[0], self._next_key)]
        while self._next_key <= keys[-1]:
            if (found := next(self._answers, None)) is None:
                raise ValueError(f"the workers see fewer records in {self._file.paths[0]} than this machine does")
            parts.append(Dropped(self._next_key + np.flatnonzero(found.found), found.keys, found.similarities))
            self._next_key += len(found)
        self._dropped = Dropped.joined(parts)
        return self._dropped.between(keys[0], keys[-1] + 1)


def _connect(scheduler: str | None, n_workers: int | None, n_threads: int | None) -> Any:
    from distributed import Client

    if n_workers is not None:
        return distributed.local_cluster(n_workers, n_threads)
    return Client(scheduler, set_as_default=False)


def _open_memory(saved: Path | None, comparison: Comparison, client: Any) -> Any:
    """A new memory has a shard for each worker."""
    if not (n_workers := len(client.nthreads())):
        raise ConnectionError(f"the scheduler at {client.scheduler.address} has no workers; start some first")
    kind: Any = distributed.ShardedTextMemory if comparison.by_wording else distributed.ShardedVectorMemory
    if saved:
        return kind.load(saved, client)
    settings = given(capacity=comparison.capacity, recall=comparison.recall, ngram=comparison.ngram)
    return kind(**settings, n_shards=n_workers, client=client, random_state=comparison.seed)


def _ledger_file(folder: Path) -> Path:
    name = str(Manifest.read(folder).notes.get("ledger"))
    if not LEDGER_FILE.fullmatch(name):
        raise ValueError(
            f"{folder} was not made by `sdrml dedup --state`, and will not be changed; choose another name"
        )
    if not (folder / name).exists():
        raise FileNotFoundError(f"{folder} is damaged: {name} is missing")
    return folder / name


def _save_state(folder: Path, comparison: Comparison, memory: Any, ledger: Ledger) -> None:
    """The ledger is saved as a local state with an empty memory. The manifest names it, so both change at once."""
    name = f"ledger-{uuid.uuid4().hex}.sdrml"
    state_file.save_state(folder / name, comparison, comparison.new_memory(1), ledger)
    memory.save(folder, {"ledger": name})
    for file in folder.iterdir():
        if LEDGER_FILE.fullmatch(file.name) and file.name != name:
            file.unlink()
