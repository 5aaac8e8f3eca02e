from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from sdrml.cli import inputs
from sdrml.cli.options import (
    Decimal,
    Embed,
    Encoding,
    Feature,
    Header,
    IdColumn,
    Ignore,
    Json,
    LabelColumn,
    Ngram,
    Output,
    Quotes,
    Recall,
    Seed,
    TextColumns,
    Threads,
    VectorColumn,
    Vectors,
    refuse_given,
)
from sdrml.cli.output import check_outputs

Measure = StrEnum("Measure", {name: name for name in ("cosine", "equal")})  # type: ignore[misc]


def dedup(
    data: Vectors,
    text: TextColumns = None,
    vector: VectorColumn = None,
    embed: Embed = None,
    id_column: IdColumn = None,
    kept: Annotated[Path | None, Option(metavar="FILE", help="Write the kept records, as they came.")] = None,
    removed: Annotated[Path | None, Option(metavar="FILE", help="Write the duplicates, with their matches.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page for choosing a threshold.")] = None,
    state: Annotated[Path | None, Option(metavar="FILE", help="Carry on from earlier runs, and save this one.")] = None,
    replaces: Annotated[
        list[str] | None,
        Option(metavar="NAME@DIGEST", help="Forget this earlier file, which the input corrects; may be repeated."),
    ] = None,
    continued: Annotated[
        bool, Option("--continued", help="The input adds to the earlier files with its name, as a log does.")
    ] = False,
    against: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Compare only with this file's records; may be repeated.")
    ] = None,
    min_similarity: Annotated[
        float | None, Option(help="The similarity that makes a duplicate; by default 0.8 for text, 0.9 for vectors.")
    ] = None,
    ngram: Ngram = None,
    recall: Recall = None,
    measure: Annotated[Measure | None, Option(help="Compare whole rows by their cosine, or find equal ones.")] = None,
    capacity: Annotated[int | None, Option(help="Compare with this many latest distinct rows; by default all.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Compare on this Dask cluster; --state is then a folder.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="The same, on so many Dask workers on this machine.")] = None,
    output: Output = None,
    label: LabelColumn = None,
    ignore: Ignore = None,
    feature: Feature = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quotes = True,
    encoding: Encoding = None,
    seed: Seed = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Remove the records that nearly repeat an earlier one, or write each row's match. The input is streamed."""
    from sdrml.cli.cleaning.comparison import Comparison

    on_cluster = scheduler is not None or workers is not None
    if scheduler is not None:
        refuse_given("starts a cluster, and so does not go with --scheduler", workers=workers)
    if state is None:
        refuse_given("needs --state", replaces=replaces, continued=continued or None)
    check_outputs([output, kept, removed, report, None if on_cluster else state], [*data, *(against or ())])
    asked = Comparison(text, vector, embed, ngram, min_similarity, recall, capacity, seed)
    options = inputs.reading_options(
        label, id_column=id_column, ignore=ignore, features=feature, header=header, decimal=decimal, quotes=quotes,
        encoding=encoding, n_threads=threads, fills_blanks=measure == "equal",
    )  # fmt: skip
    if text or vector is not None or state:
        from sdrml.cli.cleaning.job import History
        from sdrml.cli.cleaning.run import Outputs, clean
        from sdrml.cli.cleaning.state_file import open_state

        reason = "does not apply to records, which are compared by --text or --vector"
        refuse_given(reason, measure=measure, label=label, ignore=ignore, feature=feature, decimal=decimal)
        if against:
            refuse_given("does not go with --against, which holds one set whole", state=state, capacity=capacity)
        if on_cluster:
            from sdrml.cli.dedup_cluster import open_on_cluster

            opening = open_on_cluster(scheduler, workers, state, asked, options)
        else:
            opening = open_state(state, asked, threads)
        history, outputs = History(replaces or [], continued), Outputs(kept, removed, report, output, as_json)
        clean(data, against or [], opening, history, options, outputs)
        return

    from sdrml.cli.cleaning.numeric_rows import write_matches

    reason = "needs --text COLUMN or --vector COLUMN"
    refuse_given(reason, kept=kept, removed=removed, report=report, against=against, embed=embed, ngram=ngram)
    refuse_given(reason, scheduler=scheduler, workers=workers)
    if measure == "equal":
        reason = "does not apply to --measure equal"
        refuse_given(reason, min_similarity=min_similarity, capacity=capacity, recall=recall)
    write_matches(data, measure, asked, options, output, as_json)
