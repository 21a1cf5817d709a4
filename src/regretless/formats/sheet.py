"""A table that has been read: its columns by name, as numbers, labels or features."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from regretless.base import limits
from regretless.base.arrays import Floats, Ints
from regretless.base.settings import unknown

_MISSING = ["na", "n/a", "nan", "null", "?", "#n/a"]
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
_GROUPING = r"[ \u00a0\u202f'’]"  # noqa: RUF001


def as_number(cell: str) -> float | None:
    """Return a rough reading of a cell, only to tell numbers from names."""
    try:
        return float(re.sub(r"[,.](?=.*[,.])", "", cell).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None


def _spelling(decimal: str) -> str:
    """Return the pattern of a number with this decimal mark, and perhaps digits in threes."""
    group = f"({re.escape('.' if decimal == ',' else ',')}|{_GROUPING})"
    whole = rf"(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return rf"^[-+\u2212]?{whole}({re.escape(decimal)}\d*)?([eE][-+]?\d+)?$"


@dataclass
class Sheet:
    """`rows` holds each row's number in the file. Unless `typed`, every column is still text."""

    name: str
    frame: pl.DataFrame
    rows: Ints
    decimal: str | None
    typed: bool
    separator: str = ","
    notes: list[str] = field(default_factory=list)

    def find(self, name: str, required: bool = True) -> Any:
        """Return the column that a name means, in any letter case."""
        columns = self.frame.columns
        folded = [c for c in columns if c.strip().casefold() == str(name).strip().casefold()]
        if name in columns or len(folded) == 1:
            return name if name in columns else folded[0]
        if required:
            raise unknown(f"column of {self.name}:", name, columns)
        return None

    def place(self, row: int, column: str | None = None) -> str:
        return f"{self.name}, row {self.rows[row]}" + (f", column {column!r}" if column else "")

    @cached_property
    def _plain(self) -> pl.DataFrame:
        """Every column as numbers where a cell is one in the plainest spelling, else null."""
        usable = [
            c
            for c, t in self.frame.schema.items()
            if t.is_numeric() or t in (pl.String, pl.Boolean)
        ]
        return self.frame[usable].cast(pl.Float64, strict=False)

    def _mark(self, columns: list[str]) -> str:
        """Return the decimal mark that the columns' cells prove, or refuse to guess."""
        cells = pl.concat([self.frame[c] for c in columns]).drop_nulls()
        point, comma = cells.str.contains(_spelling(".")), cells.str.contains(_spelling(","))
        proof = {".": cells.filter(point & ~comma), ",": cells.filter(comma & ~point)}
        unsure = cells.filter(point & comma & cells.str.contains("[.,]"))
        if len(proof["."]) and len(proof[","]):
            found = f"both {proof['.'][0]} and {proof[','][0]}"
        elif len(proof[","]) or len(proof["."]) or not len(unsure):
            return "," if len(proof[","]) else "."
        elif self.separator != ";" and not unsure.str.contains(",").any():
            return "."
        else:
            found = f"{unsure[0]}, which can be read in two ways"
        raise ValueError(f"{self.name} has {found}; say --decimal . or --decimal ,")

    def parse(self, columns: list[str]) -> dict[str, pl.Series]:
        """Return columns as numbers, with null where a cell is empty or not a number."""
        blank = pl.Series([None] * len(self.frame), dtype=pl.Float64)
        parsed = {c: self._plain.get_column(c, default=blank) for c in columns}
        text = [c for c in columns if self.frame[c].dtype == pl.String]
        odd = [c for c in text if parsed[c].null_count() > self.frame[c].null_count()]
        if text and (odd or self.separator == ";" or self.decimal == ","):
            numeric = [
                c
                for c in text
                if self.frame[c].drop_nulls().head(20).str.contains(r"^[^[:alpha:]]*\d").any()
            ]
            mark = self.decimal or (self._mark(numeric) if numeric else ".")
            for column in numeric if mark == "," else set(odd) & set(numeric):
                cells = self.frame[column]
                bare = cells.str.replace_all(f"[{'.' if mark == ',' else ','}]|{_GROUPING}", "")
                values = (
                    bare.str.replace(",", ".")
                    .str.replace("\u2212", "-")
                    .cast(pl.Float64, strict=False)
                )
                parsed[column] = values.set(
                    ~cells.str.contains(_spelling(mark)).fill_null(False), None
                )
        return parsed

    def _refuse(self, column: str, row: Any, cure: str = "") -> ValueError:
        cell = self.frame[column][int(row)]
        fault = (
            "the cell is empty" if cell is None else f"{str(cell)[:60]!r} is not a finite number"
        )
        return ValueError(f"{self.place(row, column)}: {fault}{cure}")

    def numbers(self, columns: list[str], cure: str = "") -> Floats:
        """Return a matrix, refusing the first cell that is not a finite number."""
        matrix = np.column_stack([values.to_numpy() for values in self.parse(columns).values()])
        bad = ~(np.abs(matrix) <= limits.MAGNITUDE)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise self._refuse(columns[column], row, cure if bad[:, column].all() else "")
        return matrix

    def labels(self, column: str) -> pl.Series:
        """Return a column of names. Where all are numbers, 3 and 3.0 are the same name."""
        cells = self.frame[column]
        if cells.null_count():
            raise self._refuse(column, cells.is_null().arg_max())
        if cells.dtype.is_float() or (cells.dtype == pl.String and not self.typed):
            numbers = self.parse([column])[column]
            padded = cells.dtype == pl.String and cells.str.contains(r"^0\d|\d{16}").any()
            if numbers.is_finite().fill_null(False).all() and not padded:
                return numbers.cast(pl.Int64) if (numbers % 1 == 0).all() else numbers
        return cells

    def is_index(self, column: str, values: pl.Series) -> bool:
        """Return whether a column numbers, names or dates the rows."""
        cells, first = self.frame[column], column == self.frame.columns[0]
        if cells.dtype.is_temporal():
            return True
        named = bool(_INDEX_NAME.fullmatch(column.strip()))
        if values.null_count() > len(values) / 2:
            if cells.dtype != pl.String or cells.null_count() == len(cells):
                return False
            dated = cells.drop_nulls().head(100).str.contains(_DATE).to_numpy().mean()
            return bool(dated > 0.9) or ((named or first) and cells.n_unique() == len(cells))
        numbers = values.drop_nulls().to_numpy()
        steps = np.diff(numbers)
        ordered = bool((steps > 0).all() or (steps < 0).all())
        counts = ordered and len(numbers) >= 5 and (first or numbers.min() > 1e9)
        counts = counts and not (numbers % 1).any()
        return counts or (named and (ordered or column.lower().startswith(("unnamed", "__index"))))

    def arms(self, wanted: list[str] | None = None) -> tuple[list[str], Floats]:
        """Return the columns that are actions, and their values."""
        if wanted:
            columns = list(dict.fromkeys(map(self.find, wanted)))
        else:
            parsed = self.parse(self.frame.columns)
            skipped = [
                c
                for c, values in parsed.items()
                if self.is_index(c, values) or self._is_clock(c, values)
            ]
            skipped += [c for c in parsed if c not in skipped and self._is_remark(c)]
            columns = [c for c in parsed if c not in skipped]
            if skipped:
                self.notes.append(f"Not used, as an index, a time or text: {', '.join(skipped)}.")
        label = str(self.frame[-1, 0]).casefold()
        if label in ("total", "totals", "sum", "mean", "average"):
            self.notes.append(f"Not used: the last row, which is a {label}.")
            self.frame, self.rows = self.frame[:-1], self.rows[:-1]
            vars(self).pop("_plain", None)
        if len(columns) < 2 or self.frame.is_empty():
            raise ValueError(
                f"{self.name} needs a column of numbers for each of at least two actions, but has "
                f"{columns}; see --separator and --columns"
            )
        return columns, self.numbers(columns, "; choose the actions' columns with --columns")

    def _is_remark(self, column: str) -> bool:
        """Return whether a column holds words, and no digit that could be a misspelt number."""
        cells = self.frame[column].drop_nulls()
        if cells.dtype != pl.String or cells.str.contains(r"\d").any():
            return False
        return not cells.str.to_lowercase().is_in([*_MISSING, "inf", "-inf"]).all()

    def _is_clock(self, column: str, values: pl.Series) -> bool:
        """Return whether a column is named like an index and holds no measurements."""
        if not _INDEX_NAME.fullmatch(column.strip()) or re.search(
            r"[ _.]time$|^t$", column, re.IGNORECASE
        ):
            return False
        return bool((values.drop_nulls() % 1 == 0).all() or values.is_sorted())

    def features(self, columns: list[str]) -> pl.DataFrame:
        """Return columns as numbers where they are, and as categories where they are not."""
        parsed, result = self.parse(columns), []
        for column in columns:
            cells, values = self.frame[column], parsed[column]
            if self.typed and cells.dtype.is_temporal():
                raise ValueError(
                    f"{column!r} is a date; use a number such as the hour as a feature"
                )
            if not self.typed:
                present = cells.is_not_null()
                if values.null_count() > cells.null_count():
                    present &= ~cells.str.to_lowercase().is_in(_MISSING)
                odd = present & values.is_null()
                if odd.any() and 20 * odd.sum() <= present.sum() and values.n_unique() > 12:
                    raise self._refuse(column, odd.arg_max(), "; leave a missing value empty")
                cells = cells if odd.any() else values
            if cells.dtype.is_float() and cells.is_infinite().any():
                raise self._refuse(column, cells.is_infinite().arg_max())
            result.append(cells.alias(column))
        return pl.DataFrame(result)

    def other_features(self, target: str, wanted: list[str] | None = None) -> pl.DataFrame:
        """Return all columns but the target, and any index, as features."""
        parsed = self.parse([c for c in self.frame.columns if c != target])
        skipped = [] if wanted else [c for c, values in parsed.items() if self.is_index(c, values)]
        columns = (
            list(map(self.find, wanted)) if wanted else [c for c in parsed if c not in skipped]
        )
        if skipped:
            self.notes.append(f"Not used, as an index or a time: {', '.join(skipped)}.")
        if not columns or target in columns:
            raise ValueError(f"{self.name} needs feature columns other than {target!r}")
        return self.features(columns)
