"""Choose what `sdrml train sdr` puts before its learner, by trying what suits the table on held-out rows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sdrml.cli.predictor import Predictor

if TYPE_CHECKING:
    from sdrml.cli.training import Recipe
    from sdrml.datasets.reader import Part

MIN_TRIAL_ROWS, MOST_TRIAL_ROWS, TRIAL_FOLDS, JUDGED_ROWS = 50, 6000, 4, 1000
WORTHWHILE = 0.97  # a later recipe must bring the error down to this share
MOST_SEARCHED_CLASSES = 5  # the commonest so many are searched for the columns that matter


def best_recipe(recipes: list["Recipe"], data: "Part") -> tuple["Recipe", bool]:
    """The recipe with the least error on held-out rows, and whether a constant guess was as good."""
    import numpy as np

    if len(data) < MIN_TRIAL_ROWS:
        return recipes[0], False
    rows = np.random.default_rng(0).permutation(len(data))[:MOST_TRIAL_ROWS]
    folds = np.array_split(np.arange(len(rows)), TRIAL_FOLDS)
    n_folds = -(-JUDGED_ROWS // len(folds[0]))
    splits = [(data.take(np.delete(rows, fold)), data.take(rows[fold])) for fold in folds[:n_folds]]
    errors, guess_errors = np.array([sum(_errors(recipe, *split) for split in splits) for recipe in recipes]).T
    best = int(np.argmax(WORTHWHILE * errors <= errors.min()))
    return recipes[best], bool(0 < guess_errors[best] <= errors[best] < np.inf)


def useless_columns(encoder: Any, records: Any, labels: Any) -> list[int]:
    """The places of the columns on which no class depends; none if that is all of them. `encoder` is fitted."""
    from collections import Counter

    import numpy as np

    from sdrml.memory.codes import as_codes
    from sdrml.models.relevance import SAMPLE_ROWS, fields_of, useful_columns

    rows = np.random.default_rng(0).permutation(len(labels))[:SAMPLE_ROWS]
    keys, _ = fields_of(as_codes(encoder.encode(records.take(rows)), encoder.sdr_size_))
    counts = Counter(labels[rows].tolist())
    searched = counts.most_common(1 if len(counts) == 2 else MOST_SEARCHED_CLASSES)
    is_useful = np.any([useful_columns(keys, 1.0 * (labels[rows] == label)) for label, _ in searched], axis=0)
    useful_bits = keys[0, is_useful].tolist()
    useless = [place for place, bits in enumerate(encoder.bit_ranges_) if not any(bit in bits for bit in useful_bits)]
    return useless if useful_bits else []


def rivals(recipe: "Recipe", flyhash: Any) -> list["Recipe"]:
    """What is tried beside a recipe that has no FlyHash."""
    hashed = replace(recipe, steps=[flyhash, *recipe.steps])
    found = [replace(hashed, record_encoder=None)]
    if hasattr(recipe.steps[-1], "predict_proba"):
        # A classifier only adds up its bits' effects. A FlyHash of the few columns that matter has their combinations.
        found += [replace(recipe, drops_useless=True), replace(hashed, drops_useless=True)]
    return found


def _errors(recipe: "Recipe", training: "Part", held_out: "Part") -> Any:
    """The squared errors of a recipe and of a constant guess."""
    import numpy as np

    try:
        predictor = recipe.fit(training)
    except ValueError:  # as a FlyHash refuses a single column; if all recipes fail, the last fit gives the cause
        return np.full(2, np.inf)
    method = "predict_proba" if hasattr(predictor.learner, "classes_") else "predict"
    outputs = predictor.call(method, predictor.features(held_out)), _wanted(predictor, training.y).mean(axis=0)
    return np.array([np.sum((output - _wanted(predictor, held_out.y)) ** 2) for output in outputs])


def _wanted(predictor: Predictor, y: Any) -> Any:
    """The outputs of a perfect model: the quantities, or a probability of 1 for each row's class."""
    return y[:, None] == predictor.learner.classes_ if hasattr(predictor.learner, "classes_") else y
