import sys
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from sdrml._core.terminal import table
from sdrml.cli.options import Json, Plot, Threads
from sdrml.cli.output import check_outputs, show

SEARCHES = {"hits_alone": "shared bits of their codes", "rescored": "distance"}


def demo(
    data: Annotated[Path | None, Argument(help="An .npz split or an IDX folder; by default 8x8 digits.")] = None,
    threads: Threads = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Store labelled images in one pass, then recall them. --plot draws cues beside what they recalled."""
    import sdrml_ext
    from sdrml import MemoryClassifier
    from sdrml._core.checks import format_bytes
    from sdrml._core.threads import thread_count

    check_outputs([], [data], plot)
    start = time.perf_counter()
    train, test = _read(data)
    for array in (train.X, train.X.base):  # read-only, so that the models need no copy of their own
        if hasattr(array, "flags"):
            array.flags.writeable = False
    read_seconds, runs = time.perf_counter() - start, {}
    for name, rescore in (("hits_alone", False), ("rescored", True)):
        model, start = MemoryClassifier(rescore, n_threads=threads), time.perf_counter()
        model.fit(train.X, train.y)
        stored = time.perf_counter()
        accuracy = float((model.predict(test.X) == test.y).mean())
        seconds = {"store_seconds": stored - start, "recall_seconds": time.perf_counter() - stored}
        runs[name] = {"accuracy": accuracy, **seconds, "table_bytes": model.table_nbytes}
    peak = _peak_bytes()
    if plot:
        from sdrml.plots import plot_recall

        rows = model.kneighbors(test.X[:6], min(5, len(train.X)), return_distance=False)
        plot_recall(test.X[:6], train.X[rows], train.y[rows], plot, train.image_shape)
    lines = [
        [SEARCHES[name], f"{run['accuracy']:.2%}", f"{run['store_seconds']:.3f} s",
         f"{run['recall_seconds']:.3f} s", format_bytes(run["table_bytes"]) if run["table_bytes"] else "none"]
        for name, run in runs.items()
    ]  # fmt: skip
    text = (
        f"Read {len(train.X):,} samples to store and {len(test.X):,} to recall in {read_seconds:.2f} s\n\n"
        f"{table(['neighbours found by', 'accuracy', 'store', 'recall', 'SDRMap'], lines)}\n\n"
        f"Peak memory {format_bytes(peak)}; {thread_count(threads)} threads, {sdrml_ext.LEVEL}"
    )
    figures = {"stored": len(train.X), "recalled": len(test.X), "read_seconds": read_seconds, "peak_bytes": peak}
    show(figures | runs, as_json, text)


def _read(path: Path | None) -> Any:
    from sdrml.datasets import Samples, read_split

    if path is not None:
        return read_split(path)
    import numpy as np
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    held_out = np.arange(len(y)) % 5 == 0
    return [Samples(X[rows], y[rows], image_shape=(8, 8)) for rows in (~held_out, held_out)]


def _peak_bytes() -> int:
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
