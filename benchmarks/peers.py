"""The peers that more than one suite races against."""

import itertools
from typing import Any

import numpy as np

from benchmarks.data import as_csr, as_packed
from benchmarks.harness import THREADS, Job

Labelled = tuple[np.ndarray, np.ndarray]  # X and y

# What each peer, or the library that does its arithmetic, reads from the environment when it loads.
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def exact_searches(
    codes: np.ndarray, sdr_size: int, cues: np.ndarray, truth: np.ndarray, threads: int = THREADS
) -> dict[str, Job]:
    """Top 4 by overlap. `truth` is each cue's row; the slower scan gets fewer cues."""
    import faiss
    from sparse_dot_topn import sp_matmul_topn

    faiss.omp_set_num_threads(threads)
    postings, sparse_cues = as_csr(codes, sdr_size, "i").T.tocsr(), as_csr(cues, sdr_size, "i")
    flat, few = faiss.IndexBinaryFlat(sdr_size), as_packed(cues[: max(len(cues) // 8, 32)], sdr_size)
    flat.add(as_packed(codes, sdr_size))
    return {
        "sparse_dot_topn": Job(
            lambda: sp_matmul_topn(sparse_cues, postings, 4, sort=True, n_threads=threads),
            len(cues),
            lambda found: np.mean(found.indices[found.indptr[:-1]] == truth),
        ),
        "faiss BinaryFlat": Job(
            lambda: flat.search(few, 4)[1], len(few), lambda found: np.mean(found[:, 0] == truth[: len(few)])
        ),
    }


def numpy_encoder(X: np.ndarray, sdr_size: int = 2048, sdr_len: int = 32) -> Job:
    weights = np.random.default_rng(0).standard_normal((X.shape[1], sdr_size), np.float32)
    chunks = np.array_split(X, len(X) // 1000 + 1)
    return Job(
        lambda: [np.argpartition(chunk.astype("f") @ weights, -sdr_len)[:, -sdr_len:].copy() for chunk in chunks],
        len(X),
    )


def faiss_classifier(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, threads: int = THREADS, nprobe: int = 4, k: int = 3
) -> np.ndarray:
    """The majority of k neighbours from an inverted file of up to 256 cells.

    On thousands of features faiss's PCA costs far more than it saves.
    """
    import faiss

    faiss.omp_set_num_threads(threads)
    X = np.ascontiguousarray(X, np.float32)
    index = faiss.index_factory(X.shape[1], "PCA48," * (48 < X.shape[1] < 1000) + f"IVF{min(256, len(X) // 40)},Flat")
    index.train(X)
    index.add(X)
    return majority_label(index, y, X_test, nprobe, k)


def majority_label(index: Any, y: np.ndarray, X_test: np.ndarray, nprobe: int = 4, k: int = 3) -> np.ndarray:
    """The commonest label of k neighbours, and among equally common ones that of the nearest."""
    import faiss

    faiss.extract_index_ivf(index).nprobe = nprobe
    labels = y[index.search(np.ascontiguousarray(X_test, np.float32), k)[1]]
    n_votes = sum((labels == labels[:, [voter]]).view(np.uint8) for voter in range(k))
    return labels[np.arange(len(labels)), np.argmax(n_votes, axis=1)]


def inverted_file(X: np.ndarray, n_rescored: int) -> Any:
    """faiss's quickest index for cosines, trained on a sample of X. It re-scores `n_rescored` candidates per result."""
    import faiss

    index = faiss.index_factory(X.shape[1], f"IVF{min(1024, len(X) // 40)},PQ64x4fs,RFlat", faiss.METRIC_INNER_PRODUCT)
    index.train(X[:: len(X) // 40_000 + 1])
    index.k_factor = n_rescored
    return index


def faiss_drops(index: Any, batch: np.ndarray, threshold: float) -> np.ndarray:
    """Drop the rows that match a held one, or whose nearest in the batch is earlier and matches. Add the others."""
    import faiss

    dropped = index.search(batch, 1)[0][:, 0] >= threshold
    if len(batch) > 1:
        cosines, rows = faiss.knn(batch, batch, 2, faiss.METRIC_INNER_PRODUCT)  # the first is the row itself
        dropped |= (cosines[:, 1] >= threshold) & (rows[:, 1] < np.arange(len(batch)))
    index.add(batch[~dropped])
    return dropped


def faiss_deduplicated(X: np.ndarray, threshold: float, nprobe: int, n_rescored: int) -> tuple[np.ndarray, Any]:
    """A mask of the rows to drop, found in batches of 1,000, and the inverted file of the others."""
    import faiss

    index = inverted_file(X, n_rescored)
    faiss.extract_index_ivf(index).nprobe = nprobe
    return np.hstack([faiss_drops(index, X[row : row + 1000], threshold) for row in range(0, len(X), 1000)]), index


def faiss_bytes(index: Any) -> int:
    import faiss

    sizes: list[int] = []
    faiss.write_index(index, faiss.PyCallbackIOWriter(lambda data: sizes.append(len(data)) or len(data)))
    return sum(sizes)


def their_averaged_perceptron(epochs: int, threads: int = THREADS) -> Any:
    from sklearn.linear_model import SGDClassifier

    rule = {"penalty": None, "learning_rate": "constant", "eta0": 1}  # what scikit-learn's Perceptron passes
    return SGDClassifier("perceptron", **rule, average=True, max_iter=epochs, tol=None, n_jobs=threads)


def their_perceptron(epochs: int, threads: int = THREADS) -> Any:
    from sklearn.linear_model import Perceptron

    return Perceptron(max_iter=epochs, tol=None, n_jobs=threads)


def torch_network(widths: list[int]) -> Any:
    from torch import nn

    return nn.Sequential(
        *[layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())][:-1]
    )


def torch_twin(model: Any) -> Any:
    """A PyTorch network with the weights of a fitted scikit-learn one."""
    import torch

    network = torch_network([len(model.coefs_[0]), *map(len, model.intercepts_)])
    for layer, weights, biases in zip(network[::2], model.coefs_, model.intercepts_, strict=True):
        layer.weight.data, layer.bias.data = torch.tensor(weights.T.copy()).float(), torch.tensor(biases).float()
    return network


def network_trainers(
    train: Labelled, test: Labelled, hidden: tuple[int, ...], optimizer: str, rate: float, batch_size: int, threads: int
) -> dict[str, Job]:
    """One pass of a new network in PyTorch and in scikit-learn, and its accuracy on `test`.

    Both start from Glorot's weights, as ours does. PyTorch runs batches of 1 best on one thread.
    """
    import torch
    from sklearn.neural_network import MLPClassifier

    (X, y), classes = train, np.unique(train[1])
    inputs, test_inputs = (torch.tensor(np.ascontiguousarray(rows, np.float32)) for rows in (X, test[0]))
    labels = torch.tensor(np.searchsorted(classes, y))

    def torch_epoch() -> Any:
        torch.set_num_threads(1 if batch_size == 1 else threads)
        torch.manual_seed(0)
        network = torch_network([X.shape[1], *hidden, len(classes)])
        for layer in network[::2]:
            torch.nn.init.xavier_uniform_(layer.weight)
        stepper = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer](network.parameters(), rate, fused=True)
        for start in range(0, len(y), batch_size):
            stepper.zero_grad()
            rows = slice(start, start + batch_size)
            torch.nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
            stepper.step()
        return network

    def sklearn_epoch() -> Any:
        plain = {"alpha": 0, "momentum": 0, "shuffle": False, "random_state": 0, "learning_rate_init": rate}
        model = MLPClassifier(hidden, solver=optimizer, batch_size=min(batch_size, len(y)), **plain)
        return model.partial_fit(X, y, classes=classes)

    return {
        "PyTorch": Job(
            torch_epoch, len(y), lambda net: np.mean(classes[net(test_inputs).argmax(1).numpy()] == test[1])
        ),
        "scikit-learn": Job(sklearn_epoch, len(y), lambda model: model.score(*test)),
    }
