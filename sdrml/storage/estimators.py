"""The part of the saved state that all scikit-learn estimators share."""

import inspect
from typing import Any

import numpy as np
import sklearn

from sdrml._core.catalogue import public_base
from sdrml._core.estimator import Estimator
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State


class PersistentEstimator(Persistent, Estimator):
    """Keeps the settings and the columns. A subclass writes `_fitted_state` and `_restore_fitted` for the rest."""

    # scikit-learn sets these.
    feature_names_in_: np.ndarray
    _metadata_request: Any
    _sklearn_output_config: dict[str, str]

    def _fitted_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore_fitted(self, state: State) -> None:
        """The settings and `n_features_in_` are already in place."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        attributes, fitted = vars(self), None
        if self.__sklearn_is_fitted__():
            names = attributes["feature_names_in_"].tolist() if "feature_names_in_" in attributes else None
            fitted = {"n_features": self.n_features_in_, "feature_names": names} | self._fitted_state()
        return {
            "settings": {name: attributes[name] for name in self._default_settings() if name in attributes},
            "requests": self._requests(),
            "output": attributes.get("_sklearn_output_config", {}).get("transform"),
            "fitted": fitted,
        }

    def _restore(self, state: State) -> None:
        settings, defaults = state.value("settings", dict), self._default_settings()
        state.check(settings.keys() <= defaults.keys(), f"unknown settings: {list(settings.keys() - defaults.keys())}")
        self.__dict__.update(defaults | settings)
        if state.has("requests"):
            with sklearn.config_context(enable_metadata_routing=True):
                for method, requests in state.value("requests", dict).items():
                    getattr(self, f"set_{method}_request")(**requests)
        if state.has("output"):
            self.set_output(transform=state.value("output", str))
        if state.has("fitted"):
            fitted = state.part("fitted")
            self.n_features_in_ = fitted.integer("n_features", 1)
            if fitted.has("feature_names"):
                self.feature_names_in_ = np.array(fitted.items("feature_names", str), object)
                fitted.check(len(self.feature_names_in_) == self.n_features_in_, "each feature needs one name")
            self._restore_fitted(fitted)

    @classmethod
    def _default_settings(cls) -> dict[str, Any]:
        parameters = inspect.signature(public_base(cls).__init__).parameters  # type: ignore[misc]
        return {name: parameter.default for name, parameter in parameters.items() if name != "self"}

    def _requests(self) -> dict[str, dict[str, Any]] | None:
        """What `set_fit_request` and its like were told, by method."""
        if "_metadata_request" not in vars(self):
            return None
        setters = [name for name in dir(type(self)) if name.startswith("set_") and name.endswith("_request")]
        methods = [name.removeprefix("set_").removesuffix("_request") for name in setters]
        routing = self.get_metadata_routing()
        return {method: dict(getattr(routing, method).requests) for method in methods}
