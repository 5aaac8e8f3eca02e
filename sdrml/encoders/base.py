"""What the encoders share: codes as a sparse matrix, for pipelines."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from sdrml.storage.estimators import PersistentEstimator


class Encoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, PersistentEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _as_csr(self, bits: np.ndarray, offsets: Any) -> csr_matrix:
        shape = (len(offsets) - 1, self._n_features_out)
        matrix = csr_matrix((np.ones(len(bits), np.float32), bits, offsets), shape=shape)
        matrix.has_canonical_format = True
        return matrix
