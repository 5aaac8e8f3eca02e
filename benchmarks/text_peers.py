"""The other de-duplicators of text, and an exact one. Each takes a list of str, and returns a mask of those to drop."""

import math
import re
from collections import Counter, defaultdict
from itertools import chain

import numpy as np

THRESHOLD, N_HASHES, N_BANDS, THREADS = 0.8, 128, 16, 2
WORD = re.compile(r"\w+")


def ngrams(text: str) -> list[str]:
    words = WORD.findall(text.lower())
    return list(map(" ".join, zip(words, words[1:], words[2:], strict=False))) or [" ".join(words) or text]


def exact(texts: list[str]) -> np.ndarray:
    """Python's sets of strings. Two that match share one of the rarest fifth of the n-grams of each."""
    sets = [frozenset(ngrams(text)) for text in texts]
    counts, kept_with = Counter(chain.from_iterable(sets)), defaultdict(list)
    dropped = np.zeros(len(texts), bool)
    for i, own in enumerate(sets):
        rarest = sorted(own, key=lambda gram: (counts[gram], gram))[: len(own) - math.floor(THRESHOLD * len(own)) + 1]
        candidates = {j for gram in rarest for j in kept_with.get(gram, ())}
        dropped[i] = any(len(own & sets[j]) / len(own | sets[j]) >= THRESHOLD for j in candidates)
        if not dropped[i]:
            for gram in rarest:
                kept_with[gram].append(i)
    return dropped


def rensa(texts: list[str]) -> np.ndarray:
    from rensa import RMinHashDeduplicator

    index = RMinHashDeduplicator(THRESHOLD, N_HASHES, True, N_BANDS)
    return ~np.array(index.add_pairs((str(i), ngrams(text)) for i, text in enumerate(texts)))


def gaoya(texts: list[str]) -> np.ndarray:
    """Its parallel calls, which make the n-grams themselves."""
    from gaoya.minhash import MinHashStringIndex

    index = MinHashStringIndex(32, THRESHOLD, N_BANDS, N_HASHES // N_BANDS, None, "word", True, (3, 3), "smallvec")
    index.par_bulk_insert_docs(list(range(len(texts))), texts)
    return _in_order(index.par_bulk_query(texts))


def fast_sketch(texts: list[str]) -> np.ndarray:
    """It does not verify its candidates."""
    from FastSketchLSH import LSH, FastSimilaritySketch

    sketches = FastSimilaritySketch(N_HASHES).batch([ngrams(text) for text in texts], num_threads=THREADS)
    index = LSH(N_HASHES, N_BANDS, num_threads=THREADS)
    index.insert(sketches)
    return _in_order(index.query(sketches))


def datasketch(texts: list[str]) -> np.ndarray:
    from datasketch import MinHash, MinHashLSH

    index, dropped = MinHashLSH(THRESHOLD, N_HASHES), np.zeros(len(texts), bool)
    grams = ([gram.encode() for gram in ngrams(text)] for text in texts)
    for i, sketch in enumerate(MinHash.generator(grams, num_perm=N_HASHES)):
        dropped[i] = bool(index.query(sketch))
        if not dropped[i]:
            index.insert(i, sketch)
    return dropped


def _in_order(matches: list[list[int]]) -> np.ndarray:
    """Drop each text that matches an earlier one that is kept."""
    dropped = [False] * len(matches)
    for i, own in enumerate(matches):
        dropped[i] = len(own) > 1 and any(j < i and not dropped[j] for j in own)
    return np.array(dropped)


PEERS = {"rensa": rensa, "gaoya": gaoya, "FastSketchLSH": fast_sketch, "datasketch": datasketch}
