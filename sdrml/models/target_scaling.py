"""Let the targets correct a scaling. From the features alone, a far value that matters looks like an outlier."""

import numpy as np

from sdrml._core.matrix import Matrix, column_moments, column_peaks
from sdrml._core.scaling import Scaling, scaling_sample
from sdrml._core.spread import FEW_VALUES, nonzero_counts

FAR_DEVIATIONS = 5  # a column with a value this far out has a tail
LEAST_EVIDENCE = 25  # rows times squared correlation: five standard errors, which chance hardly ever reaches
TELLING_SHARE = 0.5  # of a class's variance among the clipped rows
ROUNDING = 1e-4  # a squared correlation that is smaller by this much is as good


def for_classes(scaling: Scaling, X: Matrix, targets: np.ndarray | None) -> Scaling:
    """Stop clipping each column in which the clipped values tell classes apart. `targets` is a column of labels."""
    if targets is None or scaling.tails is None or scaling.shift is None:
        return scaling
    sample, labels = scaling_sample(X, targets[:, 0])
    scaled, limits = scaling.transform(sample, 1), scaling.tails[2]
    is_far = abs(scaled) >= limits.min()
    if np.count_nonzero(is_far if isinstance(is_far, np.ndarray) else is_far.data) <= LEAST_EVIDENCE:
        return scaling
    columns = np.flatnonzero(nonzero_counts(is_far) > LEAST_EVIDENCE)
    telling = []
    for column, values, results in zip(columns, _dense(sample, columns).T, _dense(scaled, columns).T, strict=True):
        for clipped in (results >= limits[column], results <= -limits[column]):
            if clipped.sum() > LEAST_EVIDENCE:
                members = labels[clipped, None] == np.unique(labels[clipped])
                closeness = _closeness(values[clipped, None], members).max()
                if closeness > max(TELLING_SHARE, LEAST_EVIDENCE / clipped.sum()):
                    telling.append(column)
    return scaling.straightened(X, np.unique(telling)) if telling else scaling


def for_targets(plain: Scaling, unskewed: Scaling, X: Matrix, targets: np.ndarray) -> Scaling:
    """Give each column with a tail the form that the targets follow most closely: pulled in, logarithmic or straight.

    A price may grow in step with an area, and then a logarithm or a clip would hide what matters most.
    """
    assert plain.tails is not None
    sample, targets = scaling_sample(X, targets)
    scaled = plain.transform(sample, 1)
    is_skewed = unskewed.scale != plain.scale
    is_far = column_peaks(scaled, 1) > np.minimum(FAR_DEVIATIONS * column_moments(scaled)[1], plain.tails[0] * 1.001)
    columns = np.flatnonzero(is_skewed | (is_far & (nonzero_counts(sample) >= FEW_VALUES)))
    if not len(columns):
        return plain
    values = _dense(sample, columns)
    pulled_in, logarithmic, straight = (
        _closeness(form, targets).sum(axis=1)
        for form in (_dense(scaled, columns), _dense(unskewed.transform(sample, 1), columns), values)
    )
    takes_logarithm = np.zeros(X.shape[1], bool)
    takes_logarithm[columns] = logarithmic > pulled_in
    distances = np.abs(values - np.median(values, axis=0))
    has_code = (distances == distances.max(axis=0)).sum(axis=0) > 1  # a tail does not repeat its farthest value
    to_beat = np.maximum(np.maximum(pulled_in, logarithmic) - ROUNDING, LEAST_EVIDENCE / len(targets))
    return plain.merged(unskewed, takes_logarithm).straightened(X, columns[(straight > to_beat) & ~has_code])


def _dense(X: Matrix, columns: np.ndarray) -> np.ndarray:
    part = X[:, columns]
    return np.asarray(part if isinstance(part, np.ndarray) else part.toarray(), np.float64)


def _closeness(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The squared correlations, of shape (n_features, n_targets). What never varies has 0."""
    features, targets = features - features[0], targets.astype(np.float64)
    covariances = np.einsum("ij,ik->jk", features - features.mean(axis=0), targets) / len(targets)
    variances = np.outer(features.var(axis=0), targets.var(axis=0))
    return np.asarray(np.divide(covariances**2, variances, out=np.zeros_like(variances), where=variances > 0))
