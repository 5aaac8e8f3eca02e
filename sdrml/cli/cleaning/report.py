"""The report as one HTML page. It has no script and fetches nothing, and users' text is only ever escaped text."""

import difflib
import html
import math
import re
from typing import Any

import numpy as np

from sdrml._core.terminal import printable
from sdrml._core.text import words_of
from sdrml.cli.cleaning.survey import Findings, Pair, Shown

SHOWN_WORDS, SHOWN_CHARACTERS, GROUP_CHARACTERS = 300, 3000, 240
BINS_PER_UNIT = 100
WIDTH, HEIGHT, LEFT, TOP, BOTTOM, RIGHT = 960, 260, 60, 26, 28, 20  # of the histogram, and its margins
PIECE = re.compile(r"[\u0e00-\u0eff\u3000-\u9fff]|[^\W\u0e00-\u0eff\u3000-\u9fff]+|\s+|.", re.DOTALL)
STYLE = """
:root { color-scheme: light dark; --ink: #1d2330; --soft: #5c6577; --line: #d9dde5; --paper: #fff;
  --kept: #3b78c3; --removed: #d2622a; --mark: #ffe2a8; --chosen: #f1f4f9 }
@media (prefers-color-scheme: dark) { :root { --ink: #e6e9ef; --soft: #a0a8b8; --line: #394150; --paper: #161a22;
  --mark: #6b4e12; --chosen: #222835 } }
body { font: 16px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 60rem;
  margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 .2rem; font-size: 1.2rem } p, small, dt { color: var(--soft) } p { margin: .2rem 0 .8rem }
dl { display: flex; flex-wrap: wrap; gap: .5rem 3rem } dd { margin: 0; font-size: 1.6rem; font-weight: 600 }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { text-align: left; vertical-align: top; padding: .4rem .6rem; border-bottom: 1px solid var(--line);
  overflow-wrap: anywhere }
.number { text-align: right; width: 6rem; font-variant-numeric: tabular-nums }
.chosen { background: var(--chosen); font-weight: 600 } small { display: block }
.bar { background: var(--removed); height: .8rem; margin-top: .35rem }
mark { background: var(--mark); color: inherit }
svg { width: 100% } svg text { fill: var(--soft); font-size: 13px } svg line { stroke: var(--line) }
svg .threshold { stroke: var(--ink); stroke-dasharray: 4 3 }
.kept { fill: var(--kept) } .removed { fill: var(--removed) }
"""


