"""Fit a model to samples that were read from a file, with the preparation that they need."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from sdrml._core.terminal import progress, table
from sdrml.cli.encoding import best_recipe, useless_columns
from sdrml.cli.evaluate import assess
from sdrml.cli.predictor import Predictor, as_table

if TYPE_CHECKING:
    from sdrml.datasets.columns import Roles
    from sdrml.datasets.reader import Part

MIN_EMBEDDING_WIDTH = 32
UNIT_SAMPLE_ROWS = 1000
WIDEST, NARROWEST = 10, 0.25  # the ranges of an embedding's columns, as multiples of the typical one
MANY_CLASSES, LONE_SHARE = 20, 0.25  # numbers that are more classes, with this share seen only once, are quantities

NEIGHBOUR_COUNTS = (60, 150)  # that are tried beside the default
TUNING_FOLDS, TUNING_ROWS, MIN_TUNING_ROWS = 5, 1000, 100
WORTHWHILE = 0.99  # more neighbours are slower, so they must bring the error down to this share


@dataclass
class Recipe:
    """How to make a model from samples. `steps` are the estimators, not yet fitted, that follow the preparation."""

    steps: list[Any]
    notes: dict[str, Any]
    roles: "Roles | None"  # None unless the samples come from a table
    scale: bool
    tunes_neighbours: bool
    record_encoder: Any = None  # not yet fitted; if there is one, it is the whole preparation
    drops_useless: bool = False  # whether that encoder leaves out the columns on which no class depends
    rivals: list["Recipe"] = field(default_factory=list)  # one of them is used if it does better on held-out rows

    def fit(self, data: "Part", validation: "Part | None" = None) -> Predictor:
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline

        if self.rivals:
            best, is_useless = best_recipe([replace(self, rivals=[]), *self.rivals], data)
            predictor = best.fit(data)
            predictor.is_useless = is_useless
            return predictor
        predictor = Predictor(None, dict(self.notes))
        X = self._prepare(predictor, data)
        steps = [clone(step) for step in self.steps]
        extras: dict[str, Any] = {} if data.qid is None else {"qid": data.qid}
        if validation:
            X_valid = predictor.features(validation)
            X_valid = predictor.preparer.transform(X_valid) if predictor.preparer else X_valid
            extras["validation"] = X_valid, validation.y, validation.qid
        if hasattr(X, "setflags"):
            X.setflags(write=False)  # so that a memory keeps it with no copy
        with progress("Training", None, not hasattr(steps[-1], "progress")):
            if self.tunes_neighbours and predictor.preparer:
                steps[-1].set_params(n_neighbors=_best_neighbour_count(steps[-1], X, data.y))
            (steps[0] if len(steps) == 1 else make_pipeline(*steps)).fit(X, data.y, **extras)
        steps = [predictor.preparer, *steps] if predictor.preparer else steps
        return Predictor(steps[0] if len(steps) == 1 else make_pipeline(*steps), predictor.notes)

    def _prepare(self, predictor: Predictor, data: "Part") -> Any:
        """Give the predictor a preparer, or for pixels and embeddings only the values that fill blanks. Returns X."""
        from sdrml.encoders.preparer import TablePreparer, medians

        if self.record_encoder is not None:
            return self._encode_records(predictor, data)
        if self.roles is None:
            return data.X
        kinds = _kinds(self.roles)
        spans = zip(self.roles.spans(), self.roles.kinds, strict=True)
        numbers = [span.start for span, kind in spans if kind == "number"]
        sample = data.X[:: len(data) // UNIT_SAMPLE_ROWS + 1][:, numbers]
        scale = self.scale and bool(numbers) and not _share_one_unit(sample)
        if not scale and not data.texts and "time" not in kinds:
            predictor.notes["fill"] = medians(data.X).tolist()
            return predictor.features(data)
        widths = [column.width for column in self.roles.of_kind("vector")]
        features = as_table(_categorical(data), kinds, widths, self.notes.get("feature_names"))
        predictor.preparer = TablePreparer(scale, n_threads=self.steps[-1].n_threads).fit(features, data.y)
        return predictor.preparer.transform(features)

    def _encode_records(self, predictor: Predictor, data: "Part") -> Any:
        from sklearn.base import clone

        from sdrml.encoders.date import PARTS, TREND, DateEncoder

        kinds = _kinds(self.roles) if self.roles else ["number"] * data.X.shape[1]
        names = self.notes.get("feature_names")
        records, encoder = as_table(_categorical(data), kinds, [], names), clone(self.record_encoder)
        keys = names or range(len(kinds))
        # The reader gives times in UTC, so the saved model must read them on that clock in Python too.
        dates = DateEncoder(encoder.sdr_size, encoder.sdr_len, parts=(*PARTS, TREND), timezone="UTC")
        chosen: dict[Any, Any] = {key: dates for key, kind in zip(keys, kinds, strict=True) if kind == "time"}
        encoder.set_params(encoders=chosen or None).fit(records)
        if self.drops_useless and (useless := useless_columns(encoder, records, data.y)):
            encoder.set_params(encoders=chosen | {keys[place]: "drop" for place in useless}).fit(records)
        predictor.preparer = encoder
        return encoder.transform(records)


def _kinds(roles: "Roles") -> list[str]:
    """The kind of each feature, as `as_table` names them."""
    return ["time" if kind == "number" and column.is_date else kind for column, kind in roles.with_kinds()]


def _categorical(data: "Part") -> "Part":
    """As dictionaries, categories stay categories even if they are dates or numbers."""
    return replace(data, texts=[cells.dictionary_encode() for cells in data.texts])


def cross_validate(recipe: Recipe, data: "Part", n_folds: int, seed: int, by_class: bool) -> tuple[dict[str, Any], str]:
    """Each figure's mean, deviation and value in every fold, and the same as text. A fold prepares its own table."""
    import warnings

    import numpy as np
    from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

    groups = None if data.qid is None else data.qid.astype(str)
    splitter = StratifiedKFold if by_class else KFold if groups is None else GroupKFold
    n_units, unit = (len(data), "samples") if groups is None else (len(set(groups)), "queries")
    if by_class:
        n_units, unit = int(np.unique(data.y, return_counts=True)[1].max()), "samples in the largest class"
    if not 2 <= n_folds <= n_units:
        raise ValueError(f"--cv {n_folds} must be at least 2, and at most the {n_units:,} {unit}")
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer rows than there are folds
        folds = list(splitter(n_folds, shuffle=True, random_state=seed).split(data.y, data.y, groups))
    scores = [assess(recipe.fit(data.take(train)), data.take(test), None)[0] for train, test in folds]
    figures = {}
    for name in scores[0]:
        values = [fold.get(name) for fold in scores]
        if all(isinstance(value, float) for value in values):
            figures[name] = {"mean": np.array(values).mean(), "std": np.array(values).std(), "folds": values}
    rows = [[name, f"{figure['mean']:.4f}", f"{figure['std']:.4f}"] for name, figure in figures.items()]
    return figures, table([f"{n_folds}-fold cross-validation", "mean", "deviation"], rows)


