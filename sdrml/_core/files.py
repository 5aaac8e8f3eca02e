"""Replace a file all at once, or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]


def check_destination(path: StrPath) -> Path:
    """The real place of a file that is to be written, if it can be."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"cannot write {path}: it is a folder or a device, not a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    return target


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to. It takes the place of `path` only if the block succeeds."""
    target = check_destination(path)
    with tempfile.TemporaryDirectory(prefix=".sdrml-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    if os.name == "posix":  # make the new name survive a power cut too
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
