"""Run the de-duplication of records on a Dask cluster. The loop and the outputs are those of one machine.

The workers read plain JSON Lines and Parquet files themselves, and the client reads them only to write the outputs.
Any other input is read by the client alone, which sends its items to the workers.
"""

import re
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sdrml import distributed
from sdrml.cli.cleaning import state_file
from sdrml.cli.cleaning.comparison import Comparison
from sdrml.cli.cleaning.job import Job
from sdrml.cli.cleaning.judge import Dropped, Judge
from sdrml.cli.cleaning.ledger import Ledger
from sdrml.cli.cleaning.records import RecordReader, Records
from sdrml.cli.cleaning.run import Outputs, run_job, show_summary
from sdrml.cli.options import given
from sdrml.datasets.formats import format_of
from sdrml.datasets.options import Options
from sdrml.datasets.source import Source
from sdrml.distributed.manifest import MANIFEST, Manifest
from sdrml.memory.matches import Neighbours

LEDGER_FILE = re.compile(r"ledger-[0-9a-f]{32}\.sdrml")


def clean_on_cluster(
    scheduler: str | None,
    n_workers: int | None,
    paths: Sequence[Path],
    against: Sequence[Path],
    state: Path | None,
    asked: Comparison,
    options: Options,
    outputs: Outputs,
) -> None:
    """As `clean`, on the scheduler's cluster or else on local workers. The state is a folder, and is saved last."""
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
            judge = stack.enter_context(closing(ClusterJudge(memory, comparison.min_similarity)))
            reader = ClusterReader(comparison, options, bool(outputs.kept or outputs.removed), judge, ledger)
            n_files = len(ledger.files)
            summary = run_job(Job(reader, judge, ledger), paths, against, bool(state), outputs)
            if state and len(ledger.files) > n_files:
                _save_state(state, comparison, memory, ledger)
        except distributed.ShardsLostError as error:
            cause = f"a worker died, and shards {error.shards} with it"
            raise ConnectionError(f"{cause}; the state is as it was, so run the command again") from None
    show_summary(summary, outputs)


class ClusterJudge(Judge):
    """While `file` is set, the workers go through it on their own, and each batch is given its share of the answers."""

    def __init__(self, memory: Any, min_similarity: float | None) -> None:
        super().__init__(memory, min_similarity)
        self.file: distributed.Records | None = None
        self._sharded = memory
        self._answers: Any = None  # the iterator over the file's rounds, once the first batch has asked
        self._dropped, self._next_key = Dropped.joined([]), 0

    def deduplicate(self, keys: np.ndarray, items: Any) -> Dropped:
        if self.file is None:
            return super().deduplicate(keys, items)
        return self._share(keys, self.file, self._sharded.deduplicate_in_rounds(None, self.file, self.min_similarity))

    def look_up(self, keys: np.ndarray, items: Any) -> Dropped:
        if self.file is None:
            return super().look_up(keys, items)
        return self._share(keys, self.file, self._sharded.search_in_rounds(self.file, 1, self.min_similarity))

    def remember(self, keys: Any, items: Any) -> None:
        if self.file is None:
            super().remember(keys, items)
        elif self._answers is None:
            self._sharded.add(None, self.file)
            self._answers = iter(())

    def finish_file(self) -> None:
        """Let the workers' call come to its end, which makes it final."""
        deque(self._answers or (), maxlen=0)
        self.file = self._answers = None

    def close(self) -> None:
        """Stop a call that is under way."""
        if hasattr(self._answers, "close"):
            self._answers.close()

    def _share(self, keys: np.ndarray, file: distributed.Records, answers: Iterator[Neighbours]) -> Dropped:
        """The duplicates among these keys. Only the first batch's `answers` is ever started."""
        if self._answers is None:
            self._answers, self._next_key = answers, file.first_key
        parts = [self._dropped.between(keys[0], self._next_key)]
        while self._next_key <= keys[-1]:
            if (found := next(self._answers, None)) is None:
                raise ValueError(f"the workers see fewer records in {file.paths[0]} than this machine does")
            parts.append(Dropped(self._next_key + np.flatnonzero(found.found), found.keys, found.similarities))
            self._next_key += len(found)
        self._dropped = Dropped.joined(parts)
        return self._dropped.between(keys[0], keys[-1] + 1)

    def _check_room(self) -> None:
        """Each worker checks its own."""


@dataclass
class ClusterReader(RecordReader):
    """Tells the judge of each file that the workers can read."""

    judge: Any = None
    ledger: Any = None

    def read(self, source: Source) -> Iterator[Records]:
        comparison, encoding = self.comparison, self.options.encoding
        is_ready = comparison.embed is None and encoding == Options().encoding
        if is_ready and source.is_plain_file and format_of(source, encoding) in ("jsonl", "parquet"):
            column = comparison.vector or comparison.text or []
            self.judge.file = distributed.Records(source.path, column, first_key=self.ledger.n_records)
        yield from super().read(source)
        self.judge.finish_file()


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
