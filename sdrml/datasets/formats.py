"""Tell a source's format from its first bytes."""

import os
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from sdrml.datasets.bitmaps import is_bitmaps
from sdrml.datasets.fvecs import is_fvecs
from sdrml.datasets.idx import is_idx
from sdrml.datasets.letor import is_letor
from sdrml.datasets.options import Options
from sdrml.datasets.source import ReadError, Source

if TYPE_CHECKING:
    from sdrml.datasets.table import Table

TABLES = ("csv", "jsonl", "parquet")
READABLE = (
    "sdrml reads CSV, Parquet, JSON Lines, .npy, .npz, .fvecs, IDX, word vectors, libsvm, LETOR and 32x32 bitmaps,"
    " plain or packed with gzip or zstd"
)
UNREADABLE = {
    b"PK\x03\x04": "a workbook or another zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x89HDF": "HDF5",
    b"ARROW1": "Feather",
    b"SQLite format": "an SQLite database",
    b"%PDF": "a PDF document",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91AY": "packed with bzip2",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
}


def format_of(source: Source, encoding: str) -> str:
    """One of csv, jsonl, parquet, npy, npz, fvecs, idx, letor and bitmaps. Word vectors are a kind of csv."""
    head, name = source.head, os.fspath(source.path).lower()
    if name.endswith(".npz") or _first_zip_member(head).endswith(b".npy"):
        return "npz"
    if name.endswith(".npy") or head.startswith(b"\x93NUMPY"):
        return "npy"
    if head.startswith(b"PAR1") and b"\0" in head:
        return "parquet"
    if is_idx(head) and ".fvecs" not in name:
        return "idx"
    if is_fvecs(head, name):
        return "fvecs"
    for magic, what in UNREADABLE.items():
        if head.startswith(magic):
            raise ReadError(source.path, f"it is {what}; {READABLE}")
    text = head.decode(encoding, "ignore").lstrip("\ufeff \t\r\n")
    if "\0" in text:
        raise ReadError(source.path, f"it is not {encoding} text; if it is text, give its encoding. {READABLE}")
    if re.match(r"(%.*\s+)*+@relation\s", text, re.IGNORECASE):
        raise ReadError(source.path, f"it is ARFF; {READABLE}")
    if re.match(r'((#|//|```).*\s+)?(\{\s*["}]|\[\s*[\[{])', text):  # the reader names a remark above
        return "jsonl"
    if is_letor(text):
        return "letor"
    return "bitmaps" if is_bitmaps(text) else "csv"


def table_of(source: Source, found: str, options: Options, names: Collection[str]) -> "Table":
    """Open a source whose format is one of TABLES. Arrow is imported only now, since arrays do without it."""
    if found == "parquet":
        from sdrml.datasets.parquet_table import ParquetTable

        return ParquetTable(source, options.n_threads)
    if found == "jsonl":
        from sdrml.datasets.json_table import JsonTable

        return JsonTable(source, options.encoding, options.n_threads)
    from sdrml.datasets.csv_table import CsvTable

    return CsvTable(source, options, names)


def _first_zip_member(head: bytes) -> bytes:
    """The name of the first file in a zip archive. Its length stands at byte 26, and the name at byte 30."""
    if not head.startswith(b"PK\x03\x04"):
        return b""
    return head[30 : 30 + int.from_bytes(head[26:28], "little")]
