"""The fly hash as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from sdrml._core.catalogue import public
from sdrml._core.checks import check_choice, check_int, check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, column_moments
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads
from sdrml.encoders.base import Encoder
from sdrml.encoders.hasher import Hasher, PCAHasher, SparseHasher
from sdrml.storage.state import State

FEWEST_SPARSE_FEATURES = 8  # with d features there are only 2^d different units
ENOUGH_ROWS = 16  # to say that a feature does not vary


@public("sdrml")
class FlyHash(Encoder):
    """Turn vectors into sparse codes, such that similar vectors share many bits.

    A row's code does not depend on the other rows in its batch, nor on the number of threads.

    Parameters
    ----------
    sdr_size : int, default 2048
        The number of units, and so of bits.
    sdr_len : int, default 32
        How many of the strongest units are ON.
    expansion : {"pca", "sparse"}, default "pca"
        "pca" reduces to `n_components` lightly whitened principal components and expands those in random directions; it
        needs 2 features or more. "sparse" is the classic form, in which each input reaches `spread` units; it needs 8
        or more.
    n_components : int, default 48
        The principal components that "pca" keeps.
    residual : float, default 0.1
        The strength, from 0 to 1, with which "pca" also encodes what the components leave out. With 0, later rows that
        differ only in other directions all get one code.
    spread : int or None, default None
        Units per input for "sparse". None is a twentieth of them, or more if inputs are few.
    random_state : int, Generator, RandomState or None, default 0
        The seed. None draws a new one.
    n_threads : int or None, default None
        None uses every core. The result does not depend on it.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml import FlyHash
    >>> X = np.random.default_rng(0).random((100, 20))
    >>> code, near = FlyHash().fit(X).encode([X[0], X[0] + 0.01])
    >>> len(set(code) & set(near)) > 24
    True
    """

    _hasher: Hasher

    def __init__(
        self,
        sdr_size: int = 2048,
        sdr_len: int = 32,
        *,
        expansion: str = "pca",
        n_components: int = 48,
        residual: float = 0.1,
        spread: int | None = None,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.sdr_size = sdr_size
        self.sdr_len = sdr_len
        self.expansion = expansion
        self.n_components = n_components
        self.residual = residual
        self.spread = spread
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the projection and the gains from a sample of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml import FlyHash
        >>> X = np.random.default_rng(0).random((100, 20))
        >>> FlyHash().fit(X).n_features_in_
        20
        """
        sdr_size = check_int("sdr_size", self.sdr_size, 2, 1 << 20)
        sdr_len = check_int("sdr_len", self.sdr_len, 1, sdr_size)
        X, seed = self._check_X(X, reset=True), draw_seed(self.random_state)
        expansion = check_choice("expansion", self.expansion, ("pca", "sparse"))
        _check_width(X, expansion)
        if expansion == "pca":
            n_components = check_int("n_components", self.n_components, 1)
            residual = check_real("residual", self.residual, 0, 1)
            self._hasher = PCAHasher.fit(
                X, sdr_size, sdr_len, seed, self.n_threads, n_components=n_components, residual=residual
            )
        else:
            self._hasher = SparseHasher.fit(X, sdr_size, sdr_len, self.spread, seed, self.n_threads)
        return self

    @reads
    def encode(self, X: Any, sdr_len: int | None = None) -> np.ndarray:
        """The codes as bit positions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        sdr_len : int, optional
            Another length than that of the fit. A shorter code is a subset of a longer one.

        Returns
        -------
        ndarray of shape (n_samples, sdr_len)
            int32, each row ascending.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml import FlyHash
        >>> X = np.random.default_rng(0).random((100, 20))
        >>> FlyHash().fit(X).encode(X, sdr_len=8).shape
        (100, 8)
        """
        X = self._check_X(X)
        return self._hasher.encode(X, [self.sdr_len if sdr_len is None else sdr_len], self.n_threads)[0]

    @reads
    def transform(self, X: Any) -> csr_matrix:
        """The codes as a binary matrix.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        CSR matrix of shape (n_samples, sdr_size)

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml import FlyHash
        >>> X = np.random.default_rng(0).random((100, 20))
        >>> FlyHash().fit(X).transform(X).shape
        (100, 2048)
        """
        codes = self.encode(X)
        return self._as_csr(codes.ravel(), np.arange(len(codes) + 1) * codes.shape[1])

    @property
    def gains_(self) -> np.ndarray:
        """A factor on each unit, learned so that all bits are ON about equally often. Its shape is (sdr_size,).

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml import FlyHash
        >>> X = np.random.default_rng(0).random((100, 20))
        >>> FlyHash(512).fit(X).gains_.shape
        (512,)
        """
        return self._hasher.gains

    def _fitted_state(self) -> dict[str, Any]:
        return {"hasher": self._hasher.state()}

    def _restore_fitted(self, state: State) -> None:
        self._hasher = Hasher.from_state(state.part("hasher"), self.n_features_in_)

    @property
    def _n_features_out(self) -> int:
        return len(self.gains_)


def _check_width(X: Matrix, expansion: str) -> None:
    """A fly hash encodes a direction, and too few features have too few directions."""
    n_varying = X.shape[1]
    if X.shape[0] >= ENOUGH_ROWS and _n_varying(X[:ENOUGH_ROWS]) < FEWEST_SPARSE_FEATURES:
        n_varying = _n_varying(X) or n_varying
    found = f"X has {n_varying} feature(s)" + " that vary" * (n_varying < X.shape[1])
    if n_varying == 1:
        raise ValueError(
            f"{found}, but FlyHash needs at least 2 for overlap to follow distance; "
            "encode a single number with sdrml.ScalarEncoder"
        )
    if expansion == "sparse" and n_varying < FEWEST_SPARSE_FEATURES:
        raise ValueError(
            f"{found}, but expansion='sparse' needs at least {FEWEST_SPARSE_FEATURES} to tell rows apart; "
            "use expansion='pca' or sdrml.ScalarEncoder"
        )


def _n_varying(X: Matrix) -> int:
    return int(np.count_nonzero(column_moments(X)[1]))
