"""The memory of sequences of codes."""

from functools import partial
from typing import Any

import numpy as np

from sdrml._core import costs
from sdrml._core.catalogue import public
from sdrml._core.checks import check_int
from sdrml._core.shared import reads, writes
from sdrml._core.threads import check_threads, map_chunks, slices
from sdrml.memory.codes import Codes, as_codes
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State
from sdrml_ext.sequences import Sequences

MAX_SDR_SIZE = 1 << 20
MAX_CONTEXT = 1 << 16
STEP_COST = 200 * costs.FETCH_SLOT  # of finding a noisy code's symbol, or of following a long context


@public("sdrml")
class SequenceMemory(Persistent):
    """Learns sequences of codes in one pass, and predicts the next code from as much context as it needs.

    Each distinct code is a *symbol*. The memory counts which symbols followed each context, and lengthens a context
    only where different symbols followed it. It grows with what it learns, and forgets nothing.

    A code that it does not know stands for the most similar symbol, if the two share at least half of their bits. So
    cues may be noisy. If the learned codes were noisy too, the counts of all that are alike are pooled.

    Codes come in any form that `SDRMap` takes, and may be padded with -1.

    Parameters
    ----------
    sdr_size : int
        The number of bits in a code, ON or not.
    max_context : int, default 256
        The most codes that a prediction looks back on.
    n_threads : int, optional
        For `predict`. By default, every core that the process may use.

    Examples
    --------
    >>> from sdrml import SequenceMemory
    >>> A, B, C, D, X, Y = [0, 1], [2, 3], [4, 5], [6, 7], [8, 9], [10, 11]
    >>> memory = SequenceMemory(12)
    >>> memory.learn([A, B, C, D])
    >>> memory.learn([X, B, C, Y])
    >>> memory.predict([A, B, C])[-1].tolist(), memory.predict([X, B, C])[-1].tolist()
    ([6, 7], [10, 11])
    """

    _sdr_size: int
    _max_context: int
    _learned: Sequences

    def __init__(self, sdr_size: int, max_context: int = 256, n_threads: int | None = None) -> None:
        self._set_up(sdr_size, max_context, n_threads)

    def _set_up(self, sdr_size: int, max_context: int, n_threads: int | None) -> None:
        self.n_threads = check_threads(n_threads)
        self._sdr_size = check_int("sdr_size", sdr_size, 1, MAX_SDR_SIZE)
        self._max_context = check_int("max_context", max_context, 1, MAX_CONTEXT)
        self._learned = Sequences(self._sdr_size, self._max_context)

    def _state(self) -> dict[str, Any]:
        bits, offsets = self._learned.symbols.codes()
        return {
            "sdr_size": self._sdr_size,
            "max_context": self._max_context,
            "n_threads": self.n_threads,
            "symbol_bits": bits,
            "symbol_offsets": offsets,
            "steps": self._learned.tree.history(),
        }

    def _restore(self, state: State) -> None:
        """The trees are grown again from the history, so that their layout is no part of the file."""
        self._set_up(state.value("sdr_size"), state.value("max_context"), state.value("n_threads"))
        saved = Codes(state.tensor("symbol_bits", np.int32, (None,)), state.tensor("symbol_offsets", np.int64, (None,)))
        codes = as_codes(saved, self._sdr_size, 1, "symbols")
        for some in slices(codes.n_codes, STEP_COST):
            self._learned.add_symbols(codes.bits, codes.offsets[some.start : some.stop + 1])
        state.check(self.n_symbols == codes.n_codes, "two symbols have the same code")
        steps = state.indices("steps", np.int32, (None,), codes.n_codes, low=-1)
        for some in slices(len(steps), STEP_COST):
            self._learned.add_steps(steps[some])

    def __repr__(self) -> str:
        return f"SequenceMemory(sdr_size={self._sdr_size}, max_context={self._max_context})"

    @property
    def sdr_size(self) -> int:
        """The number of bits in a code."""
        return self._sdr_size

    @property
    def max_context(self) -> int:
        """The most codes that a prediction looks back on."""
        return self._max_context

    @property
    def n_symbols(self) -> int:
        """How many distinct codes were learned."""
        return self._learned.symbols.n_symbols

    @property
    @reads
    def nbytes(self) -> int:
        """The bytes that the symbols, the history and the counts take."""
        return self._learned.nbytes

    @writes
    def learn(self, codes: Any, resume: bool = False) -> None:
        """Learn one sequence. A refused call learns nothing.

        Parameters
        ----------
        codes : codes
            The steps of the sequence, in order.
        resume : bool, default False
            Whether these steps continue the sequence of the last call, as in a stream.

        Examples
        --------
        >>> from sdrml import SequenceMemory
        >>> memory = SequenceMemory(12)
        >>> for code in [0, 1], [2, 3], [4, 5]:
        ...     memory.learn(code, resume=True)
        >>> memory.predict([2, 3]).tolist()
        [[4, 5]]
        """
        if self._learned.learn_few(codes, resume):
            return
        codes = as_codes(codes, self._sdr_size, 1, "codes", padded=True)
        self._learned.learn(codes.bits, codes.offsets[:1], resume)  # even no codes start a sequence
        for some in slices(codes.n_codes, STEP_COST):
            self._learned.learn(codes.bits, codes.offsets[some.start : some.stop + 1], True)

    @reads
    def predict(self, codes: Any, sdr_len: int | None = None) -> np.ndarray:
        """Predict what follows each step of a sequence, from that step and the ones before it. Nothing is learned.

        Parameters
        ----------
        codes : codes
            The steps so far, in order. They need not start where a learned sequence did.
        sdr_len : int, optional
            The width of the result. By default, the length of the longest learned code. Longer codes are cut short.

        Returns
        -------
        ndarray of int32, shape (n_codes, sdr_len)
            Row i is the code that is expected after row i of `codes`. It ascends, and is then padded with -1. It is all
            -1 after a code that is like none which was ever followed by another.

        Examples
        --------
        >>> from sdrml import SequenceMemory
        >>> memory = SequenceMemory(12)
        >>> memory.learn([[0, 1, 2], [3, 4, 5], [6, 7, 8]])
        >>> memory.predict([[0, 1, 11], [3, 4, 5], [6, 7, 8]]).tolist()
        [[3, 4, 5], [6, 7, 8], [-1, -1, -1]]
        """
        if sdr_len is None and (out := self._learned.predict_few(codes)) is not None:
            return out
        codes = as_codes(codes, self._sdr_size, 0, "codes", padded=True)
        if sdr_len is None:
            sdr_len = self._learned.symbols.longest or int(codes.lengths.max(initial=1))
        sdr_len = check_int("sdr_len", sdr_len, 1, self._sdr_size)
        cues, out = np.empty((3, codes.n_codes), np.int32), np.empty((codes.n_codes, sdr_len), np.int32)
        identify = partial(self._learned.identify, codes.bits, codes.offsets, cues)
        map_chunks(identify, codes.n_codes, STEP_COST, self.n_threads)
        map_chunks(partial(self._learned.predict, cues, out), codes.n_codes, STEP_COST, self.n_threads)
        return out
