"""Predict an SDRMap's recall on random codes, and from that its size or its capacity.

An item's own hits are binomial: each of the cue's pairs has survived `age` later stores with
probability exp(-age * pairs / cells). Another item shares a hypergeometric number m of the cue's
bits, and scores those of its m(m - 1)/2 pairs that have survived. The item is recalled if it
comes first; a tie is shared evenly.
"""

import bisect
import math
from typing import Any, NamedTuple

import numpy as np

from sdrml._core.checks import check_int, check_real, format_bytes
from sdrml.memory.sdr_map import MAX_SDR_SIZE, slot_count, table_bytes

ROOMY_SLOT = 64  # past this, a larger sdr_size gives quicker queries and less memory
MAX_SLOT = 1 << 20
MAX_ITEMS = 2**32 - 1
MAX_LEN = 1024
AGES = 24  # points at which the rivals' ages are sampled


class Plan(NamedTuple):
    """The size of an SDRMap, with the recall that is predicted for it. `plan` makes one.

    Attributes
    ----------
    sdr_size, slot_size : int
        The arguments to give to `SDRMap`.
    nbytes : int
        The size of its table in bytes.
    n_items : int
        How many items it holds at the recall that was asked for.
    oldest_recall : float
        Once it holds that many, the chance that a cue of the oldest item gives that item's id first.
    mean_recall : float
        The same chance, as the mean over all of the items.

    Examples
    --------
    >>> from sdrml import SDRMap
    >>> from sdrml.memory import plan
    >>> found = plan(n_items=1000)
    >>> SDRMap(found.sdr_size, found.slot_size).nbytes == found.nbytes
    True
    """

    sdr_size: int
    slot_size: int
    nbytes: int
    n_items: int
    oldest_recall: float
    mean_recall: float


