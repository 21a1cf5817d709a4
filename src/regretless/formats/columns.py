"""Which of a table's columns are data, and which only number, date or describe the rows."""

import re

import numpy as np
import polars as pl

from regretless.base.arrays import Floats
from regretless.formats.sheet import MISSING, Sheet

_INDEX_NAME = re.compile(
    r"unnamed: \d+|__index_level_\d+__|#|no\.?|"
    r"(.*[ _.])?(index|idx|id|row|round|step|trial|iteration|"
    r"time|timestamp|ts|date|datetime|datum|day|hour|minute|week|month|year|period|epoch)|t|model",
    re.IGNORECASE,
)
_DATE = (
    r"^(\d{4}[-/.]\d{1,2}([-/.]\d{1,2})|\d{4}-\d\d$|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}:\d\d"
    r"|(\w+,? )?\d{1,2}\.?[- ][[:alpha:]]{3,9}\.?[- ]\d{2,4}"
    r"|(\w+,? )?[[:alpha:]]{3,9}\.? \d{1,2},? \d{4})"
)


def _is_index(cells: pl.Series, values: pl.Series, first: bool) -> bool:
    if cells.dtype.is_temporal():
        return True
    named = bool(_INDEX_NAME.fullmatch(cells.name.strip()))
    if values.null_count() > len(values) / 2:
        if cells.dtype != pl.String or cells.null_count() == len(cells):
            return False
        dated = cells.drop_nulls().head(100).str.contains(_DATE).to_numpy().mean()
        return bool(dated > 0.9) or ((named or first) and cells.n_unique() == len(cells))
    numbers = values.drop_nulls().to_numpy()
    steps = np.diff(numbers)
    ordered = bool((steps > 0).all() or (steps < 0).all())
    counts = ordered and len(numbers) >= 5 and (first or numbers.min() > 1e9)
    unnamed = cells.name.lower().startswith(("unnamed", "__index"))
    return (counts and not (numbers % 1).any()) or (named and (ordered or unnamed))


def _is_no_arm(cells: pl.Series, values: pl.Series) -> bool:
    """Return whether a column is a clock or remarks. Either could be a feature, but not an arm."""
    if values.null_count() == len(values):
        words = cells.drop_nulls()
        if words.dtype != pl.String or words.str.contains(r"\d").any():  # Misspelt numbers?
            return False
        return not words.str.to_lowercase().is_in([*MISSING, "inf", "-inf"]).all()
    measures = re.search(r"[ _.]time$|^t$", cells.name, re.IGNORECASE)
    if measures or not _INDEX_NAME.fullmatch(cells.name.strip()):
        return False
    return bool((values.drop_nulls() % 1 == 0).all() or values.is_sorted())


def _chosen(sheet: Sheet, wanted: list[str] | None, target: str | None) -> list[str]:
    if wanted:
        return list(dict.fromkeys(map(sheet.find, wanted)))
    parsed, skipped = sheet.parse([c for c in sheet.frame.columns if c != target]), []
    for name, values in parsed.items():
        cells, first = sheet.frame[name], name == sheet.frame.columns[0]
        if _is_index(cells, values, first) or (target is None and _is_no_arm(cells, values)):
            skipped.append(name)
    if skipped:
        sheet.notes.append(f"Not used, as an index, a time or text: {', '.join(skipped)}.")
    return [name for name in parsed if name not in skipped]


def arms(sheet: Sheet, wanted: list[str] | None = None) -> tuple[list[str], Floats]:
    """Return the columns that are actions, and their values."""
    columns = _chosen(sheet, wanted, None)
    if len(columns) < 2:
        raise ValueError(
            f"{sheet.name} needs a column of numbers for each of at least two actions, but has "
            f"{columns}; see --separator and --columns"
        )
    return columns, sheet.numbers(columns, "; choose the actions' columns with --columns")


def features(sheet: Sheet, target: str, wanted: list[str] | None = None) -> pl.DataFrame:
    """Return all columns but the target, and any index, as features."""
    columns = _chosen(sheet, wanted, target)
    if not columns or target in columns:
        raise ValueError(f"{sheet.name} needs feature columns other than {target!r}")
    return sheet.features(columns)