def page(findings: Findings, summary: dict[str, Any]) -> str:
    threshold, is_whole = summary["min_similarity"], findings.n_studied == summary["records"]
    studied = "all records" if is_whole else f"the first {findings.n_studied:,} records"
    counts = {
        "Records": f"{summary['records']:,}",
        "Kept": f"{summary['kept']:,}",
        "Removed": f"{summary['removed']:,} ({summary['removed'] / summary['records']:.1%})",
        "Empty, and kept": f"{summary['empty']:,}",
        "Audited recall": f"{summary['audited_recall']:.2%}",
    }
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Duplicates at {threshold:g}</title>
<style>{STYLE}</style>
<h1>Duplicates at a similarity of {threshold:g}</h1>
<p>Records were compared by {_escaped(findings.comparison.measure)}.</p>
<dl>{"".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in counts.items())}</dl>
<h2>Similarities</h2>
<p>Each record's similarity with the closest earlier record that was kept, for {studied}.
{findings.n_studied - len(findings.similarities):,} have none of {min(findings.n_dropped):g} or more.</p>
{_histogram(findings.similarities, min(findings.n_dropped), threshold)}
<h2>What each threshold would remove</h2>
<p>Counted on {studied}. Choose one with <code>--min-similarity</code>.</p>
{_thresholds(findings, threshold)}
<h2>Removed, just above the threshold</h2>
<p>If these are not duplicates to you, raise it. Differences are marked.</p>
{_pairs(findings.just_above, "Removed")}
<h2>Kept, just below the threshold</h2>
<p>If these are duplicates to you, lower it.</p>
{_pairs(findings.just_below, "Also kept")}
<h2>The largest groups</h2>
{_groups(findings.groups)}
</html>
"""


def _escaped(value: Any) -> str:
    return html.escape(printable(re.sub(r"\s+", " ", str(value))))


def _histogram(similarities: np.ndarray, lowest: float, threshold: float) -> str:
    """The bins are laid out from the threshold, so that none has both kept and removed records."""
    steps = np.arange(math.floor((lowest - threshold) * BINS_PER_UNIT + 1e-6), (1 - threshold) * BINS_PER_UNIT + 1.5)
    edges = (threshold + steps / BINS_PER_UNIT).round(6)
    counts = np.histogram(similarities, edges.astype(np.float32))[0]
    floor, tallest = HEIGHT - BOTTOM, max(int(counts.max()), 1)

    def x(value: float) -> float:
        return float(LEFT + (value - edges[0]) / (edges[-1] - edges[0]) * (WIDTH - LEFT - RIGHT))

    def y(count: float) -> float:
        return floor - count / tallest * (floor - TOP)

    parts = []
    for count in sorted({0, tallest // 2, tallest}):
        parts.append(f'<line x1="{LEFT}" x2="{WIDTH - RIGHT}" y1="{y(count):.1f}" y2="{y(count):.1f}"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y(count) + 4:.1f}" text-anchor="end">{count:,}</text>')
    for start, stop, count in zip(edges, edges[1:], counts.tolist(), strict=False):
        height, kind = max(floor - y(count), 1.0 if count else 0.0), "removed" if start >= threshold else "kept"
        box = f'x="{x(start):.1f}" y="{floor - height:.1f}"'
        box += f' width="{0.9 * (x(stop) - x(start)):.1f}" height="{height:.1f}"'
        parts.append(f'<rect class="{kind}" {box}><title>From {start:g}: {count:,} {kind}</title></rect>')
    for tick in np.arange(math.ceil(edges[0] * 20), 21)[:: -1 if edges[0] > 0 else -2] / 20:
        parts.append(f'<text x="{x(tick):.1f}" y="{HEIGHT - 8}" text-anchor="middle">{tick:g}</text>')
    middle = x(threshold)
    parts.append(f'<line class="threshold" x1="{middle:.1f}" x2="{middle:.1f}" y1="4" y2="{floor}"/>')
    parts.append(f'<text x="{middle - 8:.1f}" y="16" text-anchor="end">kept</text>')
    parts.append(f'<text x="{min(middle + 8, WIDTH - 60):.1f}" y="16">removed</text>')
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Records by similarity">{"".join(parts)}</svg>'


def _thresholds(findings: Findings, chosen: float) -> str:
    titles = "".join(f'<th class="number">{title}</th>' for title in ("Threshold", "Removed", "Share"))
    rows = [f"<tr>{titles}<th></th></tr>"]
    most = max(*findings.n_dropped.values(), 1)
    for threshold, count in findings.n_dropped.items():
        numbers = (f"{threshold:g}", f"{count:,}", f"{count / findings.n_studied:.1%}")
        cells = "".join(f'<td class="number">{number}</td>' for number in numbers)
        bar = f'<td><div class="bar" style="width: {count / most:.1%}"></div></td>'
        rows.append(f'<tr class="{"chosen" * (threshold == chosen)}">{cells}{bar}</tr>')
    return f"<table>{''.join(rows)}</table>"


def _record(record: Shown, markup: str) -> str:
    return f'<td><small>{_escaped(record.name)}</small><div dir="auto">{markup}</div></td>'


def _pairs(pairs: list[Pair], fate: str) -> str:
    rows = [f'<tr><th class="number">Similarity</th><th>Earlier, and kept</th><th>{fate}</th></tr>']
    for pair in pairs:
        left, right = _marked(pair.earlier.text or "", pair.later.text or "")
        number = f'<td class="number">{pair.similarity:.3f}</td>'
        rows.append(f"<tr>{number}{_record(pair.earlier, left)}{_record(pair.later, right)}</tr>")
    return f"<table>{''.join(rows)}</table>" if pairs else "<p>There are none.</p>"


def _groups(groups: list[tuple[Shown, int]]) -> str:
    rows = ['<tr><th class="number">Removed</th><th>As duplicates of</th></tr>']
    for record, count in groups:
        text = record.text or ""
        start = _escaped(text[:GROUP_CHARACTERS]) + " …" * (len(text) > GROUP_CHARACTERS)
        rows.append(f'<tr><td class="number">{count:,}</td>{_record(record, start)}</tr>')
    return f"<table>{''.join(rows)}</table>" if groups else "<p>There are none.</p>"


def _marked(*texts: str) -> tuple[str, str]:
    """The start of each of two texts as HTML, with the words marked that the other lacks at that place."""
    pieces = [PIECE.findall(text[:SHOWN_CHARACTERS])[: 2 * SHOWN_WORDS] for text in texts]
    places = [[i for i, piece in enumerate(own) if words_of(piece)] for own in pieces]
    words = [[tuple(words_of(own[i])) for i in at] for own, at in zip(pieces, places, strict=True)]
    markup = [list(map(_escaped, own)) for own in pieces]
    for change, *ends in difflib.SequenceMatcher(None, words[0], words[1], autojunk=False).get_opcodes():
        for side, (start, stop) in enumerate((ends[:2], ends[2:])):
            if change != "equal" and start < stop and all(texts):
                markup[side][places[side][start]] = "<mark>" + markup[side][places[side][start]]
                markup[side][places[side][stop - 1]] += "</mark>"
    left, right = ("".join(markup[i]) + " …" * (sum(map(len, pieces[i])) < len(texts[i])) for i in (0, 1))
    return left, right
