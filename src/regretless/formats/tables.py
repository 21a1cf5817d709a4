"""The one reader of tables: CSV and its relatives, gzip, Parquet, JSON Lines, xlsx, data frames."""

import csv
import gzip
import io
import itertools
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from regretless.base import limits
from regretless.base.files import PathLike
from regretless.base.settings import unknown
from regretless.formats.sheet import Sheet, as_number

_SAMPLE_LINES = 40
_SEPARATORS = ",;\t|"
# Codes such as 007, and long ids, must stay text.
_PADDED = re.compile(r"(?<![\w.+-])(0\d|\d{16})")
_Cells = tuple[str | None, ...]


@dataclass(frozen=True)
class Reading:
    """Options that settle an ambiguous file. Each is also a command-line option."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    skip: int = 0
    header: bool | None = None
    sheet: str | None = None


def suffix(path: PathLike) -> str:
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def read_text(path: PathLike, encoding: str, most: int | None = None) -> str:
    """Return a file's text, or at most its first so many characters."""
    limits.check(Path(path).stat().st_size, limits.FILE_BYTES, f"bytes in {path}")
    opener: Callable[..., TextIO] = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    pieces: list[str] = []
    try:
        with opener(path, "rt", encoding=encoding) as file:
            while (piece := file.read(most or 2**24)) and not (most and pieces):
                pieces.append(piece)
                limits.check(len(pieces) * 2**24 - 2**24, limits.FILE_BYTES, f"bytes in {path}")
    except (UnicodeError, LookupError):
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text; name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None
    return "".join(pieces)


def read_table(source: object, reading: Reading | None = None, spelling: bool = False) -> Sheet:
    """Read a file or a data frame. With `spelling`, how a number is written may matter."""
    reading = reading or Reading()
    if reading.decimal not in (None, ".", ","):
        raise unknown("decimal mark", reading.decimal, ".,")
    if not isinstance(source, str | os.PathLike):
        return _typed(_as_frame(source), "the table", reading)
    name, kind = os.fspath(source), suffix(source)
    limits.check(Path(source).stat().st_size, limits.FILE_BYTES, f"bytes in {name}")
    try:
        if kind in (".parquet", ".pq"):
            scan = pl.scan_parquet(Path(source).resolve(), glob=False)
            cells = scan.select(pl.len()).collect().item() * len(scan.collect_schema())
            limits.check(cells, limits.TABLE_CELLS, f"cells in {name}")
            return _typed(scan.collect(), name, reading)
        if kind in (".jsonl", ".ndjson", ".json"):
            text = io.StringIO(read_text(source, reading.encoding))
            return _typed(pl.read_ndjson(text, infer_schema_length=None), name, reading)
        if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _lay_out(_spreadsheet(name, reading), name, reading, ".")
        return _delimited(name, reading, spelling)
    except (pl.exceptions.PolarsError, csv.Error) as error:
        raise ValueError(f"cannot read {name}: {str(error).splitlines()[0]}") from None


def _as_frame(table: object) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    if not hasattr(table, "items"):
        raise TypeError(f"give a file or a data frame, not a {type(table).__name__}")

    def series(name: object, column: Any) -> pl.Series:
        if isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind in "biuf":
            return pl.Series(str(name), np.asarray(column))
        if hasattr(column, "isna"):  # pandas has several spellings of a missing value.
            column = column.astype(object).where(column.notna(), None)
        return pl.Series(str(name), list(column), strict=False)

    try:
        return pl.DataFrame([series(name, column) for name, column in table.items()])
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot read the table: {error}") from None


def _typed(frame: pl.DataFrame, name: str, reading: Reading) -> Sheet:
    if frame.is_empty():
        raise ValueError(f"{name} has no rows")
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    return Sheet(name, frame, np.arange(1, len(frame) + 1), reading.decimal, typed=True)


