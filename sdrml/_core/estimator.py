"""What every encoder and model shares: input checks, and fits that change all or nothing."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from sdrml._core.matrix import Matrix, all_finite, as_matrix, is_plain
from sdrml._core.shared import Owner, P, Shared, T, writes
from sdrml._core.threads import check_threads


def fits(method: Callable[Concatenate[Owner, P], T]) -> Callable[Concatenate[Owner, P], T]:
    """Mark a method that learns. If it raises, the attributes that it set are put back."""

    @functools.wraps(method)
    def all_or_nothing(self: Owner, /, *args: P.args, **options: P.kwargs) -> T:
        before = dict(vars(self))
        try:
            return method(self, *args, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return writes(all_or_nothing)


class Estimator(Shared, BaseEstimator):
    n_threads: int | None
    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _left_unfitted(self) -> Self:
        """End a first `partial_fit` that had nothing to learn from. The next one will again be the first."""
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        return self

    def _check_X(self, X: Any, reset: bool = False) -> Matrix:
        """Check X against the columns seen in fit, or with `reset` remember its columns."""
        state = vars(self)
        if not reset and is_plain(X) and X.shape[1] == state.get("n_features_in_") and "feature_names_in_" not in state:
            return all_finite(X, self.n_threads)
        check_threads(self.n_threads)
        if not reset:
            self._check_fitted()
        if hasattr(X, "columns"):  # wrong names explain more than the values that they lead to
            validate_data(self, X, reset=reset, skip_check_array=True)
            return as_matrix(X, self.n_threads)
        matrix = as_matrix(X, self.n_threads)
        validate_data(self, matrix, reset=reset, skip_check_array=True)
        return matrix
