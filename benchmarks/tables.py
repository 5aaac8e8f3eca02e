"""Ordinary tables, with the faults that users' tables have. Each maker takes a generator and returns X and y."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import datasets

Table = tuple[np.ndarray, np.ndarray]
Maker = Callable[[np.random.Generator], Table]
N_ROWS = 3000


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def bundled(load: Callable[..., Any]) -> Maker:
    return lambda rng: load(return_X_y=True)


def three_classes(rng: np.random.Generator, n_features: int = 10) -> Table:
    """Gaussian features; the class is the largest of three random linear scores, with a little noise."""
    X = rng.standard_normal((N_ROWS, n_features))
    return X, (X @ rng.standard_normal((n_features, 3)) + 0.3 * rng.standard_normal((N_ROWS, 3))).argmax(axis=1)


def clusters(rng: np.random.Generator, shares: tuple[float, ...] = (0.5, 0.5)) -> Table:
    options = {"n_informative": 6, "n_classes": len(shares), "weights": [*shares], "class_sep": 1.5, "flip_y": 0.005}
    X, y = datasets.make_classification(N_ROWS, 20, random_state=_seed(rng), **options)
    return X, y


def smooth_target(rng: np.random.Generator) -> Table:
    X, y = datasets.make_friedman1(N_ROWS, noise=1, random_state=_seed(rng))
    return X, y


def linear_target(rng: np.random.Generator) -> Table:
    X = rng.standard_normal((N_ROWS, 8))
    return X, X @ rng.standard_normal(8) + 0.3 * rng.standard_normal(N_ROWS)


def sum_of_skewed(rng: np.random.Generator) -> Table:
    """The target follows long-tailed features themselves, and not their logarithms."""
    X = rng.lognormal(0, 1, (N_ROWS, 6))
    return X, X @ rng.standard_normal(6) + 0.3 * rng.standard_normal(N_ROWS)


def census(rng: np.random.Generator) -> Table:
    """One-hot columns, an age and a log-normal income."""
    job, region = rng.integers(20, size=N_ROWS), rng.integers(8, size=N_ROWS)
    age, wealth = rng.integers(18, 80, N_ROWS), rng.standard_normal(N_ROWS)
    X = np.column_stack([np.eye(20)[job], np.eye(8)[region], age, np.exp(10 + wealth)])
    return X, 0.7 * rng.standard_normal(20)[job] + (age - 50) / 40 + wealth


def word_counts(rng: np.random.Generator) -> Table:
    y, common = rng.integers(4, size=N_ROWS), 3 / np.arange(3, 303)
    return rng.poisson(common * rng.lognormal(0, 0.7, (4, 300))[y] * rng.lognormal(0, 0.7, (N_ROWS, 1))), y


def changed(make: Maker, change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Maker:
    def make_changed(rng: np.random.Generator) -> Table:
        X, y = make(rng)
        return change(X, rng), y

    return make_changed


def above_median(make: Maker) -> Maker:
    def make_classes(rng: np.random.Generator) -> Table:
        X, y = make(rng)
        return X, y > np.median(y)

    return make_classes


def with_code(share: float, code: float) -> Callable[[np.ndarray, np.random.Generator], np.ndarray]:
    return lambda X, rng: np.where(rng.random(X.shape) < share, code, X)


def mixed_units(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.asarray((X + rng.choice([0, 100], X.shape[1])) * 10.0 ** rng.integers(-5, 6, X.shape[1]))


def wild_cells(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(X * np.where(rng.random(X.shape) < 0.01, 100, 1))


# By name: the maker, and how many rows train. The others test.
CLASSIFICATION: dict[str, tuple[Maker, int]] = {
    "small: iris": (bundled(datasets.load_iris), 75),
    "small: wine": (bundled(datasets.load_wine), 90),
    "small: breast cancer": (bundled(datasets.load_breast_cancer), 200),
    "small: digits": (bundled(datasets.load_digits), 200),
    "small: circles": (lambda rng: datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=_seed(rng)), 60),
    "small: noisy moons": (lambda rng: datasets.make_moons(1000, noise=0.3, random_state=_seed(rng)), 100),
    "small: 50 features": (lambda rng: three_classes(rng, 50), 100),
    "skewed: log-normal": (changed(three_classes, lambda X, rng: np.exp(2 * X)), 1000),
    "skewed: a sum of log-normals": (above_median(sum_of_skewed), 1000),
    "skewed: one-hot and income": (above_median(census), 1000),
    "skewed: word counts": (word_counts, 1000),
    "outliers: a few cells of 9999": (changed(three_classes, with_code(0.0005, 9999)), 1000),
    "outliers: -9999 in 5% of cells": (changed(clusters, with_code(0.05, -9999)), 1000),
    "outliers: 1% of cells times 100": (changed(clusters, wild_cells), 1000),
    "unscaled: near 0.001": (changed(three_classes, lambda X, rng: X / 1000), 1000),
    "unscaled: offset by 10,000": (changed(three_classes, lambda X, rng: X + 10_000), 1000),
    "unscaled: mixed units": (changed(clusters, mixed_units), 1000),
    "imbalanced: 5% positive": (lambda rng: clusters(rng, (0.95, 0.05)), 1000),
    "imbalanced: four classes": (lambda rng: clusters(rng, (0.75, 0.15, 0.06, 0.04)), 1000),
}
REGRESSION: dict[str, tuple[Maker, int]] = {
    "small: diabetes": (bundled(datasets.load_diabetes), 200),
    "small: Friedman 1": (smooth_target, 100),
    "skewed: log-normal": (changed(linear_target, lambda X, rng: np.exp(2 * X)), 1000),
    "skewed: a sum of log-normals": (sum_of_skewed, 1000),
    "skewed: one-hot and income": (census, 1000),
    "outliers: a few cells of 9999": (changed(smooth_target, with_code(0.0005, 9999)), 1000),
    "unscaled: mixed units": (changed(smooth_target, mixed_units), 1000),
}
