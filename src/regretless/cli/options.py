"""Options and output that commands share."""

import functools
import inspect
import json
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

from typer import Option

from regretless.report.text import plain

if TYPE_CHECKING:
    from regretless.base.arrays import Floats

Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Plot = Annotated[Path | None, Option(help="Write a plot to this PNG, SVG or PDF file.")]
Report = Annotated[Path | None, Option(help="Write a self-contained HTML page to this file.")]
Workers = Annotated[int | None, Option(help="Threads to use. By default, every core.")]
Losses = Annotated[bool, Option("--losses", help="The numbers are costs: lower is better.")]
Hold = Annotated[int, Option(help="Rounds for which each row lasts.")]
Columns = Annotated[str | None, Option(help="The columns to use, separated by commas.")]
Range = Annotated[
    tuple[float, float] | None,
    Option("--range", metavar="LOW HIGH", help="The range that all rewards or losses lie in."),
]


class ReadingOptions(TypedDict):
    """The fields of `Reading`, whose module is slow to import."""

    separator: str | None
    decimal: str | None
    encoding: str
    skip: int
    header: bool | None
    sheet: str | None


_READING: dict[str, tuple[object, object]] = {
    "separator": (
        Annotated[str | None, Option(help="The character between cells, or 'tab'.")],
        None,
    ),
    "decimal": (Annotated[str | None, Option(help="The decimal mark: '.' or ','.")], None),
    "encoding": (Annotated[str, Option(help="The file's text encoding.")], "utf-8-sig"),
    "skip": (Annotated[int, Option(min=0, max=10**6, help="Lines to skip above the header.")], 0),
    "header": (Annotated[bool | None, Option(help="Whether the first row holds names.")], None),
    "sheet": (Annotated[str | None, Option(help="The workbook's sheet to read.")], None),
}


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that settle an ambiguous file. The command gets them as `reading`."""

    @functools.wraps(command)
    def wrapper(**arguments: object) -> None:
        command(reading={name: arguments.pop(name) for name in _READING}, **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in _READING.items()
    ]
    wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in [*own, *added]}
    return wrapper


def read_arms(
    path: Path, reading: ReadingOptions, columns: str | None
) -> tuple[list[str], "Floats"]:
    from regretless.formats.columns import arms
    from regretless.formats.tables import Reading, read_table

    sheet = read_table(path, Reading(**reading))
    names, values = arms(sheet, listed(columns))
    notify(*sheet.notes, f"{len(values):,} rows of {len(names)} actions: {', '.join(names)}.")
    return names, values


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]


def check_outputs(inputs: Iterable[Path | None], plot: Path | None, *others: Path | None) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    for path in filter(None, (plot, *others)):
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
        if any(given and path.resolve() == given.resolve() for given in inputs):
            raise ValueError(f"{path} is an input, and would be overwritten")
    if plot is not None:
        from regretless.report.plots import file_format

        file_format(plot)


def command_line() -> str:
    return shlex.join(["regretless", *sys.argv[1:]])


def notify(*notes: str) -> None:
    for note in notes:
        print(plain(note if len(note) < 2000 else f"{note[:2000]}..."), file=sys.stderr)


def show(as_json: bool, data: Callable[[], object], text: Callable[[], object]) -> None:
    print(json.dumps(data(), indent=2, allow_nan=False) if as_json else text())
