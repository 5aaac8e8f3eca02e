"""The public functions that save and open files."""

import json
from typing import Any

from sdrml._core.buffers import aligned_copy, read_only_view
from sdrml._core.checks import check_fits
from sdrml._core.files import StrPath
from sdrml._core.shared import while_unchanged
from sdrml.storage import container, tree
from sdrml.storage.container import FORMAT_VERSION, Contents, reporting
from sdrml.storage.upgrades import old_files


def save(obj: Any, path: StrPath, notes: dict[str, Any] | None = None) -> None:
    """Write one file that `load` opens. If this fails, an older file at `path` stays whole.

    Parameters
    ----------
    obj : object
        One of sdrml's memories, encoders, models or optimizers, or a scikit-learn Pipeline of them.
    path : str or path
        Where to write.
    notes : dict, optional
        JSON of your own, which `sdrml.storage.describe` gives back.

    Examples
    --------
    >>> import sdrml
    >>> sdrml.save(sdrml.SDRMap(64, 4), "map.sdrml", notes={"purpose": "a first try"})
    """
    if not isinstance(notes, dict | None):
        raise TypeError(f"notes must be a dict, not a {type(notes).__name__}")
    notes_text = json.dumps(notes or {})

    def write() -> None:
        structure, tensors = tree.take_apart(obj)
        contents = Contents(FORMAT_VERSION, type(obj).__name__, notes_text, json.dumps(structure).encode(), tensors)
        _check_that_it_opens(contents)
        container.write(path, contents)

    while_unchanged(tree.shared_objects(obj), write)


def load(path: StrPath, mmap: bool = False) -> Any:
    """Open a file that `save` wrote, in this or any earlier release. No code is run from the file.

    Parameters
    ----------
    path : str or path
        The file.
    mmap : bool, default False
        If true, the object is read-only and its arrays stay in the file, shared between processes.
        Then only the header and the length are checked; `verify` checks the rest.

    Returns
    -------
    object
        What was saved.

    Examples
    --------
    >>> import sdrml
    >>> sdrml.SDRMap(64, 4).save("map.sdrml")
    >>> sdrml.load("map.sdrml")
    SDRMap(sdr_size=64, slot_size=4)
    """
    contents, checksum = container.read(path)
    if not mmap:
        check_fits(f"loading {path} without mmap=True", sum(array.nbytes for array in contents.tensors.values()))
        with reporting(path):
            copies = {name: aligned_copy(array, n_threads=None) for name, array in contents.tensors.items()}
        container.check_data(path, copies, checksum)
        contents = contents._replace(tensors=copies)
    with reporting(path):
        return _put_together(contents, read_only=mmap)


def verify(path: StrPath) -> None:
    """Read a whole file, and raise FileFormatError unless its checksums hold.

    Parameters
    ----------
    path : str or path
        A file that `save` wrote.

    Examples
    --------
    >>> import sdrml
    >>> sdrml.SDRMap(64, 4).save("map.sdrml")
    >>> sdrml.verify("map.sdrml")
    """
    contents, checksum = container.read(path)
    container.check_data(path, contents.tensors, checksum)


def describe(path: StrPath) -> dict[str, Any]:
    """Say what a file holds, without reading its arrays.

    Parameters
    ----------
    path : str or path
        A file that `save` wrote.

    Returns
    -------
    dict
        Its "kind", "format_version" and "notes".

    Examples
    --------
    >>> import sdrml
    >>> sdrml.save(sdrml.SDRMap(64, 4), "map.sdrml", notes={"owner": "search"})
    >>> sdrml.storage.describe("map.sdrml")
    {'kind': 'SDRMap', 'format_version': 3, 'notes': {'owner': 'search'}}
    """
    contents, _ = container.read(path)
    with reporting(path):
        return {"kind": contents.kind, "format_version": contents.version, "notes": dict(json.loads(contents.notes))}


def _put_together(contents: Contents, read_only: bool) -> Any:
    reader = tree if contents.version == FORMAT_VERSION else old_files
    return reader.put_together(json.loads(contents.structure), contents.tensors, read_only)


def _check_that_it_opens(contents: Contents) -> None:
    """Do as `load` will, on views of the arrays, so that a file that it would refuse never replaces a good one."""
    views = {name: read_only_view(array) for name, array in contents.tensors.items()}
    try:
        _put_together(contents._replace(tensors=views), read_only=True)
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot save this {contents.kind}, since it could not be loaded again: {error}") from error
