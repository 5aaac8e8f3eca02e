"""What a word is, and the hashes of the word n-grams of users' texts."""

import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sdrml._core.checks import RowError, check_int, format_bytes
from sdrml_ext.ngrams import MAX_FOLDED_BYTES, Alphabet, hash_ngrams
from sdrml_ext.texts import Texts

MAX_NGRAM = 64  # words
MAX_TEXT_BYTES = 1 << 29
BYTE_COST = 1.5  # nanoseconds to split and hash a byte of text
TEXT_COST = 100
GAP = "\0"

# The scripts that are written without spaces, in which each character counts as a word.
UNSPACED = (
    range(0x0E00, 0x0F00),  # Thai and Lao
    range(0x1000, 0x10A0),  # Myanmar
    range(0x1780, 0x1800),  # Khmer
    range(0x1950, 0x19E0),  # Tai Le and New Tai Lue
    range(0x1A20, 0x1AB0),  # Tai Tham
    range(0x1B00, 0x1B80),  # Balinese
    range(0x3000, 0x3130),  # kana and Bopomofo
    range(0x31A0, 0xA4D0),  # Han and Yi
    range(0xA980, 0xAA00),  # Javanese
    range(0xF900, 0xFB00),  # more Han
    range(0x1AFF0, 0x1B170),  # more kana
    range(0x20000, 0x40000),  # more Han
)
VARIATION_SELECTORS = (range(0xFE00, 0xFE10), range(0xE0100, 0xE01F0))  # marks that only choose a glyph, as of an emoji
JOINING_JAMO = range(0x1160, 0x1200)  # the Korean letters that merge with the one before them


class CheckedTexts(NamedTuple):
    """Users' texts as the kernels read them, how many there are, and their mean size in bytes."""

    texts: Texts
    n_texts: int
    mean_size: float

    def cost(self, start: int, stop: int) -> float:
        """The mean time that hashing one of these texts takes."""
        return TEXT_COST + BYTE_COST * self.texts.n_bytes(start, stop) / max(stop - start, 1)

    def ngram_hashes(self, start: int, stop: int, ngram: int) -> tuple[np.ndarray, np.ndarray]:
        """The uint64 hashes of some texts' n-grams, end to end and with repeats, and how many each text has."""
        return hash_ngrams(self.texts, start, stop, ngram, _ALPHABET)


def check_ngram(ngram: int) -> int:
    return check_int("ngram", ngram, 1, MAX_NGRAM)


def as_texts(X: Any) -> CheckedTexts:
    """Check one string or many: a list or other iterable, or a column of NumPy, pandas, Polars or Arrow."""
    if isinstance(X, str):
        X = [X]
    if isinstance(X, bytes | dict | set | frozenset) or not hasattr(X, "__iter__"):
        raise TypeError(f"X must be a string or a list of strings, not {type(X).__name__}")
    if len(getattr(X, "shape", ())) > 1:
        raise ValueError(f"X has shape {X.shape}, but it must be one column of strings, such as frame['text']")
    column = _arrow_strings(X)
    texts = _from_strings(tuple(X)) if column is None else _from_arrow(column)
    if (row := texts.first_longer_than(MAX_TEXT_BYTES)) >= 0:
        fault = f"has {texts.n_bytes(row, row + 1):,} bytes; the limit for one text is {format_bytes(MAX_TEXT_BYTES)}"
        raise RowError("X", row, fault)
    return CheckedTexts(texts, len(texts), texts.n_bytes(0, len(texts)) / max(len(texts), 1))


def words_of(text: str) -> list[str]:
    """The words of a text, as the kernel finds them."""
    return [word for word in "".join(map(_spaced, _normalised(text))).split(GAP) if word]


def _from_strings(strings: tuple[Any, ...]) -> Texts:
    texts = Texts(len(strings))
    texts.add_strings(strings)
    if len(texts) < len(strings):
        raise RowError("X", len(texts), f"is {strings[len(texts)]!r:.40}, but a text must be a string")
    return texts


def _arrow_strings(X: Any) -> Any:
    """X as an Arrow column of strings or large strings, if it holds its texts in Arrow's way."""
    library = type(X).__module__.partition(".")[0]
    if library not in ("pyarrow", "polars") and getattr(getattr(X, "dtype", None), "storage", None) != "pyarrow":
        return None
    import pyarrow as pa

    if library not in ("pyarrow", "polars"):
        X = pa.array(X)  # `chunked_array` would take each text of a pandas 2 column for a chunk of characters
    column = pa.chunked_array([X] if isinstance(X, pa.Array) else X)
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        raise TypeError(f"X holds values of type {kind}, but a text must be a string")
    return column if column.type == pa.string() else column.cast(pa.large_string())


def _from_arrow(column: Any) -> Texts:
    if column.null_count:
        raise RowError("X", column.is_null().index(True).as_py(), "is missing, but a text must be a string")
    texts = Texts(len(column))
    for data, offsets in text_buffers(column):
        texts.add_buffer(data, offsets.astype(np.int64))
    return texts


def text_buffers(column: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each chunk of an Arrow column of strings or large strings, its bytes and its offsets, with no copy."""
    offset_type = np.dtype(np.int32 if column.type == "string" else np.int64)
    for chunk in filter(len, getattr(column, "chunks", [column])):
        _, offsets, data = chunk.buffers()
        starts = np.frombuffer(offsets, offset_type, len(chunk) + 1, offset_type.itemsize * chunk.offset)
        yield np.frombuffer(data or b"", np.uint8), starts


def _normalised(text: str) -> str:
    """Folding the case can undo a normal form, as it does for the Greek ΐ."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _is_mark(character: str) -> bool:
    """An accent, or a vowel sign of a script such as Devanagari. It belongs to its word."""
    is_selector = any(ord(character) in selectors for selectors in VARIATION_SELECTORS)
    return unicodedata.category(character) in ("Mn", "Mc") and not is_selector


def _spaced(character: str) -> str:
    """A normalised character, with a GAP wherever it ends a word."""
    if not (character.isalnum() or character == "_" or _is_mark(character)):
        return GAP
    return GAP + character + GAP if any(ord(character) in script for script in UNSPACED) else character


def _fold(code_point: int) -> tuple[bytes, bool]:
    """What a character becomes, and whether that holds whatever characters are next to it."""
    character = chr(code_point)
    folded = "".join(map(_spaced, _normalised(character))).encode()
    if len(folded) > MAX_FOLDED_BYTES:  # no normalised text has such a character
        return GAP.encode(), False
    first = unicodedata.normalize("NFKD", character)[0]
    return folded, not (_is_mark(first) or ord(first) in JOINING_JAMO)


def _normalise_bytes(text: bytes) -> bytes:
    return _normalised(text.decode(errors="replace")).encode()


_ALPHABET = Alphabet(_fold, _normalise_bytes)
