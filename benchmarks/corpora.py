"""Real text from Debian's packages, and embeddings of it. Both are fetched once, and cached under build/.

The embeddings are sums of the 256-d token vectors that the `wordllama` package ships.
"""

import gzip
import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from benchmarks.data import ROOT, unit

CACHE = ROOT / "build" / "corpora"
LISTS = CACHE / "lists"
MIN_ENTRY_WORDS = 6


def texts(name: str) -> list[str]:
    """The texts of one of CORPORA, in file order."""
    cached = CACHE / f"{name}.json"
    if not cached.exists():
        found = CORPORA[name]()
        cached.write_text(json.dumps(found))
    return list(json.loads(cached.read_text()))


def embeddings(name: str) -> np.ndarray:
    """A float32 unit vector for each of `texts(name)`."""
    cached = CACHE / f"{name}.npy"
    if not cached.exists():
        np.save(cached, _embed(texts(name)))
    return np.load(cached)


def all_embeddings() -> np.ndarray:
    return np.concatenate([embeddings(name) for name in CORPORA])


def _apt(*arguments: str) -> None:
    (LISTS / "partial").mkdir(parents=True, exist_ok=True)
    options = ["-qq", "-o", "Acquire::Languages=en", "-o", f"Dir::State::lists={LISTS}"]
    subprocess.run(["apt-get", *options, *arguments], check=True, cwd=CACHE)


def _translations() -> list[Path]:
    if not any(LISTS.glob("*Translation-en*")):
        _apt("update")
    return list(LISTS.glob("*Translation-en*"))


def _unpacked(package: str) -> Path:
    folder = CACHE / package
    if not folder.exists():
        _translations()  # the same update fetches the list of packages
        _apt("download", package)
        subprocess.run(["dpkg-deb", "--extract", next(CACHE.glob(f"{package}_*.deb")), folder], check=True)
    return folder


def _descriptions() -> list[str]:
    largest = max(_translations(), key=lambda path: path.stat().st_size)
    listing = subprocess.check_output(["/usr/lib/apt/apt-helper", "cat-file", largest], text=True)
    return [" ".join(text.split()) for text in re.findall(r"^Description-en: (.*(?:\n .*)*)", listing, re.MULTILINE)]


def _glosses() -> list[str]:
    files = sorted(_unpacked("wordnet-base").rglob("data.*"))
    return [line.split("|", 1)[1].strip() for file in files for line in file.read_text().splitlines() if "|" in line]


def _dictionary() -> list[str]:
    packed = next(_unpacked("dict-gcide").rglob("gcide.dict.dz")).read_bytes()
    paragraphs = (part.split() for part in re.split(r"\n\s*\n", gzip.decompress(packed).decode("latin-1")))
    return [" ".join(words) for words in paragraphs if len(words) >= MIN_ENTRY_WORDS]


def _embed(some_texts: list[str]) -> np.ndarray:
    from safetensors.numpy import load
    from tokenizers import Tokenizer

    if not any(CACHE.glob("wordllama*.whl")):  # only its two data files are needed, so it is not installed
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", CACHE, "wordllama"], check=True
        )
    with zipfile.ZipFile(next(CACHE.glob("wordllama*.whl"))) as wheel:
        tokenizer = Tokenizer.from_str(wheel.read("wordllama/tokenizers/l2_supercat_tokenizer_config.json").decode())
        (table,) = load(wheel.read("wordllama/weights/l2_supercat_256.safetensors")).values()
    tokens = [np.array(each.ids) for each in tokenizer.encode_batch_fast(some_texts, add_special_tokens=False)]
    ends = np.cumsum([0, *map(len, tokens)])
    counts = csr_array((np.ones(ends[-1], np.float32), np.concatenate(tokens), ends), (len(tokens), len(table)))
    return unit(counts @ table.astype(np.float32))


CORPORA: dict[str, Callable[[], list[str]]] = {
    "descriptions": _descriptions,
    "glosses": _glosses,
    "dictionary": _dictionary,
}
