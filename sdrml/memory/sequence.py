"""The memory of sequences of codes."""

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
from sdrml_ext.contexts import ContextTree
from sdrml_ext.symbols import Symbols

MAX_SDR_SIZE = 1 << 20
MAX_CONTEXT = 1 << 16
START = np.array([-1], np.int32)  # stands in the history before each sequence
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
    _symbols: Symbols
    _tree: ContextTree
    _family_tree: ContextTree  # the same history, told in families of alike symbols; empty until two are alike

    def __init__(self, sdr_size: int, max_context: int = 256, n_threads: int | None = None) -> None:
        self._set_up(sdr_size, max_context, n_threads)

    def _set_up(self, sdr_size: int, max_context: int, n_threads: int | None) -> None:
        self.n_threads = check_threads(n_threads)
        self._sdr_size = check_int("sdr_size", sdr_size, 1, MAX_SDR_SIZE)
        self._max_context = check_int("max_context", max_context, 1, MAX_CONTEXT)
        self._symbols = Symbols(self._sdr_size)
        self._tree, self._family_tree = ContextTree(self._max_context), ContextTree(self._max_context)

    def _state(self) -> dict[str, Any]:
        bits, offsets = self._symbols.codes()
        return {
            "sdr_size": self._sdr_size,
            "max_context": self._max_context,
            "n_threads": self.n_threads,
            "symbol_bits": bits,
            "symbol_offsets": offsets,
            "steps": self._tree.history(),
        }

    def _restore(self, state: State) -> None:
        """The trees are grown again from the history, so that their layout is no part of the file."""
        self._set_up(state.value("sdr_size"), state.value("max_context"), state.value("n_threads"))
        saved = Codes(state.tensor("symbol_bits", np.int32, (None,)), state.tensor("symbol_offsets", np.int64, (None,)))
        codes = as_codes(saved, self._sdr_size, 1, "symbols")
        for some in slices(codes.n_codes, STEP_COST):
            self._identify(codes, some.start, some.stop, add=True)
        state.check(self.n_symbols == codes.n_codes, "two symbols have the same code")
        steps = state.indices("steps", np.int32, (None,), codes.n_codes, low=-1)
        for some in slices(len(steps), STEP_COST):
            self._extend(steps[some])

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
        return self._symbols.n_symbols

    @property
    @reads
    def nbytes(self) -> int:
        """The bytes that the symbols, the history and the counts take."""
        return self._symbols.nbytes + self._tree.nbytes + self._family_tree.nbytes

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
        codes = as_codes(codes, self._sdr_size, 1, "codes", padded=True)
        if not (resume and self._tree.n_steps):
            self._extend(START)
        for some in slices(codes.n_codes, STEP_COST):
            self._extend(self._identify(codes, some.start, some.stop, add=True)[0])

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
        codes = as_codes(codes, self._sdr_size, 0, "codes", padded=True)
        if sdr_len is None:
            sdr_len = self._symbols.longest or int(codes.lengths.max(initial=1))
        sdr_len = check_int("sdr_len", sdr_len, 1, self._sdr_size)
        symbols, is_exact = np.empty(codes.n_codes, np.int32), np.empty(codes.n_codes, np.uint8)

        def identify(start: int, stop: int) -> None:
            symbols[start:stop], is_exact[start:stop] = self._identify(codes, start, stop, add=False)

        map_chunks(identify, codes.n_codes, STEP_COST, self.n_threads)
        expected, n_sightings = self._expect(self._tree, symbols)
        if self._family_tree.n_steps:
            # Noise does not repeat itself. If a cue is only near a code that was seen once, both are taken for noisy.
            is_noisy = (n_sightings <= 1) & (is_exact == 0)
            if is_noisy.any():
                expected[is_noisy] = self._expect(self._family_tree, self._symbols.family_of(symbols))[0][is_noisy]
        return self._symbols.spell(expected, sdr_len)

    def _identify(self, codes: Codes, start: int, stop: int, add: bool) -> tuple[np.ndarray, np.ndarray]:
        """The symbols of some codes, and whether each was known bit for bit."""
        symbols, is_exact = np.empty(stop - start, np.int32), np.empty(stop - start, np.uint8)
        self._symbols.identify(codes.bits, codes.offsets[start : stop + 1], symbols, is_exact, add)
        return symbols, is_exact

    def _extend(self, steps: np.ndarray) -> None:
        """Add to the history. The family tree catches up on all that it lacks, so Ctrl-C cannot make it skip steps."""
        self._tree.learn(steps)
        if self._symbols.n_families < self._symbols.n_symbols:
            lacking = self._symbols.family_of(self._tree.history(self._family_tree.n_steps))
            for some in slices(len(lacking), STEP_COST):
                self._family_tree.learn(lacking[some])

    def _expect(self, tree: ContextTree, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The symbol that is expected after each step, and how often that step's own symbol was followed by any."""
        expected, n_sightings = np.empty_like(symbols), np.empty_like(symbols)
        n_steps = len(symbols)
        map_chunks(lambda a, b: tree.predict(symbols, expected, n_sightings, a, b), n_steps, STEP_COST, self.n_threads)
        return expected, n_sightings