def check_classes(y: Any, title: str, insisted: bool) -> None:
    """Refuse labels that would make false classes: quantities such as prices, and one word in two spellings."""
    import numpy as np

    labels, counts = np.unique(y, return_counts=True) if y.dtype != object else _text_counts(y)
    try:
        numbers = labels.astype(float)
    except ValueError:
        if not insisted:
            _check_spellings(labels.tolist(), title)
        return
    are_fractions = y.dtype.kind == "f" and (numbers % 1 != 0).any()
    are_many = len(labels) > MANY_CLASSES and (counts == 1).mean() >= LONE_SHARE
    if are_fractions or (are_many and not insisted):
        otherwise = "" if are_fractions else ", or add --classes if each is a class"
        raise ValueError(
            f"{title} has {len(labels):,} different numbers in {len(y):,} rows, so it is a quantity and not classes;"
            f" train a regressor with `sdrml train mlp --regression`{otherwise}"
        )


def _check_spellings(labels: list[str], title: str) -> None:
    """A word in two cases is probably one class, whereas single letters and short codes may well be two."""
    first_spelling: dict[str, str] = {}
    for label in labels:
        if len(label) > 2 and (first := first_spelling.setdefault(label.casefold(), label)) != label:
            raise ValueError(
                f"{title} has both {first[:40]!r} and {label[:40]!r}; spell them alike, or add --classes to keep both"
            )


def _best_neighbour_count(memory: Any, X: Any, y: Any) -> int:
    """How many neighbours should vote. Labels that the features only partly decide, as in most tables, need many.

    Each count is judged on held-out rows by the squared error of its probabilities, which varies less than accuracy.
    """
    import numpy as np
    from sklearn.base import clone

    if len(y) < MIN_TUNING_ROWS:
        return int(memory.n_neighbors)
    errors = dict.fromkeys((memory.n_neighbors, *NEIGHBOUR_COUNTS), 0.0)
    held_out = np.random.default_rng(0).permutation(len(y))[:TUNING_ROWS]
    for rows in np.array_split(held_out, -(-TUNING_FOLDS * len(held_out) // len(y))):
        X_rest, y_rest = np.delete(X, rows, axis=0), np.delete(y, rows)
        for count in errors:  # each needs a fit of its own, which learns how to weigh that many votes
            model = clone(memory).set_params(n_neighbors=count).fit(X_rest, y_rest)
            errors[count] += float(np.sum((model.predict_proba(X[rows]) - (y[rows, None] == model.classes_)) ** 2))
    return int(next(count for count, error in errors.items() if WORTHWHILE * error <= min(errors.values())))


def _text_counts(y: Any) -> tuple[Any, Any]:
    """As `np.unique` with counts, which would sort every row's text."""
    from collections import Counter

    import numpy as np

    counts = Counter(y.tolist())
    return np.array(list(counts), object), np.array(list(counts.values()))


def _share_one_unit(X: Any) -> bool:
    """Whether columns are the pixels of an image or the components of an embedding, whose own scale is the fair one."""
    import numpy as np

    from sdrml.datasets.label_guess import MIN_PIXELS

    if X.shape[1] < MIN_EMBEDDING_WIDTH:
        return False
    low, high = np.fmin.reduce(X).astype(float), np.fmax.reduce(X).astype(float)
    varies = high > low
    if not varies.any():
        return True
    ranges = (high - low)[varies]
    if (
        X.shape[1] >= MIN_PIXELS
        and (ranges >= 0.5 * ranges.max()).mean() >= 0.5
        and np.ptp(low[varies]) <= ranges.max()
    ):
        return True  # most pixels go from about black to about white, and those at the edge hardly change
    typical = np.median(ranges)
    return bool(ranges.max() <= WIDEST * typical and np.quantile(ranges, 0.02) >= NARROWEST * typical)
