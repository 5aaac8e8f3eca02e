"""The peers for mixed tables and for metrics. Scripts are timed with these, so each imports only what it needs."""

from typing import Any

import numpy as np
import pandas as pd


def with_weekday(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(day=pd.to_datetime(table["day"]).dt.day_of_week)


def with_category(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({"shop": "category"})


def trees_pipeline(threads: int) -> Any:
    """LightGBM for `untuned.mixed_table`. It takes blanks and categories as they are."""
    from lightgbm import LGBMRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    steps = map(FunctionTransformer, (with_weekday, with_category))
    return make_pipeline(*steps, LGBMRegressor(verbose=-1, n_jobs=threads))


def their_network(epochs: int = 1) -> Any:
    """It has the layers of sdrml's."""
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor(hidden_layer_sizes=(200, 100), max_iter=epochs, random_state=0)


def network_pipeline(epochs: int) -> Any:
    """scikit-learn's network for `untuned.mixed_table`. It gets float32, on which it is quicker."""
    from sklearn.compose import TransformedTargetRegressor, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list("abcd")),
        (OneHotEncoder(sparse_output=False), ["shop", "day"]),
    )
    network = TransformedTargetRegressor(their_network(epochs), transformer=StandardScaler())
    return make_pipeline(FunctionTransformer(with_weekday), columns, FunctionTransformer(np.float32), network)


def half_space_scores(values: np.ndarray) -> np.ndarray:
    """river's HalfSpaceTrees on rows of several metrics. It is told their ranges, which spares it a scaler."""
    from river.anomaly import HalfSpaceTrees

    ranges = zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True)
    trees, scores = HalfSpaceTrees(limits=dict(enumerate(ranges)), seed=0), []
    for row in values.tolist():
        scores.append(trees.score_one(reading := dict(enumerate(row))))
        trees.learn_one(reading)
    return np.array(scores)
