"""`run`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from regretless.cli import options
from regretless.cli.options import Json, Report, Workers

if TYPE_CHECKING:
    from distributed import Client


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator["Client | None"]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "--dask needs an extra; in the regretless folder, run: pip install '.[dask]'"
        ) from None
    with Client(address, timeout=10) as client:
        yield client


def run(
    study: Annotated[Path, Argument(help="A TOML file of problems, policies and settings.")],
    output: Annotated[
        Path | None, Option(help="The Parquet file to write, in place of the study's.")
    ] = None,
    report: Report = None,
    dask: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Run a study. An interrupted or changed one runs only what is missing."""
    options.check_outputs([study], None, report)

    from regretless.studies import run_study

    with _cluster(dask) as executor:
        done = run_study(study, output=output, workers=workers, executor=executor)
    options.notify(
        f"Ran {len(done.cells) - done.reused} cells and reused {done.reused}. "
        f"Every run is in {done.plan.output}."
    )
    options.show(
        as_json, lambda: {title: r.to_dict() for title, r in done.results.items()}, lambda: done
    )
    if report is not None:
        done.report(report, options.command_line())
