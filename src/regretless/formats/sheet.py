"""A table that has been read: its columns by name, as numbers, labels or features."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import overload

import numpy as np
import polars as pl

from regretless.base import limits
from regretless.base.arrays import Floats, Ints
from regretless.base.settings import unknown

MISSING = ["na", "n/a", "nan", "null", "?", "#n/a"]
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|mean|average|avg|summe|gesamt)\W*", re.IGNORECASE)
# Codes such as 007, and long ids, would not survive being read as numbers.
_CODE = r"^0\d+$|^\d{16,}$"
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

    @overload
    def find(self, name: str) -> str: ...

    @overload
    def find(self, name: str, required: bool) -> str | None: ...

    def find(self, name: str, required: bool = True) -> str | None:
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
        for column in list(odd):
            truths = self.frame[column].str.to_lowercase()
            if truths.drop_nulls().is_in(["true", "false"]).all():
                parsed[column] = (truths == "true").cast(pl.Float64)
                odd.remove(column)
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

    def _refuse(self, column: str, row: int | None, cure: str = "") -> ValueError:
        assert row is not None  # Polars' arg_max gives None only for an empty column.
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
            words = (
                cells.dtype == pl.String and cells.str.contains(f"{_CODE}|(?i)^true$|^false$").any()
            )
            if numbers.is_finite().fill_null(False).all() and not words:
                if (numbers % 1 == 0).all():
                    return numbers.cast(pl.Int64)
                return numbers if numbers.n_unique() == cells.n_unique() else cells  # 1.1 and 1.10
        return cells

    def drop_totals(self) -> None:
        """Drop closing rows that are labelled as totals, or have no label and sum the others."""
        while len(self.frame) > 2 and self.frame.dtypes[0] == pl.String:
            labels = self.frame.to_series()
            if labels[-1] is None:
                columns = self.parse(self.frame.columns[1:]).values()
                sums = [(c[-1], c[:-1].sum()) for c in columns if c[-1] is not None]
                totals = (
                    bool(sums)
                    and labels.null_count() == 1
                    and all(math.isclose(last, rest, rel_tol=1e-3) for last, rest in sums)
                )
            else:
                totals = bool(_TOTAL.fullmatch(labels[-1])) and (labels == labels[-1]).sum() == 1
            if not totals:
                return
            self.notes.append(f"Not used: row {self.rows[-1]}, which sums up the others.")
            self.frame, self.rows = self.frame[:-1], self.rows[:-1]
            vars(self).pop("_plain", None)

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
                    present &= ~cells.str.to_lowercase().is_in(MISSING)
                odd = present & values.is_null()
                if odd.any() and 20 * odd.sum() <= present.sum() and values.n_unique() > 12:
                    raise self._refuse(column, odd.arg_max(), "; leave a missing value empty")
                cells = cells if odd.any() or cells.str.contains(_CODE).any() else values
            if cells.dtype.is_float() and cells.is_infinite().any():
                raise self._refuse(column, cells.is_infinite().arg_max())
            result.append(cells.alias(column))
        return pl.DataFrame(result)