def _delimited(name: str, reading: Reading, spelling: bool) -> Sheet:
    text = read_text(name, reading.encoding)
    lines = itertools.islice(
        (match[0] for match in re.finditer(r".*\n?", text)), reading.skip, None
    )
    sample = list(itertools.islice(filter(str.strip, lines), _SAMPLE_LINES))
    if not sample or "\0" in sample[0]:
        raise ValueError(f"{name} is {'not text; see --encoding' if sample else 'empty'}")
    separator = {"tab": "\t", "\\t": "\t"}.get(reading.separator or "", reading.separator)
    if separator is None:
        import clevercsv

        # Long lines are slow to score, and a few of their starts tell as much.
        shown = "".join(sample) if len(sample[-1]) < 400 else "".join(sample[:6])[:40_000]
        dialect = clevercsv.Detector().detect(shown, delimiters=_SEPARATORS)
        if dialect is None:
            raise ValueError(f"cannot tell what separates the columns of {name}; give --separator")
        separator = dialect.delimiter or ","
    if len(separator.encode()) != 1:
        raise ValueError(f"a separator is one character, or 'tab', not {separator!r}")
    width = 1 + max(map(len, csv.reader(sample, delimiter=separator)))
    limits.check(width - 1, limits.COLUMNS, f"columns in {name}")
    limits.check((width - 1) * text.count("\n"), limits.TABLE_CELLS, f"cells in {name}")
    if not spelling and (sheet := _plain_numbers(text, sample, separator, name, reading)):
        return sheet
    # A first line of full width fixes the shape. Its spare column catches long rows.
    body = text.split("\n", reading.skip)[-1]
    padded = separator.join(map(str, range(width))) + "\n" * (1 + reading.skip) + body
    try:
        grid = pl.read_csv(
            padded.encode(), separator=separator, infer_schema=False, truncate_ragged_lines=True
        )
    except pl.exceptions.ComputeError:
        raise ValueError(
            f'{name} has a stray ". Put such a cell in quotes, and double its own'
        ) from None
    return _lay_out(grid, name, reading, None, separator)


def _plain_numbers(
    text: str, sample: list[str], separator: str, name: str, reading: Reading
) -> Sheet | None:
    """Read the commonest large file, names and then plain numbers, several times faster."""
    names = [cell.strip() for cell in next(csv.reader(sample, delimiter=separator))]
    ordinary = reading == Reading() and separator != ";" and text.startswith(sample[0])
    named = all(cell and as_number(cell) is None for cell in names) and len(set(names)) == len(
        names
    )
    if not (ordinary and named) or len(sample) < _SAMPLE_LINES or _PADDED.search("".join(sample)):
        return None
    try:
        frame = pl.read_csv(
            text.encode(),
            schema=dict.fromkeys(names, pl.Float64),
            has_header=False,
            skip_lines=1,
            separator=separator,
        )
    except pl.exceptions.PolarsError:
        return None
    return (
        None
        if any(frame.null_count().row(0))
        else Sheet(name, frame, np.arange(len(frame)) + 2, ".", True)
    )


def _spreadsheet(name: str, reading: Reading) -> pl.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(name)
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False)
            for title in book.sheet_names
        }
    except CalamineError as error:
        raise ValueError(f"cannot read {name}: {error}") from None
    filled = [title for title, sheet in sheets.items() if sheet.height > 0]
    if reading.sheet is not None and reading.sheet not in filled:
        raise unknown("sheet", reading.sheet, filled)
    if reading.sheet is None and len(filled) != 1:
        raise ValueError(
            f"{name} has {len(filled)} sheets with data {filled}; pick one with --sheet"
        )
    sheet = sheets[reading.sheet or filled[0]]
    limits.check(sheet.total_height * sheet.total_width, limits.TABLE_CELLS, f"cells in {name}")
    rows = sheet.to_python(skip_empty_area=False)
    text = [
        [str(c).removesuffix(".0" * isinstance(c, float)) * (i >= reading.skip) for c in row]
        for i, row in enumerate(rows)
    ]
    return pl.DataFrame(
        text, schema=dict.fromkeys(map(str, range(len(text[0]))), pl.String), orient="row"
    )


