"""Learn, for each feature, the value above which naive Bayes takes it as ON."""

import numpy as np

from sdrml._core.matrix import Matrix, sample_rows
from sdrml._core.scaling import Scaling

FEW_FEATURES = 16  # with up to this many, flags aside, each cut matters enough to be chosen by the labels
MOST_FEATURES = 256  # flags included
FEW_CLASSES = 32
N_CUTS = 11
SAMPLE_ROWS = 512
LEAST_GAIN = 4.0  # in log likelihood over the sample; noise alone seldom gains this much
SMOOTHING = 0.5


def learned_thresholds(X: Matrix, labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
    """A float64 threshold per feature, or None if all are 0.

    It is the feature's robust middle, which is 0 for flags, pixels and counts that are mostly zeros.
    """
    picked, shares = _picked_rows(len(labels), weights)
    sample = X[picked]
    thresholds = Scaling.fit(sample, 1, unskew=True).middles()
    classes, sample_labels = np.unique(labels[picked], return_inverse=True)
    if X.shape[1] <= MOST_FEATURES and 1 < len(classes) <= FEW_CLASSES:
        sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
        measured = np.flatnonzero(((sample > sample.min(axis=0)) & (sample < sample.max(axis=0))).any(axis=0))
        if 0 < len(measured) <= FEW_FEATURES:
            members = np.eye(len(classes))[sample_labels].T * shares
            thresholds = _improved(thresholds, measured, sample.astype(np.float64), members.astype(np.float32))
    return thresholds if thresholds.any() else None


def _picked_rows(n_rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and how much each counts. Whole weights are taken as so many copies of their rows."""
    rng = np.random.default_rng(0)
    if weights is not None and (weights == weights.round()).all() and 0 < weights.sum() < 2**53:
        ends = weights.cumsum()
        copies = np.sort(rng.choice(int(ends[-1]), min(int(ends[-1]), SAMPLE_ROWS), replace=False))
        return np.searchsorted(ends, copies, side="right"), np.ones(len(copies))
    picked = sample_rows(np.arange(n_rows), SAMPLE_ROWS, rng)
    return picked, np.ones(len(picked)) if weights is None else weights[picked] / weights[picked].mean()


def _improved(thresholds: np.ndarray, features: np.ndarray, sample: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Move the threshold of each of `features` to the cut that best predicts the labels, given all the others.

    So two features that tell the same story get different cuts, and together part three classes.
    `members`, of shape (n_classes, n_samples), has each sample's weight in its own class and 0 in the others.
    """
    sizes = members.sum(axis=1, keepdims=True).clip(1e-30)

    def evidence(on: np.ndarray) -> np.ndarray:
        """From ON flags (n_cuts, n_samples), log P(flag | class) as (n_cuts, n_classes, n_samples)."""
        chance = ((on.astype(np.float32) @ members.T)[:, :, None] + SMOOTHING) / (sizes + 2 * SMOOTHING)
        return np.where(on[:, None], np.log(chance), np.log1p(-chance))

    ordered, n = np.sort(sample, axis=0), len(sample)
    places = np.arange(1, N_CUTS + 1) * (n - 1) // (N_CUTS + 1)
    cuts = np.vstack([thresholds, (ordered[places] + ordered[places + 1]) / 2])  # the first is the present one
    current = evidence((sample > thresholds).T)
    scores, improved = np.log(sizes) + current.sum(axis=0), thresholds.copy()
    for feature in features:
        trials = scores - current[feature] + evidence(sample[:, feature] > cuts[:, feature, None])
        trials -= trials.max(axis=1, keepdims=True)
        log_posteriors = trials - np.log(np.exp(trials).sum(axis=1, keepdims=True))
        likelihood = (log_posteriors * members).sum(axis=(1, 2))
        best = likelihood.argmax()
        if likelihood[best] > likelihood[0] + LEAST_GAIN:
            improved[feature], scores = cuts[best, feature], trials[best]
    return improved
