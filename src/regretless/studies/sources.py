"""Problems read from files."""

from typing import TYPE_CHECKING, Any

from regretless.base.arrays import Floats
from regretless.base.files import PathLike
from regretless.problems import Classification, Regression, Table
from regretless.problems.problem import Problem

if TYPE_CHECKING:
    from regretless.formats.sheet import Sheet
    from regretless.formats.tables import Reading


def read(path: PathLike, reading: "Reading | None" = None) -> "Sheet":
    from regretless.formats.tables import read_table  # Polars is slow to import.

    return read_table(path, reading)


def matrix(path: PathLike) -> Floats:
    from regretless.formats.columns import arms

    return arms(read(path))[1]


def problem(
    cls: type[Table | Classification | Regression],
    path: PathLike,
    settings: dict[str, Any],
    reading: "Reading | None" = None,
) -> tuple[Problem, list[str]]:
    """Return a `Table`, `Classification` or `Regression`, and notes on how the file was read.

    In `settings`, `labels` or `targets` names a column, and `columns` may list the others.
    """
    from regretless.formats import columns

    sheet, settings = read(path, reading), dict(settings)
    wanted = settings.pop("columns", None)
    if issubclass(cls, Table):
        names, values = columns.arms(sheet, wanted)
        what = "losses, lower" if settings.get("losses") else "rewards, higher"
        used = f"{len(names)} actions in {len(values):,} rows of {what} being better"
        settings.setdefault("names", names)
        return Table(values, **settings), [
            *sheet.notes,
            f"{used}: {', '.join(names)}.",
        ]
    key = "labels" if cls is Classification else "targets"
    if not isinstance(settings.get(key), str):
        raise ValueError(f"name the column to predict in {path}, as in {key}=price")
    column = sheet.find(settings.pop(key))
    features = columns.features(sheet, column, wanted)
    answers = (
        sheet.labels(column).to_numpy() if cls is Classification else sheet.numbers([column])[:, 0]
    )
    used = f"Predicting {column} in {len(answers):,} rows from {features.width} columns"
    return cls(features, answers, **settings), [
        *sheet.notes,
        f"{used}: {', '.join(features.columns)}.",
    ]
