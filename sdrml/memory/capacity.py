"""How much the dyadic, triadic and sequence memories hold. All formulas are for random codes and whole cues.

A dyadic or triadic memory never loses a stored bit, so a cue finds each bit of its answer ON in all of its rows. Recall
fails only if another bit is ON in all of those rows too, and wins the tie by being lower than the answer's last bit:

    fill = 1 - exp(-n_items * bits that an item sets / bits in the table)
    recall = exp(-n_rivals * fill ** n_rows),  with n_rivals = (size - sdr_len) * sdr_len / (sdr_len + 1)

This takes the rows as independent, though one item can set several of them. So the formulas err a little on the
hopeful side; docs/code-memories.md says by how much.
"""

import math

from sdrml._core.checks import check_int


def dyadic_recall(n_pairs: int, x_size: int, y_size: int, x_len: int = 10, y_len: int = 10) -> float:
    """Return the share of pairs whose y a `DyadicMemory` is expected to recall exactly.

    Parameters
    ----------
    n_pairs : int
        How many random pairs are stored.
    x_size, y_size : int
        The number of bits in x and in y.
    x_len, y_len : int, default 10
        How many of them are ON.

    Returns
    -------
    float

    Examples
    --------
    >>> from sdrml.memory import dyadic_recall
    >>> [round(dyadic_recall(n, 1000, 1000), 2) for n in (400_000, 1_700_000, 2_500_000)]
    [1.0, 0.98, 0.0]
    """
    x_size, y_size = check_int("x_size", x_size, 2), check_int("y_size", y_size, 1)
    n_rows, y_len = math.comb(check_int("x_len", x_len, 2, x_size), 2), check_int("y_len", y_len, 1, y_size)
    return _recall(check_int("n_pairs", n_pairs, 0), n_rows, math.comb(x_size, 2), y_size, y_len)


def triadic_recall(n_triples: int, sdr_size: int, sdr_len: int = 10) -> float:
    """Return the share of triples of which a `TriadicMemory` is expected to recall a given part exactly.

    Parameters
    ----------
    n_triples : int
        How many random triples are stored.
    sdr_size : int
        The number of bits in each part.
    sdr_len : int, default 10
        How many of them are ON.

    Returns
    -------
    float

    Examples
    --------
    >>> from sdrml.memory import triadic_recall
    >>> [round(triadic_recall(n, 1000), 2) for n in (500_000, 2_300_000, 3_500_000)]
    [1.0, 0.98, 0.0]
    """
    sdr_size = check_int("sdr_size", sdr_size, 1)
    sdr_len = check_int("sdr_len", sdr_len, 1, sdr_size)
    return _recall(check_int("n_triples", n_triples, 0), sdr_len**2, sdr_size**2, sdr_size, sdr_len)


def sequence_recall(n_sequences: int, n_symbols: int, n_seen: int) -> float:
    """Return the share of sequences that a `SequenceMemory` is expected to continue rightly from their start.

    The memory grows, so its items never disturb each other. It errs only where several sequences start alike. If each
    start is shared by `m` others on average, one of each group is continued rightly, which is `(1 - exp(-m)) / m` of
    all. This leaves out sequences that go on alike by chance, so it needs `m` to be well below `n_symbols`.

    Parameters
    ----------
    n_sequences : int
        How many sequences of random symbols are learned.
    n_symbols : int
        The size of the alphabet.
    n_seen : int
        How many symbols of a sequence are given.

    Returns
    -------
    float

    Examples
    --------
    >>> from sdrml.memory import sequence_recall
    >>> [round(sequence_recall(1000, 500, n_seen), 3) for n_seen in (1, 2, 3)]
    [0.433, 0.998, 1.0]
    """
    n_others = check_int("n_sequences", n_sequences, 1) - 1
    n_alike = n_others * float(check_int("n_symbols", n_symbols, 1)) ** -check_int("n_seen", n_seen, 1)
    return -math.expm1(-n_alike) / n_alike if n_alike else 1.0


def _recall(n_items: int, n_cue_rows: int, n_table_rows: int, sdr_size: int, sdr_len: int) -> float:
    fill = -math.expm1(-n_items * n_cue_rows / n_table_rows * sdr_len / sdr_size)
    n_rivals = (sdr_size - sdr_len) * sdr_len / (sdr_len + 1)
    return math.exp(-n_rivals * fill**n_cue_rows)