def _lay_out(
    grid: pl.DataFrame, name: str, reading: Reading, decimal: str | None, separator: str = ","
) -> Sheet:
    """Find the table in a grid of text, below any title and without its empty rows and columns."""
    grid = grid.select(pl.all().str.strip_chars().replace("", None))
    rows = np.flatnonzero(grid.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
    if not len(rows):
        raise ValueError(f"{name} is empty")
    grid = grid[rows] if len(rows) < len(grid) else grid
    top = grid.head(_SAMPLE_LINES).rows()
    ends = [max(i for i, cell in enumerate(row) if cell is not None) for row in top]
    last = max(set(ends[len(ends) // 2 :]), key=lambda end: (ends.count(end), end))
    start = 0
    while ends[start] < last and not reading.skip and not _is_data(top[start]):
        start += 1
    first, notes = top[start], []
    header = reading.header
    if header is None:
        header = _has_header(first, top[start + 1 :], f"row {rows[start] + 1} of {name}")
        if not header and start and ends[start - 1] == last - 1 > 0:
            raise ValueError(
                f"row {rows[start - 1] + 1} of {name} has one name fewer than there are columns; "
                "add the missing name, or --skip that row"
            )
    if not header:
        notes.append(f"{name} has no header, so its columns are numbered from 1.")
    body, rows = grid[start + header :], rows[start + header :]
    if body.is_empty():
        raise ValueError(f"{name} has no rows below its header")
    names: dict[str, str] = {}
    counts = Counter(first)
    for place, (column, empty) in enumerate(
        zip(body.columns, body.null_count().row(0), strict=True)
    ):
        title = first[place] if header else None
        if title is None and empty == len(body):
            continue
        if place > max(last, ends[start]):
            row = rows[body[column].is_not_null().arg_max()] + 1
            raise ValueError(
                f"row {row} of {name} has more cells than the header; check its separators"
            )
        title = title or (f"Unnamed: {place}" if header else str(len(names) + 1))
        if header and counts[title] > 1:
            raise ValueError(f"{name} has two columns named {title!r}; rename one")
        names[column] = title
    frame = body.select(list(names)).rename(names)
    sheet = Sheet(name, frame, rows + 1, reading.decimal or decimal, False, separator, notes)
    sheet.drop_totals()
    return sheet


def _is_data(row: _Cells) -> bool:
    """Return whether a row is numbers, but for a label or a date in front."""
    cells = [cell for cell in row if cell is not None]
    return all(as_number(cell) is not None for cell in cells[1:] or cells)


def _has_header(first: _Cells, below: list[_Cells], place: str) -> bool:
    """A row of numbers can still be names: 0, 1, 2, or prices, or years."""
    cells = [cell for cell in first if cell is not None]
    if not _is_data(first) or not below or (first[0] is None and below[0][0] is not None):
        return True
    label = as_number(cells[0]) is None
    if label and (
        any(c.isdigit() for c in below[0][0] or "") and not any(c.isdigit() for c in cells[0])
    ):
        return True

    def rising(row: _Cells) -> bool:
        values = [as_number(cell) for cell in row if cell is not None][label:]
        return None not in values and all(a < b for a, b in itertools.pairwise(values))  # type: ignore[operator]

    def whole(row: _Cells) -> bool:
        return all(cell.lstrip("-").isdigit() for cell in [c for c in row if c is not None][label:])

    names = cells[label:]
    if names in ([str(i + base) for i in range(len(names))] for base in (0, 1)):
        if len(names) > 2 or not any(map(whole, below)):
            return True
    unlike = whole(first) and len(set(names)) == len(names) and not any(map(whole, below))
    if unlike or (
        len(names) > 3 and len(below) > 3 and rising(first) and not any(map(rising, below))
    ):
        raise ValueError(f"{place} could be column names or data; say --header or --no-header")
    return False
