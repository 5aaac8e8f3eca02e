"""The loop: go through the files' records in order, and say what becomes of each batch."""

import hashlib
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from sdrml.cli.cleaning.judge import Dropped, Judge
from sdrml.cli.cleaning.ledger import Ledger, SeenFile
from sdrml.cli.cleaning.records import RecordReader, Records
from sdrml.datasets.source import ReadError, Source

PIPE = "pipe"  # the name in the ledger of an input that has none


@dataclass
class History:
    """What the user says of the input's relation to the files of earlier runs."""

    replaces: Sequence[str]  # the titles of those whose records are to be forgotten first
    is_continued: bool  # whether an input adds to the files with its name, and is no new version of them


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


Outcomes = Generator[Outcome, None, None]


@dataclass
class Job:
    """The judge de-duplicates, and the ledger is all that must be kept besides its memory."""

    reader: RecordReader
    judge: Judge
    ledger: Ledger

    def remember(self, paths: Sequence[Path]) -> Outcomes:
        """Store all records, for others to be looked up among them."""
        for path in paths:
            with Source(path) as source:
                yield from self._judged(source, "remember")

    def look_up(self, paths: Sequence[Path]) -> Outcomes:
        """Drop the records that match a remembered one. They are not compared with each other."""
        for path in paths:
            with Source(path) as source:
                yield from self._judged(source, "look_up")

    def deduplicate(self, paths: Sequence[Path]) -> Outcomes:
        for path in paths:
            with Source(path) as source:
                yield from self._judged(source, "deduplicate")

    def carry_on(self, paths: Sequence[Path], history: History) -> Outcomes:
        """De-duplicate, and enter each file in the ledger. One that is there already gets its old verdicts."""
        replaced = [file for title in history.replaces for file in self.ledger.titled(title)]
        is_first_try = not all(file.is_replaced for file in replaced)
        self._forget(replaced)
        explained_names = {file.name for file in replaced}  # the user has said which of their files is corrected
        earlier_files = [f for f in self.ledger.files if not (history.is_continued or f.name in explained_names)]
        n_times = Counter[tuple[str, str]]()
        for path in paths:
            with _digested(path) as (source, name, digest):
                if is_first_try and not n_times[name, digest]:  # its old verdicts may rest on what is now forgotten
                    self._forget(self.ledger.seen(name, digest))
                same = self.ledger.seen(name, digest)[n_times[name, digest] :]
                n_times[name, digest] += 1
                if same:
                    yield from self._repeat(source, same[0])
                else:
                    namesakes = [file for file in earlier_files if file.name == name != PIPE and file.digest != digest]
                    yield from self._enter(source, name, digest, namesakes)

    def _forget(self, files: list[SeenFile]) -> None:
        for file in files:
            self.judge.memory.remove(self.ledger.keys_of(file))
            file.is_replaced = True

    def _enter(self, source: Source, name: str, digest: str, namesakes: list[SeenFile]) -> Outcomes:
        """A file may be a corrected version of its `namesakes`, so no record is dropped for matching one of theirs."""
        file, parts = SeenFile(name, digest, self.ledger.n_records, Dropped.joined([])), []
        self.ledger.files.append(file)
        first_keys = np.array([each.first_key for each in self.ledger.files])
        is_namesake = np.isin(first_keys, [each.first_key for each in namesakes])
        with closing(self._judged(source, "deduplicate")) as outcomes:
            for outcome in outcomes:
                matched_files = np.searchsorted(first_keys, outcome.dropped.matches, "right") - 1
                if len(doubtful := np.flatnonzero(is_namesake[matched_files])):
                    title = self.ledger.files[matched_files[doubtful[0]]].title
                    raise outcome.records.batch.error(
                        outcome.dropped_rows[doubtful[0]],
                        f"it repeats a record of an earlier file with this name. If this file corrects that one, give"
                        f" --replaces {title}; to keep only its new records, give --continued",
                    )
                parts.append(outcome.dropped)
                yield outcome
        file.dropped = Dropped.joined(parts)

    def _repeat(self, source: Source, file: SeenFile) -> Outcomes:
        first_key = file.first_key
        for records in self.reader.read(source):
            yield Outcome(records, first_key, file.dropped.between(first_key, first_key + len(records)))
            first_key += len(records)
        n_now, n_before = first_key - file.first_key, len(self.ledger.keys_of(file))
        if n_now != n_before:  # the old verdicts go by position, and so would fall on other records
            cause = f"the state knows it with {n_before:,} records, but it now reads as {n_now:,}"
            raise ReadError(source.path, f"{cause}; give --header and --quotes as before, or start a new state")

    def _judged(self, source: Source, call: Literal["deduplicate", "look_up", "remember"]) -> Outcomes:
        """Give a file's records their keys, and pass each batch to this call of the judge."""
        with self.judge.for_file(source, self.ledger.n_records) as judge:
            for records in self.reader.read(source):
                outcome = Outcome(records, self.ledger.n_records, Dropped.joined([]))
                self.ledger.n_records += len(records)
                if len(records.compared):
                    outcome.items = self.reader.comparison.items(records.contents)
                    dropped = getattr(judge, call)(outcome.first_key + records.compared, outcome.items)
                    outcome.dropped = outcome.dropped if dropped is None else dropped
                if call != "look_up":
                    self._note_ids(outcome)
                yield outcome

    def _note_ids(self, outcome: Outcome) -> None:
        if outcome.records.ids is not None:
            compared = outcome.records.compared
            rows = np.delete(compared, np.searchsorted(compared, outcome.dropped_rows))
            self.ledger.ids.update(zip((outcome.first_key + rows).tolist(), outcome.records.ids[rows], strict=True))


@contextmanager
def _digested(path: Path) -> Iterator[tuple[Source, str, str]]:
    """An open file, its name and its digest. A pipe can be read only once, so it is copied to a temporary file."""
    with ExitStack() as stack:
        place, name = path, path.name
        if str(path) == "-" or not path.is_file():
            place, name = Path(stack.enter_context(tempfile.TemporaryDirectory()), "input"), PIPE
            pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            with place.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        with place.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        source = stack.enter_context(Source(place))
        if place != path:  # errors name what the user gave, which cannot be opened again
            source.path, source.is_plain_file = path, False
        yield source, name, digest
