"""The data that the suites share."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from sdrml.datasets import read_split

ROOT = Path(__file__).parent.parent
PUBLIC = Path(os.environ["SDRML_DATA"]) if os.environ.get("SDRML_DATA") else None
rng = np.random.default_rng(2718)


def mnist(n_train: int = 60_000) -> tuple[np.ndarray, Any, np.ndarray, Any]:
    train, test = read_split(ROOT / "data" / "mnist.npz")
    assert train.y is not None and test.y is not None
    return train.X[:n_train], train.y[:n_train], test.X[: n_train // 6], test.y[: n_train // 6]


def random_codes(n: int, sdr_size: int, sdr_len: int) -> np.ndarray:
    """Bits in random order, so that the first few of a row are a random cue."""
    ascending = np.sort(rng.integers(0, sdr_size - sdr_len + 1, (n, sdr_len), np.int32)) + np.arange(sdr_len, dtype="i")
    return rng.permuted(rng.permutation(sdr_size).astype("i")[ascending], axis=1)


def scattered_ids(n: int) -> np.ndarray:
    return (rng.choice(2**32 - 1, n, replace=False) - 2**31 + 1).astype(np.int32)


def as_csr(codes: np.ndarray, sdr_size: int, dtype: str = "f") -> csr_matrix:
    offsets = np.arange(len(codes) + 1) * codes.shape[1]
    return csr_matrix((np.ones(codes.size, dtype), np.sort(codes).ravel(), offsets), (len(codes), sdr_size))


def as_packed(codes: np.ndarray, sdr_size: int) -> np.ndarray:
    packed = np.zeros((len(codes), sdr_size // 8), np.uint8)
    for column in codes.T:
        packed[np.arange(len(codes)), column // 8] |= (1 << column % 8).astype(np.uint8)
    return packed


def unit(X: np.ndarray) -> np.ndarray:
    X = X.astype(np.float32, copy=False)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def near_copies(X: np.ndarray, cosine: float = 0.9) -> np.ndarray:
    X, noise = unit(X), rng.standard_normal(X.shape, np.float32)
    return cosine * X + (1 - cosine**2) ** 0.5 * unit(noise - (noise * X).sum(axis=1, keepdims=True) * X)


def clustered_vectors(n: int, n_features: int = 384) -> np.ndarray:
    """Like embeddings: 1,000 topics, cosine about 0.5 within one, and variances that fall as a power."""
    topics = np.random.default_rng(1).standard_normal((1000, n_features), np.float32)
    X = rng.standard_normal((n, n_features), np.float32)
    for part in np.array_split(X, n // 10_000 + 1):
        part[:] = unit(
            (part + topics[rng.integers(0, 1000, len(part))]) * np.arange(1, n_features + 1, dtype="f") ** -0.4
        )
    return X


def write_mnist_csv(path: Path, n: int) -> None:
    X, y, _, _ = mnist(n)
    words = np.array([str(value) for value in range(256)], object)
    path.write_text("".join(",".join(row) + "\n" for row in words[np.column_stack([y, X])].tolist()))


def blobs(n: int, n_features: int, n_classes: int, rank: int = 16) -> tuple[np.ndarray, np.ndarray]:
    """Classes that overlap in a space of `rank` dimensions, seen through noisy features."""
    y, fixed = rng.permutation(n) % n_classes, np.random.default_rng(2)
    centres = fixed.standard_normal((n_classes, rank), np.float32) * np.float32(
        4 / rank**0.5
    )  # as far apart at any rank
    hidden = centres[y] + 0.7 * rng.standard_normal((n, rank), np.float32)
    signal = hidden @ fixed.standard_normal((rank, n_features), np.float32) / np.float32(rank**0.5)
    return signal + 0.3 * rng.standard_normal((n, n_features), np.float32), y
