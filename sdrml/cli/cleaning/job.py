"""The loop: go through the files' records in order, and say what becomes of each batch."""

import hashlib
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sdrml.cli.cleaning.judge import Dropped, Judge
from sdrml.cli.cleaning.ledger import Ledger, SeenFile
from sdrml.cli.cleaning.records import RecordReader, Records
from sdrml.datasets.source import ReadError, Source


@dataclass
class Outcome:
    """A batch of records, whose keys count up from `first_key`."""

    records: Records
    first_key: int
    dropped: Dropped
    items: object = None  # what the memory was given for the records, if it was asked

    @property
    def dropped_rows(self) -> np.ndarray:
        return self.dropped.keys - self.first_key

    @property
    def kept_rows(self) -> np.ndarray:
        return np.delete(np.arange(len(self.records)), self.dropped_rows)


@dataclass
class Job:
    """The judge de-duplicates, and the ledger is all that must be kept besides its memory."""

    reader: RecordReader
    judge: Judge
    ledger: Ledger

    def remember(self, paths: Sequence[Path]) -> Iterator[Outcome]:
        """Store all records, for others to be looked up among them."""
        for records in self.reader.read_all(paths):
            outcome = self._start(records)
            if len(records.compared):
                self.judge.remember(outcome.first_key + records.compared, outcome.items)
            self._note_ids(outcome)
            yield outcome

    def look_up(self, paths: Sequence[Path]) -> Iterator[Outcome]:
        """Drop the records that match a remembered one. They are not compared with each other."""
        for records in self.reader.read_all(paths):
            outcome = self._start(records)
            if len(records.compared):
                outcome.dropped = self.judge.look_up(outcome.first_key + records.compared, outcome.items)
            yield outcome

    def deduplicate(self, paths: Sequence[Path]) -> Iterator[Outcome]:
        return map(self._deduplicate, self.reader.read_all(paths))

    def carry_on(self, paths: Sequence[Path]) -> Iterator[Outcome]:
        """De-duplicate, and enter each file in the ledger. One that is there already gets its old verdicts."""
        n_times = Counter[tuple[str, str]]()
        for path in paths:
            with _digested(path) as (source, name, digest):
                earlier = self.ledger.seen(name, digest)[n_times[name, digest] :]
                n_times[name, digest] += 1
                yield from self._repeat(source, earlier[0]) if earlier else self._enter(source, name, digest)

    def _enter(self, source: Source, name: str, digest: str) -> Iterator[Outcome]:
        file, parts = SeenFile(name, digest, self.ledger.n_records, Dropped.joined([])), []
        self.ledger.files.append(file)
        for outcome in map(self._deduplicate, self.reader.read(source)):
            parts.append(outcome.dropped)
            yield outcome
        file.dropped = Dropped.joined(parts)

    def _repeat(self, source: Source, file: SeenFile) -> Iterator[Outcome]:
        first_key = file.first_key
        for records in self.reader.read(source):
            yield Outcome(records, first_key, file.dropped.between(first_key, first_key + len(records)))
            first_key += len(records)
        n_now, n_before = first_key - file.first_key, self.ledger.n_records_of(file)
        if n_now != n_before:  # the old verdicts go by position, and so would fall on other records
            cause = f"the state knows it with {n_before:,} records, but it now reads as {n_now:,}"
            raise ReadError(source.path, f"{cause}; give --header and --quotes as before, or start a new state")

    def _deduplicate(self, records: Records) -> Outcome:
        outcome = self._start(records)
        if len(records.compared):
            outcome.dropped = self.judge.deduplicate(outcome.first_key + records.compared, outcome.items)
        self._note_ids(outcome)
        return outcome

    def _start(self, records: Records) -> Outcome:
        """Give the records their keys. None is dropped yet."""
        first_key = self.ledger.n_records
        self.ledger.n_records += len(records)
        items = self.reader.comparison.items(records.contents) if len(records.compared) else None
        return Outcome(records, first_key, Dropped.joined([]), items)

    def _note_ids(self, outcome: Outcome) -> None:
        if outcome.records.ids is not None:
            rows = outcome.kept_rows
            self.ledger.ids.update(zip((outcome.first_key + rows).tolist(), outcome.records.ids[rows], strict=True))


@contextmanager
def _digested(path: Path) -> Iterator[tuple[Source, str, str]]:
    """An open file, its name and its digest. A pipe can be read only once, so it is copied to a temporary file."""
    with ExitStack() as stack:
        place, name = path, path.name
        if str(path) == "-" or not path.is_file():
            place, name = Path(stack.enter_context(tempfile.TemporaryDirectory()), "input"), "pipe"
            pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            with place.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        with place.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        source = stack.enter_context(Source(place))
        if place != path:  # errors name what the user gave, which cannot be opened again
            source.path, source.is_plain_file = path, False
        yield source, name, digest
