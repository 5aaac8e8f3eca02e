from collections.abc import Callable

import numpy as np

from sdrml_ext.texts import Texts

MAX_FOLDED_BYTES: int

class Alphabet:
    def __init__(self, fold: Callable[[int], tuple[bytes, bool]], normalise: Callable[[bytes], bytes]) -> None: ...

def hash_ngrams(
    texts: Texts, start: int, stop: int, ngram: int, alphabet: Alphabet
) -> tuple[np.ndarray, np.ndarray]: ...
