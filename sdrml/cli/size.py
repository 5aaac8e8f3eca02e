import re
from typing import Annotated

from typer import Option

from sdrml.cli.options import Json, Plot, given
from sdrml.cli.output import check_outputs, show


def size(
    items: Annotated[int | None, Option(help="How many items the table must hold.")] = None,
    budget: Annotated[str | None, Option(help="Or the memory that it may take, such as 512MiB or 2GB.")] = None,
    recall: Annotated[float | None, Option(help="Wanted for the oldest item; by default 0.99.")] = None,
    sdr_len: Annotated[int | None, Option(help="ON bits per code; by default 32.")] = None,
    cue_len: Annotated[int | None, Option(help="Bits per cue; by default half of them.")] = None,
    sdr_size: Annotated[int | None, Option(help="Bits per code, if that is fixed.")] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Size an SDRMap for random codes: the table for --items, or the items for a --budget."""
    from sdrml._core.checks import format_bytes
    from sdrml.memory.sizing import expected_recall, plan

    check_outputs([], [], plot)
    if (items is None) == (budget is None):
        raise ValueError("give either --items or --budget")
    code = given(sdr_len=sdr_len, cue_len=cue_len)
    found = plan(items, None if budget is None else _bytes(budget), **code, **given(recall=recall, sdr_size=sdr_size))
    if plot:
        from sdrml.plots import plot_curves

        counts = [max(found.n_items * share // 100, 1) for share in range(1, 301)]
        curve = [expected_recall(found.sdr_size, found.slot_size, n, **code) for n in counts]
        plot_curves({"oldest item": curve}, plot, xlabel=f"items stored, in % of {found.n_items:,}", ylabel="recall")
    show(found._asdict() | ({} if as_json else {"memory": format_bytes(found.nbytes)}), as_json)


def _bytes(text: str) -> int:
    found = re.fullmatch(r"([0-9]+\.?[0-9]*) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    if not found:
        raise ValueError(f"--budget {text} is not a size, such as 512MiB or 2GB")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))
