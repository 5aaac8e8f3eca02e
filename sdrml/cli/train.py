import dataclasses
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from sdrml._core.terminal import printable, progress
from sdrml.cli import inputs
from sdrml.cli.encoding import rivals
from sdrml.cli.evaluate import assess
from sdrml.cli.options import (
    Data,
    Decimal,
    Encoding,
    Feature,
    Header,
    IdColumn,
    Ignore,
    Json,
    LabelColumn,
    Plot,
    QidColumn,
    Quotes,
    Seed,
    Threads,
    given,
)
from sdrml.cli.output import check_binary_output, check_outputs, counted, save_and_show, show, tell
from sdrml.cli.predictor import count_blanks
from sdrml.cli.training import Recipe, check_classes, cross_validate

CLASSES = {
    "memory": "MemoryClassifier", "mlp": "MLPClassifier", "naive-bayes": "NaiveBayes", "perceptron": "Perceptron",
    "sdr": "SDRClassifier", "ranknet": "RankNet",
}  # fmt: skip
REGRESSORS = {"mlp": "MLPRegressor", "sdr": "SDRRegressor"}
ENCODERS = {"flyhash": "FlyHash", "pooler": "SpatialPooler", "record": "RecordEncoder"}
MOST_RECORD_COLUMNS = 128  # the time of an SDRRegressor grows with the square of their number
MOST_PLAIN_COLUMNS = 512  # up to so many, an SDRRegressor may take a prepared table with no encoder before it
Model = StrEnum("Model", {name: name for name in CLASSES})  # type: ignore[misc]
Encoder = StrEnum("Encoder", {name: name for name in ENCODERS})  # type: ignore[misc]
FLAGS = {"hidden_layer_sizes": "hidden", "n_neighbors": "neighbors"}  # where an option's name is not the parameter's


