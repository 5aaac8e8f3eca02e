from contextlib import suppress
from pathlib import Path
from typing import Any

from sdrml._core.terminal import table
from sdrml.cli import inputs
from sdrml.cli.options import (
    Data,
    Decimal,
    Encoding,
    Header,
    IdColumn,
    Ignore,
    Json,
    LabelColumn,
    ModelFile,
    Plot,
    QidColumn,
    Quotes,
)
from sdrml.cli.output import check_outputs, show
from sdrml.cli.predictor import Predictor

PLOTTED_RANKS = 20


def evaluate(
    file: ModelFile,
    data: Data,
    label: LabelColumn = None,
    id_column: IdColumn = None,
    qid: QidColumn = None,
    ignore: Ignore = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quotes = True,
    encoding: Encoding = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data. --plot draws the confusion matrix, NDCG by rank, or predictions by value."""
    check_outputs([], [file, *data], plot)
    predictor = Predictor.open(file)
    options = inputs.reading_options(
        label,
        id_column=id_column,
        qid=qid,
        ignore=ignore,
        header=header,
        decimal=decimal,
        quotes=quotes,
        encoding=encoding,
    )
    figures, text = assess(predictor, inputs.read_labelled(predictor.reader(data, options)), plot)
    show(figures, as_json, text)
    predictor.tell_gaps()


def assess(predictor: Predictor, data: Any, plot: Path | None) -> tuple[dict[str, Any], str]:
    """A model's figures on labelled data, and the same as text."""
    from sdrml.datasets.options import Purpose

    predicted = predictor.predict(data)
    if predictor.purpose is Purpose.CLASSES:
        return _assess_classes(data.y, predicted, predictor.learner.classes_, plot)
    if predictor.purpose is Purpose.RANKING:
        figures = _assess_ranking(data.y, predicted, data.qid, plot)
    else:
        figures = _assess_values(data.y, predicted, plot)
    rows = [[name, "none" if value is None else f"{value:.4f}"] for name, value in figures.items()]
    return figures, table(["metric", "value"], rows)


def _assess_classes(truth: Any, predicted: Any, classes: Any, plot: Path | None) -> tuple[dict[str, Any], str]:
    from sdrml import metrics

    if (truth.dtype.kind in "OU") != (predicted.dtype.kind in "OU"):  # a file may hold only the numeric labels
        truth, predicted = truth.astype(str), predicted.astype(str)
    if not set(truth.astype(str)) & set(classes.astype(str)) and not set(truth) & set(classes):
        raise ValueError(f"none of the labels, such as {truth[0]}, is one of the model's, such as {classes[0]}")
    report = metrics.classification_report(truth, predicted)
    if plot:
        report.plot(plot)
    by_class = [None if share != share else share for share in report.class_accuracy.tolist()]
    figures = {"accuracy": report.accuracy, "classes": report.classes, "class_accuracy": by_class}
    return figures | {"confusion": report.confusion}, str(report)


def _assess_ranking(truth: Any, scores: Any, qid: Any, plot: Path | None) -> dict[str, Any]:
    from sdrml import metrics

    figures = {
        "ndcg@10": metrics.ndcg(truth, scores, qid),
        "map": metrics.mean_average_precision(truth, scores, qid),
        "mrr": metrics.mean_reciprocal_rank(truth, scores, qid),
        "precision@10": metrics.precision_at_k(truth, scores, qid),
    }
    with suppress(ValueError):  # there may be no pair
        figures["misordered_pairs"] = metrics.misordered_pairs(truth, scores, qid)
    if plot:
        from sdrml.plots import plot_curves

        by_rank = [metrics.ndcg(truth, scores, qid, k) for k in range(1, PLOTTED_RANKS + 1)]
        plot_curves({"model": by_rank}, plot, xlabel="k", ylabel="NDCG@k")
    return figures


def _assess_values(truth: Any, predicted: Any, plot: Path | None) -> dict[str, Any]:
    from sklearn.metrics import r2_score, root_mean_squared_error

    if plot:
        from sdrml.plots import plot_curves

        order = truth.argsort()
        curves = {"predicted": predicted[order], "true": truth[order]}
        plot_curves(curves, plot, xlabel="rows, by their true value", ylabel="value")
    r2 = float(r2_score(truth, predicted)) if len(truth) > 1 else None
    return {"r2": r2, "rmse": float(root_mean_squared_error(truth, predicted))}
