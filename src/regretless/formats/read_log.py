"""`read_log`: one way in for every log format."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from regretless.base.arrays import Floats, Ints
from regretless.base.settings import unknown
from regretless.formats import export, vw
from regretless.formats.log import Log, check_rows
from regretless.formats.sheet import Sheet
from regretless.formats.tables import Reading, read_table, read_text, suffix
from regretless.spaces.arms import Arms, Finite, as_space
from regretless.spaces.box import Box
from regretless.spaces.space import Space
from regretless.storage.connections import is_database

_FORMATS = ("table", "store", "vw", "dsjson")
_TABLES = (".csv", ".tsv", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods")


def read_log(
    source: Any,
    action: Any = None,
    reward: str | None = None,
    probability: str | None = None,
    context: Any = None,
    actions: object = None,
    losses: bool = False,
    *,
    format: str | None = None,
    **reading: Any,
) -> Log:
    """Read past decisions from a table, a data frame, a store, VW text or DSJSON.

    For a table, name the `action`, `reward` and `probability` columns (these words are the
    defaults; a log may lack probabilities), and list the `context` columns. Leave out any that
    were measured after the decision. `losses` says that the reward column holds costs.

    `actions` is the list that the logging policy chose from, by default those seen. Give an
    `Interval`, or a `Box` with a list of action columns, if the probabilities are densities.

    `format` is "table", "store", "vw" or "dsjson", and is usually clear from the file. Other
    keywords (`separator`, `decimal`, `encoding`, `skip`, `header`, `sheet`) settle an
    ambiguous table.
    """
    options, space = Reading(**reading), None if actions is None else as_space(actions)
    if format is None:
        format = _format(source, options, action is not None)
    if format not in _FORMATS:
        raise unknown("log format", format, _FORMATS)
    usual = (action or "action", reward or "reward", probability or "probability")
    as_written = usual == ("action", "reward", "probability") and not context and space is None
    if format == "store":
        if not as_written:
            raise ValueError("a store says what its columns and actions are; name none of them")
        return _as_stored(export.store_log(source), losses)
    if format != "table":
        parse = vw.read_vw if format == "vw" else vw.read_dsjson
        return parse(read_text(source, options.encoding), str(source), space)
    sheet = read_table(source, options, spelling=True)
    if export.MARK in sheet.frame and as_written:
        try:
            return _as_stored(export.own_log(sheet), losses)
        except (pl.exceptions.PolarsError, KeyError) as error:
            raise ValueError(f"{sheet.name} is an export that has lost a column: {error}") from None
    names = [action or "action"] if isinstance(action, str | None) else list(action)
    space, taken = _actions(sheet, [sheet.find(name) for name in names], space)
    chances = sheet.find(probability or "probability", required=probability is not None)
    columns = [sheet.find(c) for c in ([context] if isinstance(context, str) else context or [])]
    outcome = sheet.find(reward or "reward")
    if outcome in columns:
        raise ValueError(f"{outcome!r} is the reward, so it cannot be context too")
    log = Log(
        space,
        taken,
        sheet.numbers([outcome])[:, 0] * (-1 if losses else 1) + 0.0,
        None if chances is None else sheet.numbers([chances])[:, 0],
        bool(losses),
        sheet.features(list(dict.fromkeys(columns))) if columns else None,
        notes=tuple(sheet.notes),
    )
    return check_rows(log, sheet.place)


def _as_stored(log: Log, losses: bool) -> Log:
    if losses and not log.losses:
        raise ValueError("this log's agent took rewards, not losses")
    return log


def _format(source: object, reading: Reading, names_columns: bool) -> str:
    if not isinstance(source, str | os.PathLike) or suffix(source) in _TABLES:
        return "table"
    Path(source).stat()
    if is_database(source):
        return "store"
    first = read_text(source, reading.encoding, 2**20).lstrip().partition("\n")[0]
    if names_columns:
        return "table"
    if first.startswith("{"):
        return "dsjson" if '"_label' in first or '"_multi"' in first else "table"
    return "vw" if "|" in first else "table"


def _actions(sheet: Sheet, columns: list[str], space: Space | None) -> tuple[Space, Floats | Ints]:
    if isinstance(space, Box):
        points = sheet.numbers(columns)
        if points.shape[1] != space.dimension:
            raise ValueError(f"{space} needs {space.dimension} action columns, not {columns}")
        if len(
            outside := np.flatnonzero(((points < space.low) | (points > space.high)).any(axis=1))
        ):
            raise ValueError(f"{sheet.place(outside[0])}: the action lies outside {space}")
        return space, points
    if len(columns) > 1 or not isinstance(space, Finite | None):
        raise ValueError("actions must be a list with one action column, or an Interval or a Box")
    labels, written = sheet.labels(columns[0]), sheet.frame[columns[0]]
    if (
        space is not None
        and written.dtype == pl.String
        and space.match(written.unique()).min() >= 0
    ):
        labels = written
    if labels.dtype.is_nested():
        raise ValueError(f"the actions in {columns[0]!r} must be names or numbers")
    seen = labels.unique().sort()
    codes = seen.search_sorted(labels).to_numpy().astype(np.int64)
    if space is None:
        return Arms(seen.to_list()), codes
    arms = space.match(seen.to_list())[codes]
    if arms.min() < 0:
        row = int(arms.argmin())
        raise ValueError(
            f"{sheet.place(row)}: {unknown('action', labels[row], space.actions[:1000])}"
        )
    return space, arms
