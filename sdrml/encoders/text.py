"""The encoder of texts."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils import Tags

from sdrml._core.catalogue import public
from sdrml._core.checks import check_int
from sdrml._core.estimator import fits
from sdrml._core.shared import reads
from sdrml._core.text import CheckedTexts, as_texts, check_ngram
from sdrml._core.threads import check_threads, map_chunks
from sdrml.encoders.base import Encoder
from sdrml.storage.state import State
from sdrml_ext.ngram_sets import write_codes

MAX_SDR_SIZE = 1 << 24
BIT_COST = 10  # nanoseconds to draw a bit and to sort it into its code


@public("sdrml")
class TextEncoder(Encoder):
    """Turn texts into codes that share bits as far as the texts share words. There is nothing to learn.

    Words are those of `TextMemory`. Each distinct n-gram of a text draws its bits by a hash, so a text has the same
    code in every process. A long text is represented by the `sdr_len` n-grams with the smallest hashes, which similar
    texts have in common. In a short one each n-gram draws several bits.

    Parameters
    ----------
    sdr_size : int, default 2048
        The number of bits in a code. A classifier does better with more, such as 65536.
    sdr_len : int, default 32
        The number of ON bits, at most half of `sdr_size`. For a classifier, take about as many as a text has words.
    ngram : int, default 1
        The number of words in an n-gram. Single words tell a text's subject, and 3 tells its wording.
    n_threads : int, optional
        By default, every core that the process may use.

    Examples
    --------
    >>> from sdrml import SDRMap, TextEncoder
    >>> encoder, memory = TextEncoder(), SDRMap(2048, 4)
    >>> _ = memory.store([7, 8], encoder.encode(["the parcel arrived broken", "how do I reset my password"]))
    >>> memory.query(encoder.encode("Reset my password!")).ids.tolist()
    [8]
    """

    def __init__(
        self, sdr_size: int = 2048, sdr_len: int = 32, ngram: int = 1, *, n_threads: int | None = None
    ) -> None:
        self.sdr_size = sdr_size
        self.sdr_len = sdr_len
        self.ngram = ngram
        self.n_threads = n_threads

    @property
    def _n_features_out(self) -> int:
        return self.sdr_size

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array, tags.input_tags.sparse = True, False, False
        tags.requires_fit = False
        return tags

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings and the texts, as a pipeline asks for. The other methods work without it.

        Parameters
        ----------
        X : str, or a list or column of them
        y : ignored

        Returns
        -------
        TextEncoder
            This encoder.

        Examples
        --------
        >>> from sdrml import TextEncoder
        >>> TextEncoder().fit(["some words"])
        TextEncoder()
        """
        self._checked(X)
        self.n_features_in_ = 1
        return self

    @reads
    def encode(self, X: Any) -> np.ndarray:
        """Each text's ON bits.

        Parameters
        ----------
        X : str, or a list or column of them

        Returns
        -------
        ndarray of shape (n_texts, sdr_len), int32
            Each row ascends.

        Examples
        --------
        >>> from sdrml import TextEncoder
        >>> TextEncoder(sdr_len=10).encode(["one text", "and another"]).shape
        (2, 10)
        """
        texts = self._checked(X)
        codes = np.empty((texts.n_texts, self.sdr_len), np.int32)

        def write(start: int, stop: int) -> None:
            write_codes(*texts.ngram_hashes(start, stop, self.ngram), self.sdr_size, codes[start:stop])
            codes[start:stop].sort(axis=1)

        map_chunks(write, len(codes), texts.cost(0, len(codes)) + self.sdr_len * BIT_COST, self.n_threads)
        return codes

    def transform(self, X: Any) -> csr_matrix:
        """The codes as a sparse matrix of ones, which the classifiers take.

        Parameters
        ----------
        X : str, or a list or column of them

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_texts, sdr_size), float32

        Examples
        --------
        >>> from sdrml import TextEncoder
        >>> TextEncoder().transform(["one text", "and another"]).shape
        (2, 2048)
        """
        codes = self.encode(X)
        return self._as_csr(codes.ravel(), codes.shape[1] * np.arange(len(codes) + 1))

    def _checked(self, X: Any) -> CheckedTexts:
        check_int("sdr_len", self.sdr_len, 1, check_int("sdr_size", self.sdr_size, 2, MAX_SDR_SIZE) // 2)
        check_ngram(self.ngram)
        check_threads(self.n_threads)
        return as_texts(X)

    def _fitted_state(self) -> dict[str, Any]:
        return {}

    def _restore_fitted(self, state: State) -> None:
        """The settings are all that there is."""
