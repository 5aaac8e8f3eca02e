from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sdrml.cli import inputs
from sdrml.cli.evaluate import assess
from sdrml.cli.options import Data, Decimal, Encoding, Header, Ignore, Json, LabelColumn, Plot, Seed, Threads, given
from sdrml.cli.output import check_outputs, show

CLASSES = {
    "memory": "MemoryClassifier", "mlp": "MLPClassifier", "naive-bayes": "NaiveBayes", "perceptron": "Perceptron",
    "sdr": "SDRClassifier", "ranknet": "RankNet",
}  # fmt: skip
Model = StrEnum("Model", {name: name for name in CLASSES})  # type: ignore[misc]
Encoder = StrEnum("Encoder", {name: name for name in ("flyhash", "pooler")})  # type: ignore[misc]
FLAGS = {"hidden_layer_sizes": "hidden", "n_neighbors": "neighbors"}  # where an option's name is not the parameter's


def train(
    model: Annotated[Model, Argument(metavar="MODEL", help=f"One of {', '.join(CLASSES)}.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to save the model.")],
    test: Annotated[Path | None, Option(metavar="DATA", help="Score on this; a split brings its own.")] = None,
    epochs: Annotated[int | None, Option(help="mlp, perceptron, sdr, ranknet.")] = None,
    learning_rate: Annotated[float | None, Option(help="mlp, perceptron, sdr, ranknet.")] = None,
    hidden: Annotated[str | None, Option(help="mlp, ranknet: layer widths, such as 200,100.")] = None,
    optimizer: Annotated[str | None, Option(help="mlp, ranknet: adam, sgd or rmsprop.")] = None,
    batch_size: Annotated[int | None, Option(help="mlp, ranknet.")] = None,
    dropout: Annotated[float | None, Option(help="mlp, ranknet.")] = None,
    validation_fraction: Annotated[float | None, Option(help="mlp: hold out this share, and stop early.")] = None,
    validation: Annotated[Path | None, Option(metavar="DATA", help="ranknet: keep the epoch best on this.")] = None,
    lambdarank: Annotated[bool | None, Option("--lambdarank", help="ranknet: weight pairs by NDCG.")] = None,
    zero_based: Annotated[bool | None, Option("--zero-based", help="ranknet: features start at 0.")] = None,
    neighbors: Annotated[int | None, Option(help="memory: how many neighbours vote.")] = None,
    rescore: Annotated[bool | None, Option(help="memory: re-rank by exact distance.")] = None,
    alpha: Annotated[float | None, Option(help="naive-bayes: smoothing.")] = None,
    threshold: Annotated[float | None, Option(help="naive-bayes: a value above this is ON.")] = None,
    encoder: Annotated[Encoder | None, Option(help="sdr: by default flyhash.")] = None,
    sdr_size: Annotated[int | None, Option(help="sdr: the fly hash's bits.")] = None,
    sdr_len: Annotated[int | None, Option(help="sdr: the fly hash's ON bits.")] = None,
    label: LabelColumn = None,
    ignore: Ignore = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    seed: Seed = None,
    threads: Threads = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Train a model and save it. --plot draws its learning curve, or else a confusion matrix."""
    import time

    from sdrml._core.terminal import progress
    from sdrml.storage import save

    check_outputs([output], [data, test, validation], plot)
    _refuse(model, {} if model == "ranknet" else given(validation=validation, zero_based=zero_based))
    _refuse(model, {} if model == "sdr" else given(encoder=encoder, sdr_size=sdr_size, sdr_len=sdr_len))
    settings = given(
        epochs=epochs, learning_rate=learning_rate, hidden_layer_sizes=_widths(hidden), optimizer=optimizer,
        batch_size=batch_size, dropout=dropout, validation_fraction=validation_fraction, lambdarank=lambdarank,
        n_neighbors=neighbors, rescore=rescore, alpha=alpha, threshold=threshold,
    )  # fmt: skip
    common = given(random_state=seed, n_threads=threads, progress=True)
    estimator = learner = _build(CLASSES[model], model, settings, common)
    options = inputs.csv_options(label, header, decimal, encoding)
    with progress("Reading", None, True):
        training, testing, notes = _read(model, data, options | given(ignore=ignore, zero_based=zero_based))
    if model == "sdr":
        from sklearn.pipeline import make_pipeline

        coding = given(
            sdr_size=sdr_size, sdr_len=sdr_len, input_shape=training.image_shape if encoder == "pooler" else None
        )
        first = _build("SpatialPooler" if encoder == "pooler" else "FlyHash", encoder or model, coding, common)
        estimator = make_pipeline(first, learner)

    width, extras = training.X.shape[1], {}
    if model == "ranknet":
        options |= notes
        testing = test and inputs.read_ranking(test, options, width)
        valid = validation and inputs.read_ranking(validation, options, width)
        extras = {"qid": training.qid, "validation": valid and (valid.X, valid.y, valid.qid)}
    elif test:
        inputs.require_labels(test, testing := inputs.read_for(test, notes, width, options))
    if model == "memory":
        training.X.setflags(write=False)  # so that the model keeps it with no copy
    start = time.perf_counter()
    with progress("Training", None, not hasattr(learner, "progress")):
        estimator.fit(training.X, training.y, **extras)
    figures = {
        "model": str(model),
        "samples": len(training.y),
        "features": width,
        "seconds": time.perf_counter() - start,
    }
    if model == "naive-bayes" and training.X.min() > learner.threshold:
        raise ValueError(f"every value is above {learner.threshold:g}, so there is nothing to learn; set --threshold")
    _prepare_for_saving(estimator, notes.get("feature_names"))
    save(estimator, output, notes)

    has_curve = hasattr(learner, "history_")
    if plot and has_curve:
        from sdrml.plots import plot_history

        plot_history(learner.history_, plot)
    scores: dict[str, Any] = {}
    text = ""
    if testing or (plot and not has_curve):
        scores, text = assess(estimator, testing or training, None if has_curve else plot)
    summary = f"Trained {model} on {len(training.y):,} samples of {width:,} features in {figures['seconds']:.2f} s"
    if model != "ranknet":
        summary += f"; {len(learner.classes_):,} classes"
    show(figures | ({"test": scores} if testing else {}), as_json, summary + f"\n{text}" * bool(testing))


def _read(model: str, path: Path, options: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """The training set, the test set if it comes with one, and what a later command must know of the columns."""
    from sdrml.datasets import read_samples, read_split

    if model == "ranknet":
        return inputs.read_ranking(path, options), None, given(zero_based=options.get("zero_based"))
    training, testing = read_split(path) if inputs.is_split(path) else (read_samples(path, **options), None)
    inputs.require_labels(path, training)
    inputs.refuse_ids(path, training)
    return training, testing, given(feature_names=training.feature_names, label=training.label_column)


def _prepare_for_saving(estimator: Any, names: list[str] | None) -> None:
    """Take out the settings of this run, and let the model check a data frame's columns."""
    import numpy as np

    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    for step in steps:
        step.set_params(n_threads=None, **{"progress": False} if hasattr(step, "progress") else {})
    if names:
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
