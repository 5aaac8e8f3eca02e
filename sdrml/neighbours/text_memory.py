"""Texts under keys, searched by the Jaccard similarity of their word n-grams."""

from typing import Any

from sdrml._core.catalogue import public
from sdrml._core.checks import check_fits
from sdrml._core.seeds import RandomState
from sdrml._core.text import MAX_NGRAM, CheckedTexts, as_texts, check_ngram
from sdrml.neighbours.index import Index
from sdrml.neighbours.keyed_memory import KeyedMemory
from sdrml.neighbours.text_index import TextIndex
from sdrml.storage.state import State

BATCH_BYTES = 1 << 22  # of text that is hashed, and stored without interruption, at a time
ITEM_BYTES = 600  # beyond the hashes, with a short key
HASH_BYTES_PER_BYTE = 1.3  # a word and its gap are some six bytes, and bring one hash of eight


@public("sdrml")
class TextMemory(KeyedMemory):
    """Holds texts under string or 64-bit keys, and finds those with the most similar wording. It needs no model.

    The similarity of two texts is the share of their word n-grams that both have (the Jaccard similarity). It is
    always computed exactly, and texts with no n-gram in common never match. Only the n-grams' hashes are held.

    Words are runs of letters, digits and underscores, after NFKC normalisation and case folding. In scripts that are
    written without spaces, each character is a word. A text of fewer than `ngram` words is one n-gram, and a text with
    no word matches only an equal one.

    Its items, `X`, are one string, a list of them, or a column of NumPy, pandas, Polars or Arrow.

    Parameters
    ----------
    capacity : int, optional
        The most keys to hold. Past it the oldest leaves. By default the memory grows, and forgets nothing.
    recall : float, default 0.99
        The least chance with which a match right at the threshold is found, on any data. Closer matches are found
        more often. With no threshold it holds for each of the k nearest. 1 is exact, and lower values buy speed.
    ngram : int, default 3
        The number of words in an n-gram. Fewer suit very short texts.
    random_state : int, Generator or None, default 0
        The seed of the MinHash functions, which choose the texts that are compared.
    n_threads : int, optional
        By default every core that the process may use.

    Examples
    --------
    >>> from sdrml import TextMemory
    >>> memory = TextMemory()
    >>> text = "The quick brown fox jumps over the dog"
    >>> result = memory.deduplicate(["a", "b", "c"], [text, "Something else", text.lower() + ", too"])
    >>> result.found.tolist(), result.keys.tolist(), round(float(result.similarities[0]), 3)
    ([False, False, True], ['a'], 0.857)
    """

    LOWEST_SIMILARITY = 0.0
    DUPLICATE_SIMILARITY = 0.8

    _ngram: int

    def __init__(
        self,
        capacity: int | None = None,
        recall: float = 0.99,
        ngram: int = 3,
        *,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        super().__init__(capacity, recall, random_state, n_threads)
        self._ngram = check_ngram(ngram)

    def __repr__(self) -> str:
        room = "" if self.capacity is None else f", capacity {self.capacity:,}"
        return f"<TextMemory of {len(self):,} texts{room}>"

    @property
    def ngram(self) -> int:
        """The number of words in an n-gram."""
        return self._ngram

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"ngram": self._ngram}

    def _restore(self, state: State) -> None:
        self._ngram = state.integer("ngram", 1, MAX_NGRAM)
        super()._restore(state)

    def _restore_index(self, state: State) -> Index:
        return TextIndex.from_state(state, self._ngram, self.n_threads)

    def _new_index(self, items: CheckedTexts) -> Index:
        return TextIndex.from_seed(self._ngram, self._seed)

    def _check_items(self, X: Any) -> tuple[CheckedTexts, int]:
        items = as_texts(X)
        return items, items.n_texts

    def _check_values(self, items: CheckedTexts) -> None:
        """Every string can be read."""

    def _check_room(self, index: Index, items: CheckedTexts, n_more: int) -> None:
        item_bytes = ITEM_BYTES + HASH_BYTES_PER_BYTE * items.mean_size
        check_fits("this TextMemory with the new texts", int(index.nbytes + n_more * item_bytes))

    def _batch_size(self, items: CheckedTexts) -> int:
        return int(BATCH_BYTES / max(items.mean_size, 128)) + 1
