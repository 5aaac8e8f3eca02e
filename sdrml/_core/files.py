"""Replace a file all at once, or not at all."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

ANYONE_MAY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check_destination(path: StrPath) -> Path:
    """The real place of a file that is to be written, if it can be."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"cannot write {path}: it is a folder or a device, not a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    # A rename ignores the old file's permissions, and `access` lets the superuser write anything, so both are checked.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & ANYONE_MAY_WRITE):
        raise PermissionError(f"cannot write {path}: it is read-only")
    return target


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to. It takes the place of `path` only if the block succeeds.

    The new file keeps the old one's permissions, and its owner and group as far as this user may give them.
    """
    target = check_destination(path)
    with tempfile.TemporaryDirectory(prefix=".sdrml-", dir=target.parent, ignore_cleanup_errors=True) as folder:
        draft = Path(folder, target.name)
        draft.touch()
        model = (target if target.exists() else draft).stat()
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        _take_ownership_from(model, draft)
        draft.chmod(model.st_mode)
        draft.replace(target)
    _sync_folder(target.parent)


def _take_ownership_from(model: os.stat_result, file: Path) -> None:
    """Only the superuser may give a file away, but any member of a group may give it that group."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, model.st_gid), (model.st_uid, -1)):  # -1 leaves one as it is
            with suppress(OSError):
                os.chown(file, owner, group)


def _sync_folder(folder: Path) -> None:
    """Make a new name survive a power cut. The file is in place even where folders cannot be synced, as on Windows."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
