"""Put a job together from the command's options, and send its outcomes to the outputs."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sdrml._core.terminal import progress
from sdrml.cli.cleaning.job import History, Job, Outcome
from sdrml.cli.cleaning.records import RecordReader
from sdrml.cli.cleaning.state_file import OpenState
from sdrml.cli.cleaning.survey import Survey
from sdrml.cli.cleaning.writers import record_writer
from sdrml.cli.output import binary_destination, counted, is_stdout, show, tell, write_rows
from sdrml.datasets.options import Options


@dataclass
class Outputs:
    """`verdicts` is the table with a row for each record. It goes to stdout if nothing else is asked for."""

    kept: Path | None
    removed: Path | None
    report: Path | None
    verdicts: Path | None
    as_json: bool

    def __post_init__(self) -> None:
        self.verdicts = self.verdicts or (None if self.kept or self.removed or self.report else Path("-"))
        paths = (self.kept, self.removed, self.report, self.verdicts)
        self.n_on_stdout = sum(is_stdout(path) for path in paths if path)
        if self.n_on_stdout > 1:
            raise ValueError("only one output can go to standard output")


def clean(
    paths: Sequence[Path],
    against: Sequence[Path],
    opening: AbstractContextManager[OpenState],
    history: History,
    options: Options,
    outputs: Outputs,
) -> None:
    """The state is saved last. So wherever a run is cut short, the state is as it was, or the outputs are whole."""
    with opening as state:
        reader = RecordReader(state.comparison, options, whole=bool(outputs.kept or outputs.removed))
        job, n_files = Job(reader, state.judge, state.ledger), len(state.ledger.files)
        summary = run_job(job, paths, against, history if state.save else None, outputs)
        if state.save and len(state.ledger.files) > n_files:
            state.save()
    show_summary(summary, outputs)


def run_job(
    job: Job, paths: Sequence[Path], against: Sequence[Path], history: History | None, outputs: Outputs
) -> dict[str, Any]:
    """Go through the files, write the outputs, and return the summary. There is a `history` if a state is kept."""
    survey = Survey(job.reader.comparison, bool(against)) if outputs.report else None
    with closing(job.remember(against)) as remembered:
        for outcome in with_progress("Reading", remembered):
            if survey:
                survey.note_texts(outcome)
    outcomes = job.look_up(paths) if against else job.carry_on(paths, history) if history else job.deduplicate(paths)
    names_are_numbers = not history and not (against and job.reader.options.id_column is not None)
    with closing(outcomes):  # which stops a cluster's work if an output fails
        return write_outcomes(job, with_progress("Comparing", outcomes), outputs, names_are_numbers, survey)


def with_progress(description: str, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    with progress(description, None, True) as advance:
        for outcome in outcomes:
            yield outcome
            advance(len(outcome.records))


def write_outcomes(
    job: Job, outcomes: Iterator[Outcome], outputs: Outputs, names_are_numbers: bool, survey: Survey | None
) -> dict[str, Any]:
    """Write every output, and return the summary. No file is replaced before all records have been judged."""
    counts = Counter(records=0, kept=0, removed=0, empty=0)
    with ExitStack() as files:
        kept, removed = (
            files.enter_context(record_writer(path, names_are_numbers)) if path else None
            for path in (outputs.kept, outputs.removed)
        )

        def write(outcome: Outcome) -> Iterator[tuple[Any, ...]]:
            """Returns the rows of the verdicts, which are made only if they are asked for."""
            records, dropped = outcome.records, outcome.dropped
            added = job.ledger.names(dropped.matches), dropped.similarities.astype(float).round(6).tolist()
            if kept:
                kept.write(records, outcome.kept_rows)
            if removed:
                removed.write(records, outcome.dropped_rows, added)
            if survey:
                survey.note(outcome)
            first_row, n_removed = counts["records"], len(dropped.keys)
            counts.update(records=len(records), kept=len(records) - n_removed, removed=n_removed)
            counts.update(empty=len(records) - len(records.compared))
            return _verdicts(outcome, first_row, *added)

        batches = (write(outcome) for outcome in outcomes)  # `map` would take a stray StopIteration for the end
        if outputs.verdicts:
            header = [str(job.reader.options.id_column or "row"), "duplicate_of", "similarity"]
            write_rows(lambda: header, chain.from_iterable(batches), outputs.verdicts, outputs.as_json)
        else:
            deque(batches, maxlen=0)
        if not counts["records"]:
            raise ValueError("the input has no rows of data")
        summary: dict[str, Any] = dict(counts) | {"min_similarity": job.judge.min_similarity}
        summary["audited_recall"] = job.judge.audit()
        if survey and outputs.report:
            from sdrml.cli.cleaning.report import page

            findings = survey.findings(job.judge.memory, job.ledger)
            files.enter_context(binary_destination(outputs.report)).write(page(findings, summary).encode())
    return summary


def show_summary(summary: dict[str, Any], outputs: Outputs) -> None:
    if not outputs.n_on_stdout:
        show(summary, outputs.as_json)
        return
    tell(
        f"{counted(summary['records'], 'record')}: kept {summary['kept']:,} ({summary['empty']:,} empty) and removed"
        f" {summary['removed']:,}; the audited recall is {summary['audited_recall']:.2%}"
    )


def _verdicts(outcome: Outcome, first_row: int, names: list[Any], similarities: list[float]) -> Iterator[Any]:
    records = outcome.records
    own_names = first_row + np.arange(len(records)) if records.ids is None else records.ids
    matches = dict(zip(outcome.dropped_rows.tolist(), zip(names, similarities, strict=True), strict=True))
    for row, name in enumerate(own_names.tolist()):
        yield name, *matches.get(row, (None, None))