def train(
    model: Annotated[Model, Argument(metavar="MODEL", help=f"One of {', '.join(CLASSES)}.")],
    data: Data,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Where to save the model.")] = None,
    test: Annotated[Path | None, Option(metavar="DATA", help="Score on this; a split brings its own.")] = None,
    cv: Annotated[int | None, Option(metavar="N", help="Cross-validate in N folds; -o is then optional.")] = None,
    regression: Annotated[
        bool | None, Option("--regression/--classes", help="Whether the labels are quantities (mlp, sdr) or classes.")
    ] = None,
    epochs: Annotated[int | None, Option(help="mlp, perceptron, sdr, ranknet.")] = None,
    learning_rate: Annotated[float | None, Option(help="mlp, perceptron, sdr, ranknet.")] = None,
    hidden: Annotated[str | None, Option(help="mlp, ranknet: layer widths, such as 200,100.")] = None,
    optimizer: Annotated[str | None, Option(help="mlp, ranknet: adam, sgd or rmsprop.")] = None,
    batch_size: Annotated[int | None, Option(help="mlp, ranknet.")] = None,
    dropout: Annotated[float | None, Option(help="mlp, ranknet.")] = None,
    validation_fraction: Annotated[float | None, Option(help="mlp: hold out this share, and stop early.")] = None,
    validation: Annotated[Path | None, Option(metavar="DATA", help="ranknet: keep the epoch best on this.")] = None,
    lambdarank: Annotated[bool | None, Option("--lambdarank", help="ranknet: weight pairs by NDCG.")] = None,
    zero_based: Annotated[bool | None, Option("--zero-based", help="libsvm, LETOR: features start at 0.")] = None,
    neighbors: Annotated[int | None, Option(help="memory: how many neighbours vote.")] = None,
    rescore: Annotated[bool | None, Option(help="memory: re-rank by exact distance.")] = None,
    alpha: Annotated[float | None, Option(help="naive-bayes: smoothing.")] = None,
    threshold: Annotated[float | None, Option(help="naive-bayes: a value above this is ON.")] = None,
    encoder: Annotated[Encoder | None, Option(help="sdr: by default, what does best on held-out rows.")] = None,
    sdr_size: Annotated[int | None, Option(help="sdr: the fly hash's bits, or a record's per number.")] = None,
    sdr_len: Annotated[int | None, Option(help="sdr: how many of those are ON.")] = None,
    label: LabelColumn = None,
    id_column: IdColumn = None,
    qid: QidColumn = None,
    ignore: Ignore = None,
    feature: Feature = None,
    category: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column whose numbers are categories; may be repeated.")
    ] = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quotes = True,
    encoding: Encoding = None,
    seed: Seed = None,
    threads: Threads = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Train a model and save it. --plot draws its learning curve, or else a confusion matrix."""
    import time

    from sdrml.datasets.columns import Schema
    from sdrml.datasets.options import Purpose
    from sdrml.datasets.reader import Reader

    if output is None and cv is None:
        raise BadParameter("give -o FILE to save the model, or --cv N only to score it")
    check_outputs([output], [*data, test, validation], plot)
    check_binary_output(output)
    _refuse(model, {} if model == "ranknet" else given(validation=validation, qid=qid))
    _refuse(model, {} if model == "sdr" else given(encoder=encoder, sdr_size=sdr_size, sdr_len=sdr_len))
    _refuse(model, {"regression": True} if regression and model not in REGRESSORS else {})
    purpose = Purpose.RANKING if model == "ranknet" else Purpose.VALUES if regression else Purpose.CLASSES
    settings = given(
        epochs=epochs, learning_rate=learning_rate, hidden_layer_sizes=_widths(hidden), optimizer=optimizer,
        batch_size=batch_size, dropout=dropout, validation_fraction=validation_fraction, lambdarank=lambdarank,
        n_neighbors=neighbors, rescore=rescore, alpha=alpha, threshold=threshold,
    )  # fmt: skip
    common = given(random_state=seed, n_threads=threads, progress=True)
    steps = [_build((REGRESSORS if regression else CLASSES)[model], model, settings, common)]
    options = inputs.reading_options(
        label, id_column=id_column, qid=qid, ignore=ignore, features=feature, categories=category, header=header,
        decimal=decimal, quotes=quotes, encoding=encoding, zero_based=zero_based, n_threads=threads, fills_blanks=True,
    )  # fmt: skip
    with progress("Reading", None, True):
        reader, training, testing = _read(data, options, purpose)
    record_encoder, tries_rivals = None, False
    if model == "sdr":
        sizes = given(sdr_size=sdr_size, sdr_len=sdr_len)
        name = _encoder_name(encoder, bool(sizes), bool(regression), reader, training)
        tries_rivals = encoder is None and name != "flyhash"
        if name is not None:
            shape = reader.image_shape if name == "pooler" else None
            coder = _build(ENCODERS[name], encoder or model, sizes | given(input_shape=shape), common)
            record_encoder, steps = (coder, steps) if name == "record" else (None, [coder, *steps])
    figures, lines = _describe(model, reader, training)
    if purpose is Purpose.CLASSES:
        check_classes(training.y, reader.roles.label.title if reader.roles else "the label", regression is False)
    if threshold is not None:
        _check_threshold(threshold, training)

    # The other sets are read before the long wait, so that a mistake in one shows at once.
    later = dataclasses.replace(options, n_features=figures["features"], features=(), categories=())
    # Only a table leaves values with which to fill blanks.
    later = dataclasses.replace(later, inherited=bool(reader.roles), fills_blanks=bool(reader.roles))
    schema = reader.schema or Schema()
    testing = inputs.read_labelled(Reader([test], later, purpose, schema)) if test else testing
    valid = inputs.read_labelled(Reader([validation], later, purpose, schema)) if validation else None

    # A threshold is in the user's own units, so then the numbers keep them.
    notes, tunes = schema.as_notes() | given(zero_based=zero_based), model == "memory" and neighbors is None
    recipe = Recipe(
        steps, notes, reader.roles, scale=threshold is None, tunes_neighbours=tunes, record_encoder=record_encoder
    )
    if tries_rivals:
        recipe.rivals = rivals(recipe, _build("FlyHash", model, {}, common))
    if cv is not None:
        figures["cv"], text = cross_validate(recipe, training, cv, seed or 0, purpose is Purpose.CLASSES)
        lines.append(text)
    if not (output or testing or plot):
        show(figures, as_json, "\n".join(lines))
        return
    start = time.perf_counter()
    predictor = recipe.fit(training, valid)
    figures["seconds"] = time.perf_counter() - start
    summary = f"Trained {model} on {len(training):,} samples of {figures['features']:,} features"
    summary += f" in {figures['seconds']:.2f} s"
    if purpose is Purpose.CLASSES:
        summary += f"; {len(predictor.learner.classes_):,} classes"
    if model == "sdr":
        figures["steps"] = predictor.step_names
        lines.append(f"Steps: {', '.join(predictor.step_names)}")
    if predictor.is_useless:
        tell("on held-out rows, no encoder did better than a constant guess; try `sdrml train mlp`")

    has_curve = hasattr(predictor.learner, "history_")
    if testing:
        figures["test"], text = assess(predictor, testing, None if has_curve else plot)
        lines.append(text)
    if plot and has_curve:
        from sdrml.plots import plot_history

        plot_history(predictor.learner.history_, plot)
    elif plot and not testing:
        assess(predictor, training, plot)
    _prepare_for_saving(predictor.model, schema.feature_names)
    save_and_show(predictor.model, predictor.notes, output, figures, as_json, "\n".join([summary, *lines]))


def _read(paths: list[Path], options: Any, purpose: Any) -> tuple[Any, Any, Any]:
    """The reader, the training set, and the test set if it comes with one."""
    from sdrml.datasets import read_split
    from sdrml.datasets.options import Purpose
    from sdrml.datasets.reader import Part, Reader

    reader = Reader(paths, options, purpose)
    splits = [path for path in paths if inputs.is_split(path)]
    if not splits:
        return reader, inputs.read_labelled(reader), None
    if len(paths) > 1 or purpose is Purpose.RANKING:
        raise ValueError(f"{splits[0]} holds a training and a test set, so it must come alone, and has no qids")
    training, testing = read_split(splits[0])
    reader.image_shape = training.image_shape
    return reader, Part(training.X, training.y), Part(testing.X, testing.y)


def _encoder_name(asked: str | None, has_sizes: bool, regression: bool, reader: Any, training: Any) -> str | None:
    """The encoder that is tried first, if any. Sizes alone ask for the fly hash, which needs two columns or more."""
    has_vectors = reader.roles is not None and "vector" in reader.roles.kinds
    if asked == "record" and has_vectors:
        raise ValueError("--encoder record cannot take a column of vectors; use --encoder flyhash")
    if asked or has_sizes or has_vectors:
        return asked or "flyhash"
    n_columns = training.X.shape[1] + len(training.texts)
    has_dates = reader.roles is not None and any(column.is_date for column in reader.roles.features)
    if n_columns <= MOST_RECORD_COLUMNS and (regression or training.texts or has_dates or n_columns == 1):
        return "record"
    return None if regression and n_columns <= MOST_PLAIN_COLUMNS else "flyhash"


def _describe(model: str, reader: Any, training: Any) -> tuple[dict[str, Any], list[str]]:
    """Figures on the training set, and lines that say what became of a table's columns."""
    n_features = training.X.shape[1] + len(training.texts)
    figures: dict[str, Any] = {"model": str(model), "samples": len(training), "features": n_features}
    if (roles := reader.roles) is None:
        return figures, []
    categories = roles.of_kind("text")
    figures |= {"label": roles.label.key, "id": roles.id and roles.id.key, "left_out": reader.left_out}
    figures |= {"categories": [column.key for column in categories], "filled": count_blanks(training)}
    facts = {
        "Label": [roles.label.title],
        "Id": [roles.id.title] if roles.id else [],
        "Categories": [column.name or column.title for column in categories],
        "Left out": reader.left_out,
        "Filled": [counted(figures["filled"], "empty cell")] if figures["filled"] else [],
    }
    return figures, [printable(f"{name}: {', '.join(words)}") for name, words in facts.items() if words]


