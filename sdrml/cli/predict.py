from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

from typer import Option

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
    Output,
    QidColumn,
    Quotes,
)
from sdrml.cli.output import check_outputs, write_rows
from sdrml.cli.predictor import Predictor


def predict(
    file: ModelFile,
    data: Data,
    output: Output = None,
    proba: Annotated[bool, Option("--proba", help="Also write the probability of each class.")] = False,
    label: LabelColumn = None,
    id_column: IdColumn = None,
    qid: QidColumn = None,
    ignore: Ignore = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quotes = True,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Write a prediction for each row, beside its id, as CSV in input order. The input is streamed."""
    from sdrml.datasets.options import Purpose

    check_outputs([output], [file, *data])
    predictor = Predictor.open(file)
    if proba and not hasattr(predictor.model, "predict_proba"):
        raise ValueError(f"--proba does not apply to a {type(predictor.learner).__name__}, which has no probabilities")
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
    reader = predictor.reader(data, options, streams=True)
    ranks = predictor.purpose is Purpose.RANKING

    def rows_of(part: Any, first_row: int) -> Iterator[tuple[Any, ...]]:
        X = predictor.features(part)
        keys = [part.qid, part.ids] if ranks else [] if part.ids is None else [part.ids]
        columns = [[None] * len(part) if each is None else each.tolist() for each in keys]
        columns.append(predictor.call("predict", X).tolist())
        if proba:
            columns += predictor.call("predict_proba", X).T.tolist()
        return zip(*columns, strict=True)

    def names() -> list[str]:
        id_name, label_name = inputs.id_name(reader), predictor.notes.get("label")
        if ranks:
            return ["qid", id_name or "doc_id", "score"]
        probabilities = [f"proba_{each}" for each in predictor.learner.classes_] if proba else []
        return [*filter(None, [id_name]), label_name if isinstance(label_name, str) else "label", *probabilities]

    write_rows(names, chain.from_iterable(inputs.in_batches("Predicting", reader, rows_of)), output, as_json)
    predictor.tell_gaps()
