from sdrml.cli import inputs
from sdrml.cli.options import Data, Decimal, Encoding, Header, Json, LabelColumn, ModelFile, Output
from sdrml.cli.output import check_outputs, write_rows


def predict(
    file: ModelFile,
    data: Data,
    output: Output = None,
    label: LabelColumn = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Write a prediction for each row, as CSV in input order."""
    check_outputs([output], [file, data])
    model, notes = inputs.open_model(file)
    samples = inputs.read_input(data, model, notes, inputs.csv_options(label, header, decimal, encoding))
    predicted = inputs.predictions(model, samples.X).tolist()
    if inputs.is_ranker(model):
        rows = zip(samples.qid.tolist(), samples.doc_id, predicted, strict=True)
        write_rows(["qid", "doc_id", "score"], rows, output, as_json)
    else:
        name = notes.get("label")
        write_rows([name if isinstance(name, str) else "label"], zip(predicted), output, as_json)