def _check_threshold(threshold: float, training: Any) -> None:
    if training.texts and not 0 <= threshold < 1:
        raise ValueError(f"--threshold {threshold:g} would hide the categories, which are 0 or 1; leave it out")
    if not training.texts and training.X.min() > threshold:
        raise ValueError(f"every value is above --threshold {threshold:g}, so there is nothing to learn")


def _prepare_for_saving(estimator: Any, names: list[str] | None) -> None:
    """Take out the settings of this run, and let the model check a data frame's columns."""
    import numpy as np

    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    for step in steps:
        step.set_params(n_threads=None, **{"progress": False} if hasattr(step, "progress") else {})
    if names and len(names) == steps[0].n_features_in_:  # a column of vectors has one name for many features
        steps[0].feature_names_in_ = np.array(names, object)


def _build(class_name: str, shown: str, settings: dict[str, Any], common: dict[str, Any]) -> Any:
    import sdrml

    estimator = getattr(sdrml, class_name)()
    known = estimator.get_params()
    _refuse(shown, {name: value for name, value in settings.items() if name not in known})
    return estimator.set_params(**settings, **{name: value for name, value in common.items() if name in known})


def _refuse(model: str, options: dict[str, Any]) -> None:
    for name in options:
        raise ValueError(f"--{FLAGS.get(name, name).replace('_', '-')} does not apply to {model}")


def _widths(hidden: str | None) -> tuple[int, ...] | None:
    try:
        return None if hidden is None else tuple(map(int, hidden.replace(",", " ").split()))
    except ValueError:
        raise ValueError(f"--hidden {hidden} is not a list of layer widths, such as 200,100") from None
