"""Write results into the pages, between each suite's markers. A few rows go to the headline table instead."""

import re
from pathlib import Path
from typing import Any

from benchmarks.data import ROOT
from sdrml._core.checks import format_bytes

Race = dict[str, Any]

# The suite of each headline row, a pattern for its work, and the words that introduce it to a newcomer.
HEADLINES = [
    ("text", r"De-duplicate .* descriptions", "Drop near copies among 64,000 real texts"),
    ("text", r"`sdrml dedup` on", "The same from a JSON Lines file, as a whole command"),
    ("vectors", r"Search then add .* in file order", "Find near copies in a stream of 425,000 real embeddings"),
    ("vectors", r"The 10 nearest .*`recall=1`", "The exact 10 nearest of 425,000 real embeddings"),
    ("memory", r"Best id, one thread, 1M [^,]*, [^,]*$", "Recall one of a million generated codes from half its bits"),
    ("anomalies", r"NAB, ", "Find anomalies in 29 real metrics, each side at its best threshold"),
    ("recall", r"MemoryClassifier, fit", "Learn and classify MNIST"),
    ("mlp", r"MLP, batch 128, adam", "Train a dense network on MNIST, batch 128"),
    ("ranknet", r"RankNet, a fold, against trees", "Learn to rank MQ2008"),
    ("digits", r"Perceptron", "Train a perceptron on MNIST"),
    ("code_memories", r"Dyadic reads", "Recall a code from a code, generated"),
    ("toolbox", r"Friedman", "Learn numbers on line: Friedman 1, generated"),
]
README_ROWS = 8


def write(results: dict[str, Any], folder: Path | None) -> None:
    """Rewrite the tables of these suites. With a `folder`, the pages are written there and not in their places."""
    headlines = [
        (race, words)
        for suite, pattern, words in HEADLINES
        for race in results.get(suite, {"races": []})["races"]
        if re.match(pattern, race["work"])
    ]
    sections = {}
    for name, result in results.items():
        others = [race for race in result["races"] if not any(race is shown for shown, _ in headlines)]
        sections[name] = "\n\n".join(filter(None, [_races(others), _figures(result["figures"])]))
    _fill(ROOT / "docs" / "benchmark-tables.md", sections, folder)
    if all(suite in results for suite, _, _ in HEADLINES):
        _fill(ROOT / "docs" / "benchmarks.md", {"headline": _headlines(headlines)}, folder)
        link = "[Benchmarks](docs/benchmarks.md) has the method, and says where a peer is the better choice."
        _fill(ROOT / "README.md", {"headline": f"{_headlines(headlines[:README_ROWS])}\n\n{link}"}, folder)


def _fill(page: Path, sections: dict[str, str], folder: Path | None) -> None:
    text = page.read_text()
    for name, content in sections.items():
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        before, has_start, rest = text.partition(start)
        if not has_start:
            raise ValueError(f"{page.name} has no place for {name}; add the lines {start} and {end}")
        text = f"{before}{start}\n\n{content}\n\n{end}{rest.partition(end)[2]}"
    (folder / page.name if folder else page).write_text(text)


def _result(result: dict[str, Any], unit: str) -> str:
    """The speed, and in brackets the quality and the bytes held."""
    seconds = result["seconds"]
    if unit:
        speed = f"{float(f'{1 / seconds:.3g}'):,.0f} {unit}/s"
    else:
        speed = f"{seconds:.3g} s" if seconds > 0.1 else f"{seconds * 1e3:.3g} ms"
    notes = [] if result["quality"] is None else [f"{result['quality']:.2%}"]
    if result.get("nbytes"):
        notes.append(format_bytes(result["nbytes"]))
    return f"{speed} ({', '.join(notes)})" if notes else speed


def _ratio(race: Race) -> str:
    return f"{race['ratio']:.{0 if race['ratio'] > 30 else 1 if race['ratio'] > 3 else 2}f}x"


def _peers(race: Race, names: Any) -> str:
    return "; ".join(f"{name}: {_result(race['peers'][name], race['unit'])}" for name in names)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _headlines(headlines: list[tuple[Race, str]]) -> str:
    rows = [
        [words, _result(race["ours"], race["unit"]), _peers(race, [race["best"]]), _ratio(race)]
        for race, words in headlines
    ]
    return _table(["Work", "sdrml", "Best peer", "Times as fast"], rows)


def _races(races: list[Race]) -> str:
    rows = [
        [
            race["work"],
            _result(race["ours"], race["unit"]),
            _peers(race, race["peers"]),
            _ratio(race),
            f"{race['peak']:,.0f}",
        ]
        for race in sorted(races, key=lambda race: race["ratio"])
    ]
    return _table(["Work", "sdrml", "Peers", "Ratio", "Peak MiB"], rows)


def _figures(figures: list[dict[str, Any]]) -> str:
    return _table(["Figure", "Measured"], [[row["name"], row["value"]] for row in figures])
