"""Write results into docs/benchmarks.md, between each suite's markers, and draw the chart."""

import re
from pathlib import Path
from typing import Any

from benchmarks.data import ROOT
from sdrml.plots import finish, new_figure

UNCHARTED = ["shapes", "avx2", "calls"]


def write(results: dict[str, Any], folder: Path, chart: bool) -> None:
    text = (ROOT / "docs" / "benchmarks.md").read_text()
    for name, result in results.items():
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        tables = "\n\n".join(filter(None, [_races(result["races"]), _figures(result["figures"])]))
        text = re.sub(f"{start}.*{end}", f"{start}\n{tables}\n{end}", text, flags=re.DOTALL)
    (folder / "benchmarks.md").write_text(text)
    if chart:
        _chart([race for name, result in results.items() if name not in UNCHARTED for race in result["races"]], folder)


def _speed(result: dict[str, Any], unit: str) -> str:
    seconds = result["seconds"]
    speed = (
        f"{float(f'{1 / seconds:.3g}'):,.0f} {unit}/s"
        if unit
        else f"{seconds:.3g} s"
        if seconds > 0.1
        else f"{seconds * 1e3:.3g} ms"
    )
    return speed + ("" if result["quality"] is None else f" ({result['quality']:.2%})")


def _table(header: str, rows: list[list[str]]) -> str:
    lines = [header.split(","), ["---"] * len(header.split(",")), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _races(races: list[dict[str, Any]]) -> str:
    rows = [
        [
            race["work"],
            _speed(race["ours"], race["unit"]),
            "; ".join(f"{name}: {_speed(result, race['unit'])}" for name, result in race["peers"].items()),
            f"{race['ratio']:.{0 if race['ratio'] > 30 else 1 if race['ratio'] > 3 else 2}f}x",
            f"{race['target']:g}x" + " **missed**" * (race["ratio"] < race["target"]),
            f"{race['peak']:,.0f}",
        ]
        for race in sorted(races, key=lambda race: race["ratio"])
    ]
    return _table("Work,sdrml,Peers,Ratio,Target,Peak MiB", rows)


def _figures(figures: list[dict[str, Any]]) -> str:
    rows = [[row["name"], row["value"], row["target"] + " **missed**" * (row["met"] is False)] for row in figures]
    return _table("Figure,Measured,Target", rows)


def _chart(races: list[dict[str, Any]], folder: Path) -> None:
    races = sorted(races, key=lambda race: race["ratio"])
    figure = new_figure(9.5, 1 + 0.22 * len(races))
    axes, places = figure.subplots(), range(len(races))
    colours = ["C0" if race["ratio"] >= race["target"] else "C1" for race in races]
    axes.barh(places, [race["ratio"] - 1 for race in races], left=1, color=colours)
    axes.plot([race["target"] for race in races], places, "k|", label="target; orange bars miss it")
    axes.set_yticks(places, [race["work"] for race in races], size=8)
    axes.set(xscale="log", xlabel="times as fast as the best peer", ylim=(-1, len(races)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right")
    axes.grid(axis="x", alpha=0.3)
    finish(figure, folder / "speed.png")