def expected_recall(
    sdr_size: int,
    slot_size: int,
    n_items: int,
    *,
    age: int | None = None,
    sdr_len: int = 32,
    cue_len: int | None = None,
) -> float:
    """Predict the chance that a partial cue gives the right id first, in an SDRMap of random codes.

    Parameters
    ----------
    sdr_size, slot_size : int
        Those of the map.
    n_items : int
        How many items have been stored in all.
    age : int, optional
        How many items were stored after the one that is asked for. By default it is the oldest.
    sdr_len : int, default 32
        The ON bits in each stored code.
    cue_len : int, optional
        How many of an item's ON bits its cue has. By default it has half of them.

    Returns
    -------
    float
        The chance, from 0 to 1. Codes of real data resemble each other, and do worse than this.

    Examples
    --------
    >>> from sdrml.memory import expected_recall
    >>> round(expected_recall(1024, 52, n_items=100_000), 2)
    0.99
    >>> expected_recall(1024, 52, n_items=300_000) < 0.1
    True
    """
    check_int("sdr_size", sdr_size, 2, MAX_SDR_SIZE)
    check_int("sdr_len", sdr_len, 2, min(sdr_size, MAX_LEN))
    cue_len = check_int("cue_len", max(sdr_len // 2, 2) if cue_len is None else cue_len, 2, sdr_len)
    age = check_int("n_items", n_items, 1) - 1 if age is None else check_int("age", age, 0, n_items - 1)
    decay = math.comb(sdr_len, 2) / (slot_count(sdr_size) * check_int("slot_size", slot_size, 1))

    # Rivals more than 25 lifetimes old have no cell left.
    n_rivals = min(n_items - 1, 25 / decay)
    nodes, weights = np.polynomial.legendre.leggauss(AGES)
    log_survival = -decay * (n_rivals * (nodes + 1) / 2 + 1e-9)
    rivals = np.zeros(math.comb(cue_len, 2) + 1)  # the expected number with each count of hits
    for m in range(2, cue_len + 1):
        share = math.comb(sdr_len, m) * math.comb(sdr_size - sdr_len, cue_len - m) / math.comb(sdr_size, cue_len)
        if share * n_rivals > 1e-12:
            rivals[: math.comb(m, 2) + 1] += share * n_rivals * (weights / 2 @ _binomial(math.comb(m, 2), log_survival))
    ahead, tied = np.cumsum(rivals[::-1])[::-1] - rivals, rivals + 1e-300
    own = _binomial(math.comb(cue_len, 2), np.array([-decay * (age + 1e-9)]))[0]
    return float(min(np.sum((own * np.exp(-ahead) * -np.expm1(-tied) / tied)[1:]), 1))


def plan(
    n_items: int | None = None,
    budget: int | None = None,
    *,
    recall: float = 0.99,
    sdr_len: int = 32,
    cue_len: int | None = None,
    sdr_size: int | None = None,
) -> Plan:
    """Find the smallest SDRMap that holds a number of items, or how many items fit a number of bytes.

    A map holds its items if even the oldest comes first, with the chance `recall`, for a cue of `cue_len` of its bits.
    The prediction is for random codes. Codes of real data crowd into the same slots, and need more room.

    Parameters
    ----------
    n_items : int, optional
        How many items the map must hold. Give either this or `budget`.
    budget : int, optional
        How many bytes the table may take.
    recall : float, default 0.99
        The chance with which the oldest item must come first.
    sdr_len : int, default 32
        The ON bits in each stored code.
    cue_len : int, optional
        How many of an item's ON bits its cue has. By default it has half of them.
    sdr_size : int, optional
        The number of bits in a code, if your encoder fixes it. By default it is the smallest power of two for which
        `slot_size` stays within 64.

    Returns
    -------
    Plan
        The size of the map, its capacity and its predicted recall.

    Examples
    --------
    >>> from sdrml.memory import plan
    >>> found = plan(n_items=100_000, recall=0.99, sdr_len=32, cue_len=16)
    >>> found.sdr_size, found.slot_size
    (1024, 52)
    >>> plan(budget=found.nbytes).n_items >= 100_000
    True
    """
    if (n_items is None) == (budget is None):
        raise ValueError("give either n_items or budget")
    check_real("recall", recall, 0, 0.999999, "(]")
    check_int("sdr_len", sdr_len, 2, MAX_LEN)
    code: dict[str, Any] = {"sdr_len": sdr_len, "cue_len": cue_len}
    sizes = [2**i for i in range(4, 17) if 2**i >= 8 * sdr_len] if sdr_size is None else [sdr_size]

    def holds(size: int, slot_size: int, n: int) -> bool:
        return expected_recall(size, slot_size, n, **code) >= recall

    if n_items is not None:
        n = check_int("n_items", n_items, 1, MAX_ITEMS)
        size = next((size for size in sizes if holds(size, ROOMY_SLOT, n)), sizes[-1])
        slot_size = 1 + bisect.bisect(range(1, MAX_SLOT), False, key=lambda cells: holds(size, cells, n))
        if slot_size == MAX_SLOT:
            raise ValueError(
                f"no slot_size gives recall {recall} for {n:,} items with sdr_size={size}: chance overlaps win; "
                "use a longer cue or a larger sdr_size"
            )
    else:
        n_bytes = check_int("budget", budget, 1, 2**60)
        size = next((size for size in sizes if table_bytes(size, ROOMY_SLOT + 1) > n_bytes), sizes[-1])
        one_cell = table_bytes(check_int("sdr_size", size, 2, MAX_SDR_SIZE), 1)
        if (slot_size := n_bytes // one_cell) < 1:
            raise ValueError(f"budget={n_bytes} is too small: sdr_size={size} needs {format_bytes(one_cell)} or more")
        n = max(bisect.bisect(range(1, MAX_ITEMS), False, key=lambda n: not holds(size, slot_size, n)), 1)
    by_age = [expected_recall(size, slot_size, n, age=int(n * (i + 0.5) / 50), **code) for i in range(50)]
    oldest = expected_recall(size, slot_size, n, **code)
    return Plan(size, slot_size, table_bytes(size, slot_size), n, oldest, float(np.mean(by_age)))


def _binomial(n: int, log_p: np.ndarray) -> np.ndarray:
    """One row of probabilities of 0..n successes for each log probability."""
    k = np.arange(n + 1)
    log_choose = np.concatenate([[0], np.cumsum(np.log((n - k[:-1]) / k[1:]))])
    return np.exp(log_choose + np.outer(log_p, k) + np.outer(np.log(-np.expm1(log_p)), n - k))
