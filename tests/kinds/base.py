from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def table(seed, n=200):
    """Sparse counts and three classes, by arithmetic alone so that no library's version changes them."""
    i, j = np.ogrid[seed * n : (seed + 1) * n, :16]
    X = ((i * 7919 + j * 104729) ** 2 % 1009 % 40 * ((i + j) % 3 == 0) + (j == 0)).astype(np.uint8)
    return X, i[:, 0] % 3


QUESTIONS = table(2, 20)[0]


def fit(model, X, y, more=False):
    return (model.partial_fit if more and hasattr(model, "partial_fit") else model.fit)(X, y)


def outputs(model):
    methods = ("predict_proba", "decision_function", "predict", "transform")
    result = next(getattr(model, name) for name in methods if hasattr(model, name))(QUESTIONS)
    return result.toarray() if hasattr(result, "toarray") else result


@dataclass
class Kind:
    make: Callable
    learn: Callable = fit  # (model, X, y, more=False) -> model
    answer: Callable = outputs  # model -> array
    takes_any_table: bool = True  # an estimator of numeric tables, dense or sparse

    def example(self):
        return self.learn(self.make(), *table(0))

    def answer_after_more(self, model):
        return self.answer(self.learn(model, *table(1), more=True))
