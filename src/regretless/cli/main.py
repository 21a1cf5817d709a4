"""The `regretless` command. Commands import what they need, so that help is instant."""

import os
import sys
from typing import Annotated

import typer

from regretless.base.version import __version__
from regretless.cli import analyze, compare, hardness, listing, logs, run
from regretless.report.text import plain

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
)
for command in (
    compare.demo,
    compare.compare,
    run.run,
    analyze.analyze,
    hardness.dec,
    hardness.eluder,
    logs.evaluate,
    logs.inspect,
):
    app.command()(command)
app.command("list")(listing.list_names)


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Choose an action, see only its reward, choose better."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    # Runs already fill the cores, and BLAS threads on top of them only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="regretless")
    except (
        ValueError,
        TypeError,
        OSError,
        ModuleNotFoundError,
        MemoryError,
        OverflowError,
    ) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        elif isinstance(error, MemoryError):
            message = f"there is not enough memory for this job. {error}"
        print(f"regretless: {plain(message)}", file=sys.stderr)
        sys.exit(2)
