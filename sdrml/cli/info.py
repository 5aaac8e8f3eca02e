from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from sdrml.cli.options import Json
from sdrml.cli.output import show

FACTS = (
    "sdr_size",
    "slot_size",
    "fill",
    "capacity",
    "ngram",
    "n_features",
    "n_features_in_",
    "classes_",
    "best_epoch_",
)


def info(
    file: Annotated[Path, Argument(metavar="FILE", help="A file that sdrml saved.")], as_json: Json = False
) -> None:
    """Check a saved file and say what it holds."""
    from sdrml.storage import describe, load, verify

    verify(file)
    about, held = describe(file), load(file, mmap=True)
    figures: dict[str, Any] = {
        "kind": about["kind"],
        "format_version": about["format_version"],
        "bytes": file.stat().st_size,
    }
    figures |= {name.rstrip("_"): getattr(held, name) for name in FACTS if hasattr(held, name)}
    figures |= {name: note for name, note in about["notes"].items() if name not in ("fill", "comparison")}
    figures |= about["notes"].get("comparison", {})
    if hasattr(held, "capacity"):
        figures["texts" if hasattr(held, "ngram") else "vectors"] = len(held)
    if hasattr(held, "get_params"):
        figures["settings"] = " ".join(repr(held).split())
    if not as_json:
        figures = {name: _short(value) for name, value in figures.items()}
    show(figures, as_json)


def _short(value: Any) -> Any:
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return value
    return ", ".join(map(str, list(value)[:12])) + (f", ... ({len(value):,})" if len(value) > 12 else "")
