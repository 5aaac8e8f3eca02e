"""Which record each key stands for, and what became of the files that earlier runs have seen.

Records are numbered in the order in which they come, through all files and all runs, and that number is their key. So
keys never collide, whatever ids the records have, and a lower key means an earlier record.
"""

import bisect
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from sdrml.cli.cleaning.judge import Dropped
from sdrml.datasets.cells import listed
from sdrml.neighbours.keys import Key
from sdrml.storage.state import State

SHOWN_DIGITS = 8  # of a digest


@dataclass
class SeenFile:
    name: str
    digest: str  # of its bytes
    first_key: int
    dropped: Dropped
    is_replaced: bool = False  # then its records are forgotten, and it stays only to name them

    @property
    def title(self) -> str:
        """What users know it by. The name alone may be that of other files too."""
        return f"{self.name}@{self.digest[:SHOWN_DIGITS]}"


@dataclass
class Ledger:
    """`files` is filled only if there is a state to keep."""

    n_records: int = 0
    ids: dict[int, Key] = field(default_factory=dict)  # of the records that later ones may match
    files: list[SeenFile] = field(default_factory=list)

    def names(self, keys: np.ndarray) -> list[Key]:
        """What users know these records by: the id, or else the row, with its file if there have been other runs."""
        return [self.ids[key] if key in self.ids else self._place(key) for key in keys.tolist()]

    def seen(self, name: str, digest: str) -> list[SeenFile]:
        """The times that this file has been gone through, and not replaced: once, unless a run was given it twice."""
        return [file for file in self.files if (file.name, file.digest) == (name, digest) and not file.is_replaced]

    def titled(self, title: str) -> list[SeenFile]:
        """The times that the file with this title has been gone through."""
        if not (files := [file for file in self.files if file.title == title]):
            known = [file.title for file in self.files if file.name == title] or [file.title for file in self.files]
            raise ValueError(f"the state knows no file {title}, but only: {listed(known[::-1]) or 'none'}")
        return files

    def keys_of(self, file: SeenFile) -> range:
        later_keys = (other.first_key for other in self.files if other.first_key > file.first_key)
        return range(file.first_key, next(later_keys, self.n_records))

    def state(self) -> dict[str, Any]:
        return {
            "n_records": self.n_records,
            "id_keys": np.fromiter(self.ids, np.int64, len(self.ids)),
            "ids": list(self.ids.values()),
            "files": [
                {"name": file.name, "digest": file.digest, "first_key": file.first_key}
                | {"replaced": file.is_replaced or None}
                | file.dropped._asdict()
                for file in self.files
            ],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        ids = state.items("ids", int | str)
        keys = state.tensor("id_keys", np.int64, (len(ids),)).tolist()
        files = list(map(_seen_file, state.parts("files")))
        return cls(state.integer("n_records"), dict(zip(keys, ids, strict=True)), files)

    def _place(self, key: int) -> Key:
        if not self.files:
            return key
        file = self.files[bisect.bisect_right(self.files, key, key=lambda file: file.first_key) - 1]
        return f"{file.title}:{key - file.first_key}"


def _seen_file(state: State) -> SeenFile:
    keys = state.tensor("keys", np.int64, (None,))
    matches = state.tensor("matches", np.int64, keys.shape)
    dropped = Dropped(keys, matches, state.tensor("similarities", np.float32, keys.shape))
    name, digest = state.value("name", str), state.value("digest", str)
    return SeenFile(name, digest, state.integer("first_key"), dropped, state.has("replaced"))
