from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sdrml.cli.options import Decimal, Encoding, Header, Output, Plot, Quotes, given
from sdrml.cli.output import check_outputs, open_output, tell

Columns = list[str] | None


def detect(
    data: Annotated[Path, Argument(metavar="DATA", help="CSV, Parquet or JSON Lines, oldest row first; - is stdin.")],
    time: Annotated[str | None, Option(metavar="COLUMN", help="The times, for daily and weekly cycles.")] = None,
    value: Annotated[Columns, Option(metavar="COLUMN", help="A metric; may be repeated.")] = None,
    by: Annotated[Columns, Option(metavar="COLUMN", help="What tells the series apart; may be repeated.")] = None,
    as_one: Annotated[bool, Option("--as-one", help="Score rows together that look like several series.")] = False,
    state: Annotated[Path | None, Option(metavar="FILE", help="Go on from this file, and save to it.")] = None,
    threshold: Annotated[float | None, Option(help="The score from which on a row is an alarm.")] = None,
    day_first: Annotated[bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")] = None,
    timezone: Annotated[str | None, Option(help="The clock that cycles follow, such as Europe/Paris.")] = None,
    output: Output = None,
    plot: Plot = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quotes = True,
    encoding: Encoding = None,
    as_json: Annotated[bool, Option("--json", help="Write JSON Lines.")] = False,
) -> None:
    """Write each row with its anomaly score and alarm. On a pipe, each line is answered as it arrives."""
    from sdrml._core.threads import uninterrupted
    from sdrml.cli.detection.answers import AnswerWriter
    from sdrml.cli.detection.chart import Chart
    from sdrml.cli.detection.feed import Feed, keeping_progress
    from sdrml.cli.detection.fleet import Fleet
    from sdrml.cli.detection.mixing import MixingCheck
    from sdrml.datasets.options import Options
    from sdrml.datasets.source import Source

    check_outputs([output, state], [data], plot)
    fleet = Fleet(state, threshold, day_first, timezone)
    # With one thread no block is read ahead, which on a pipe would mean waiting for later lines.
    options = Options(**given(header=header, decimal=decimal, quotes=quotes, encoding=encoding, n_threads=1))
    with Source(data, live=True) as source:
        feed = Feed(source, options, time, value or [], by or [], fleet.day_first, fleet.timezone, fleet.is_continued)
        fleet.match(feed)
        mixing = None if as_one or fleet.is_continued else MixingCheck(feed)
        chart = Chart(feed.metric_names) if plot else None
        with open_output(output) as file, keeping_progress(source.is_live) as caught:
            writer = AnswerWriter(file, feed, as_json)
            for rows in feed:
                if mixing:
                    mixing.check(rows)
                with uninterrupted():  # so that the state holds just the rows that were answered
                    scores, alarms = fleet.update(rows)
                    writer.write(rows, scores, alarms)
                    if chart:
                        chart.add(rows, scores, alarms)
    fleet.save(feed.day_first)
    if late_names := feed.table.late_names:
        tell(f"the output lacks {', '.join(late_names)}, which the first rows do not have")
    if chart:
        chart.draw(plot)
    if caught:
        raise caught[0]
