"""Keep a memory and its ledger from run to run, in one file that one run at a time may use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sdrml._core.files import check_destination
from sdrml.cli.cleaning.comparison import Comparison
from sdrml.cli.cleaning.judge import Judge
from sdrml.cli.cleaning.ledger import Ledger
from sdrml.cli.output import tell
from sdrml.neighbours.keyed_memory import KeyedMemory
from sdrml.storage import describe, load, save
from sdrml.storage.state import State

LEDGER = "dedup_ledger"  # the attribute of the memory in which it is saved


class OpenState(NamedTuple):
    """What a run starts from. `save` writes it back as it then is."""

    comparison: Comparison
    judge: Judge
    ledger: Ledger
    save: Callable[[], None] | None


@contextmanager
def open_state(path: Path | None, asked: Comparison, n_threads: int | None) -> Iterator[OpenState]:
    """The state on this machine. With no `path` it is new, and is not saved."""
    with locked(path) if path else nullcontext():
        comparison, memory, ledger = load_state(path, asked, n_threads)
        saving = (lambda: save_state(path, comparison, memory, ledger)) if path else None
        yield OpenState(comparison, Judge(memory, comparison.min_similarity), ledger, saving)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other run on this state to end. The system frees the lock of a run that is killed."""
    from filelock import FileLock, Timeout

    if str(path) == "-":
        raise ValueError("--state must be a file")
    lock = FileLock(f"{check_destination(path)}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        tell(f"waiting for another run on {path} to end")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def load_state(path: Path | None, asked: Comparison, n_threads: int | None) -> tuple[Comparison, KeyedMemory, Ledger]:
    """What earlier runs have left, or else a fresh start."""
    if path is None or not path.exists():
        comparison = replace(asked.completed(), whole_texts=True if asked.embed else None)
        return comparison, comparison.new_memory(n_threads), Ledger()
    saved, memory = Comparison.from_notes(describe(path)["notes"]), load(path)
    if saved is None or not hasattr(memory, LEDGER):
        raise ValueError(f"{path} was not made by `sdrml dedup --state`, and will not be changed; choose another name")
    asked.check_agrees(saved, path)
    memory.n_threads = n_threads
    return saved, memory, ledger_of(memory)


def ledger_of(memory: Any) -> Ledger:
    return Ledger.from_state(State(getattr(memory, LEDGER), LEDGER))


def save_state(path: Path, comparison: Comparison, memory: KeyedMemory, ledger: Ledger) -> None:
    """The file is replaced all at once."""
    setattr(memory, LEDGER, ledger.state())
    save(memory, path, comparison.as_notes())
