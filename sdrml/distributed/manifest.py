"""A folder of shards: one saved memory for each, and a manifest that lists them."""

import json
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sdrml._core.files import StrPath, replacing
from sdrml.storage.container import FORMAT_VERSION, FileFormatError, check_version, reporting

MANIFEST = "manifest.json"
FORMAT = "sdrml-shards"
SHARD_FILE = re.compile(r"shard-[0-9]+-[0-9a-f]{32}\.sdrml")


@dataclass
class Manifest:
    """What a folder holds."""

    kind: str  # the class of each shard
    settings: dict[str, Any]
    files: list[Path]
    notes: dict[str, Any]

    @classmethod
    def read(cls, folder: StrPath) -> Self:
        file = Path(folder).absolute() / MANIFEST
        with reporting(file):
            entries = dict(json.loads(file.read_bytes()))
            if entries.pop("format", None) != FORMAT:
                raise FileFormatError(f"{file} is not the manifest of a sharded memory")
            check_version(file, entries.pop("format_version"))
            names = entries.pop("shards")
            if not names or not all(map(SHARD_FILE.fullmatch, names)):
                raise FileFormatError(f"{file} is damaged: it does not list shard files")
            kind, notes = entries.pop("kind", "SDRMap"), dict(entries.pop("notes", {}))  # formats 1 and 2 have neither
            return cls(kind, entries, [file.parent / name for name in names], notes)

    @classmethod
    def for_new_files(
        cls, folder: Path, kind: str, settings: dict[str, Any], n_shards: int, notes: dict[str, Any]
    ) -> Self:
        """Files get new names, so until the manifest is replaced the last save stays whole."""
        stamp = uuid.uuid4().hex
        return cls(kind, settings, [folder / f"shard-{shard}-{stamp}.sdrml" for shard in range(n_shards)], notes)

    def write(self, write_shards: Callable[[], Any]) -> None:
        """Have the shards' files written, then write the manifest, and then delete the files of earlier saves."""
        folder, names = self.files[0].parent, [file.name for file in self.files]
        heading = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": self.kind}
        text = json.dumps(heading | self.settings | {"shards": names, "notes": self.notes})
        folder.mkdir(exist_ok=True)
        if (folder / MANIFEST).exists():
            self.read(folder)  # never replace another program's file
        write_shards()
        if not all(file.exists() for file in self.files):
            raise OSError(f"the workers saved to their own {folder}; it must be a folder that all share")
        with replacing(folder / MANIFEST) as draft:
            draft.write_text(text)
        for file in folder.iterdir():
            if SHARD_FILE.fullmatch(file.name) and file.name not in names:
                file.unlink()
