"""The command line. Commands import the library only when they run, so that --help is quick."""

import gc
import os
import sys
from typing import Annotated

import typer

from sdrml import __version__
from sdrml.cli import dedup, demo, detect, evaluate, index, info, predict, search, size, train
from sdrml.cli.output import tell

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    demo.demo, train.train, evaluate.evaluate, predict.predict, index.index, search.search, dedup.dedup, size.size,
    info.info, detect.detect,
):  # fmt: skip
    app.command()(command)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """An associative memory for sparse binary codes, and small fast learners around it."""
    if version or context.invoked_subcommand is None:
        print(f"sdrml {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: list[str]) -> int:
    """Run a command and return its exit status. A mistake is one line on stderr."""
    try:
        status = app(arguments, prog_name="sdrml", standalone_mode=False) or 0
        sys.stdout.flush()
        return int(status)
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except (BrokenPipeError, SystemExit) as error:  # the reader, such as head, has had enough
        if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
            raise  # Typer turns a broken pipe into an exit with status 1
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        message, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    except (ValueError, TypeError, LookupError, MemoryError, ImportError) as error:
        message, status = str(error) or type(error).__name__, 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's usage errors have no public base class
            raise
        message, status = error.format_message(), 2
    tell(" ".join(message.split()))
    return status


def main() -> None:
    # Imports make many objects and little garbage: collecting during them, and at exit, costs a fifth of a short run.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
