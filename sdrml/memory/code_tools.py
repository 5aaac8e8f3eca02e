"""Small jobs on codes: make random ones, add noise, and take overlaps and unions.

Each function takes codes in any form that `SDRMap` takes, and they may be padded with -1.
"""

from typing import Any

import numpy as np

from sdrml._core.checks import RowError, check_fits, check_int, check_real
from sdrml._core.seeds import RandomState, draw_seed
from sdrml.memory.codes import MAX_BITS, Codes, as_codes, check_same_count


def random_codes(n_codes: int, sdr_size: int, sdr_len: int, random_state: RandomState = None) -> np.ndarray:
    """Draw codes in which every choice of `sdr_len` bits is equally likely.

    Parameters
    ----------
    n_codes : int
        How many codes to draw.
    sdr_size, sdr_len : int
        The number of bits in a code, and how many of them are ON.
    random_state : int, Generator or RandomState, optional
        By default, each call draws other codes.

    Returns
    -------
    ndarray of int32, shape (n_codes, sdr_len)
        Each row ascends.

    Examples
    --------
    >>> from sdrml import random_codes
    >>> random_codes(3, sdr_size=1000, sdr_len=10, random_state=0).shape
    (3, 10)
    """
    n_codes, sdr_size = check_int("n_codes", n_codes, 0), check_int("sdr_size", sdr_size, 1, MAX_BITS)
    sdr_len = check_int("sdr_len", sdr_len, 1, sdr_size)
    check_fits(f"{n_codes:,} codes of {sdr_len} bits", 4 * n_codes * sdr_len)
    return _distinct_draws(np.random.default_rng(draw_seed(random_state)), n_codes, sdr_size, sdr_len)


def add_noise(codes: Any, sdr_size: int, share: float, random_state: RandomState = None) -> np.ndarray:
    """Move a share of each code's ON bits to random places that were OFF.

    Parameters
    ----------
    codes : codes
        One code or many.
    sdr_size : int
        The number of bits in a code.
    share : float
        From 0 to 1. The number of bits to move is rounded to the nearest whole number.
    random_state : int, Generator or RandomState, optional
        By default, each call moves other bits.

    Returns
    -------
    ndarray of int32, shape (n_codes, sdr_len)
        Each row ascends, and is then padded with -1 to the length of the longest.

    Examples
    --------
    >>> from sdrml import add_noise, overlap, random_codes
    >>> codes = random_codes(3, 1000, 10)
    >>> overlap(codes, add_noise(codes, 1000, share=0.3)).tolist()
    [7, 7, 7]
    """
    sdr_size, share = check_int("sdr_size", sdr_size, 1, MAX_BITS), check_real("share", share, 0, 1)
    codes, rng = as_codes(codes, sdr_size, name="codes", padded=True), np.random.default_rng(draw_seed(random_state))
    lengths = codes.lengths
    noisy = np.full((codes.n_codes, lengths.max(initial=0)), -1, np.int32)
    for length in np.unique(lengths).tolist():
        rows, n_moved = np.flatnonzero(lengths == length), int(share * length + 0.5)
        if n_moved > sdr_size - length:
            raise RowError("codes", rows[0], f"has {sdr_size - length} OFF bits, too few to move {n_moved} bits to")
        bits = np.sort(codes.bits[codes.offsets[rows, None] + np.arange(length)])
        new_bits = _distinct_draws(rng, len(rows), sdr_size - length, n_moved)
        for on_bit in bits.T:  # from a rank among the OFF bits to a position, by stepping over the ON bits
            new_bits += new_bits >= on_bit[:, None]
        noisy[rows, :length] = np.sort(np.hstack([rng.permuted(bits, axis=1)[:, n_moved:], new_bits]))
    return noisy


def overlap(a: Any, b: Any) -> np.ndarray:
    """Count the ON bits that each code of `a` shares with the code in the same row of `b`.

    Parameters
    ----------
    a, b : codes
        Equally many codes, or a single code that is compared with all of the others.

    Returns
    -------
    ndarray of int32, shape (n_codes,)

    Examples
    --------
    >>> from sdrml import overlap
    >>> overlap([[1, 2, 3], [3, 4, 5]], [2, 3]).tolist()
    [2, 1]
    """
    a, b = _checked(a, "a"), _checked(b, "b")
    if a.n_codes == 1 or b.n_codes == 1:
        return overlap_matrix(a, b).ravel()
    check_same_count({"a": a, "b": b})
    first, second = _as_matrices(a, b)
    return np.asarray(first.multiply(second).sum(axis=1), np.int32)


def overlap_matrix(a: Any, b: Any = None) -> np.ndarray:
    """Count the ON bits that every code of `a` shares with every code of `b`.

    Parameters
    ----------
    a : codes
        One code or many.
    b : codes, optional
        By default, `a` is compared with itself.

    Returns
    -------
    ndarray of int32, shape (n_codes of a, n_codes of b)

    Examples
    --------
    >>> from sdrml import overlap_matrix
    >>> overlap_matrix([[1, 2, 3], [3, 4, 5]]).tolist()
    [[3, 1], [1, 3]]
    """
    a = _checked(a, "a")
    b = a if b is None else _checked(b, "b")
    check_fits(f"a matrix of {a.n_codes:,} by {b.n_codes:,} overlaps", 4 * a.n_codes * b.n_codes)
    first, second = _as_matrices(a, b)
    return np.asarray((first @ second.T).toarray())


def union(codes: Any, *more_codes: Any) -> np.ndarray:
    """Return the one code that has every bit which is ON in any of the given codes.

    Parameters
    ----------
    codes, *more_codes : codes
        Each argument is one code or many.

    Returns
    -------
    ndarray of int32, shape (n_bits,)
        The bits in ascending order.

    Examples
    --------
    >>> from sdrml import union
    >>> union([[1, 5], [5, 9]], [2, 9]).tolist()
    [1, 2, 5, 9]
    """
    return np.unique(np.concatenate([_checked(each, "codes").bits for each in (codes, *more_codes)]))


def _checked(codes: Any, name: str) -> Codes:
    return as_codes(codes, None, name=name, padded=True)


def _as_matrices(a: Codes, b: Codes) -> tuple[Any, Any]:
    sdr_size = int(max(a.bits.max(initial=0), b.bits.max(initial=0))) + 1
    return a.to_csr(sdr_size, np.int32), b.to_csr(sdr_size, np.int32)


def _distinct_draws(rng: np.random.Generator, n_rows: int, n_values: int, n_draws: int) -> np.ndarray:
    """Rows of `n_draws` distinct numbers below `n_values`, ascending."""
    if 4 * n_draws > n_values:  # so dense that drawing again would take many rounds
        everything = np.tile(np.arange(n_values, dtype=np.int32), (n_rows, 1))
        return np.sort(rng.permuted(everything, axis=1)[:, :n_draws])
    draws, unfinished = rng.integers(0, n_values, (n_rows, n_draws), np.int32), np.arange(n_rows)
    while len(unfinished):
        rows = np.sort(draws[unfinished])
        is_repeat = rows[:, 1:] == rows[:, :-1]
        rows[:, 1:][is_repeat] = rng.integers(0, n_values, np.count_nonzero(is_repeat), np.int32)
        draws[unfinished] = rows
        unfinished = unfinished[is_repeat.any(axis=1)]
    return draws
