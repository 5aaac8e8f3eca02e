"""How ids and keys are dealt out to shards, and how the shards' answers are put together."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sdrml.memory.codes import Codes
from sdrml.memory.matches import Matches, Neighbours
from sdrml_ext import recall


def shard_of(ids: Any, n_shards: int) -> np.ndarray:
    """Each id's shard: the top 32 bits of its SplitMix64 hash, scaled to n_shards. Part of the file format."""
    x = np.asarray(ids).astype(np.uint32).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return np.asarray((x >> np.uint64(32)) * np.uint64(n_shards) >> np.uint64(32), np.intp)


def shard_of_keys(keys: np.ndarray, n_shards: int) -> np.ndarray:
    """Each key's shard: that of the CRC-32 of a string, or the XOR of a number's halves. Part of the file format."""
    if keys.dtype != object:
        return shard_of(keys ^ keys >> 32, n_shards)
    ids = [
        zlib.crc32(key.encode(errors="surrogatepass")) if isinstance(key, str) else (key ^ key >> 32) & 0xFFFFFFFF
        for key in keys.tolist()
    ]
    return shard_of(np.array(ids, np.uint32), n_shards)


@dataclass
class Share:
    """One shard's part of a batch."""

    ids: np.ndarray
    codes: Codes


def deal(ids: np.ndarray, codes: Codes, n_shards: int) -> list[Share]:
    """Each shard's ids and codes, in their order."""
    shards, lengths = shard_of(ids, n_shards), np.diff(codes.offsets)
    order = np.argsort(shards, kind="stable")
    offsets = np.concatenate([[0], np.cumsum(lengths[order])])
    if len(ids) and lengths.min() == lengths.max():
        bits = codes.bits.reshape(len(ids), -1)[order].ravel()
    else:
        bits = codes.bits[np.repeat(codes.offsets[order] - offsets[:-1], lengths[order]) + np.arange(offsets[-1])]
    ends = np.searchsorted(shards[order], np.arange(n_shards + 1))
    return [Share(ids[order[a:b]], Codes(bits, offsets).part(slice(a, b))) for a, b in pairwise(ends)]


def merge_matches(parts: Sequence[Matches], max_ids: int) -> Matches:
    """The best `max_ids` of each row, from shards that answered the same cues and share no id."""
    starts = np.cumsum([0, *(len(part.ids) for part in parts[:-1])])
    ends = np.stack([part.offsets + start for part, start in zip(parts, starts, strict=True)])
    ids, hits = np.concatenate([part.ids for part in parts]), np.concatenate([part.hits for part in parts])
    offsets, found = recall.merge(ends, ids, hits, max_ids)
    return Matches(offsets, found[0], found[1])


def tie_order(keys: np.ndarray) -> np.ndarray:
    """Of equal matches in different shards the lower number wins: with row numbers for keys, that is the older one."""
    return np.zeros(len(keys), np.int64) if keys.dtype == object else keys


def merge_neighbours(parts: Sequence[Neighbours], k: int | None) -> Neighbours:
    """The best k of each row, or with None all, from shards that answered the same queries and share no key."""
    queries = np.concatenate([np.repeat(np.arange(len(part)), part.counts) for part in parts])
    keys = np.concatenate([part.keys for part in parts])
    similarities = np.concatenate([part.similarities for part in parts])
    order = np.lexsort((tie_order(keys), -similarities, queries))
    counts = np.sum([part.counts for part in parts], axis=0)
    if k is not None:
        ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        order, counts = order[ranks < k], np.minimum(counts, k)
    return Neighbours(np.concatenate([[0], np.cumsum(counts)]), keys[order], similarities[order])
