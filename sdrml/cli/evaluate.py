from contextlib import suppress
from pathlib import Path
from typing import Any

from sdrml._core.terminal import table
from sdrml.cli import inputs
from sdrml.cli.options import Data, Decimal, Encoding, Header, Json, LabelColumn, ModelFile, Plot
from sdrml.cli.output import check_outputs, show


def evaluate(
    file: ModelFile,
    data: Data,
    label: LabelColumn = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data. --plot draws the confusion matrix, or NDCG by rank."""
    check_outputs([], [file, data], plot)
    model, notes = inputs.open_model(file)
    samples = inputs.read_input(data, model, notes, inputs.csv_options(label, header, decimal, encoding))
    inputs.require_labels(data, samples)
    figures, text = assess(model, samples, plot)
    show(figures, as_json, text)


def assess(model: Any, data: Any, plot: Path | None) -> tuple[dict[str, Any], str]:
    """A model's figures on labelled data, and the same as text."""
    from sdrml import metrics

    predicted = inputs.predictions(model, data.X)
    if inputs.is_ranker(model):
        ranking = data.y, predicted, data.qid
        figures: dict[str, Any] = {
            "ndcg@10": metrics.ndcg(*ranking),
            "map": metrics.mean_average_precision(*ranking),
            "mrr": metrics.mean_reciprocal_rank(*ranking),
            "precision@10": metrics.precision_at_k(*ranking),
        }
        with suppress(ValueError):  # there may be no pair
            figures["misordered_pairs"] = metrics.misordered_pairs(*ranking)
        if plot:
            from sdrml.plots import plot_curves

            plot_curves({"model": [metrics.ndcg(*ranking, k) for k in range(1, 21)]}, plot, xlabel="k", ylabel="NDCG@k")
        return figures, table(["metric", "value"], [[name, f"{value:.4f}"] for name, value in figures.items()])
    truth = data.y
    if (truth.dtype.kind in "OU") != (predicted.dtype.kind in "OU"):  # a file may hold only the numeric labels
        truth, predicted = truth.astype(str), predicted.astype(str)
    if not set(truth.astype(str)) & set(model.classes_.astype(str)) and not set(truth) & set(model.classes_):
        raise ValueError(f"none of the labels, such as {truth[0]}, is one of the model's, such as {model.classes_[0]}")
    report = metrics.classification_report(truth, predicted)
    if plot:
        report.plot(plot)
    by_class = [None if share != share else share for share in report.class_accuracy.tolist()]
    figures = {"accuracy": report.accuracy, "classes": report.classes, "class_accuracy": by_class}
    return figures | {"confusion": report.confusion}, str(report)
