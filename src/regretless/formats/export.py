"""A store's log as a table, which can be written to a file and read back."""

import contextlib
import dataclasses
import io
import itertools
import time

import msgspec
import numpy as np
import polars as pl

from regretless.base import limits
from regretless.base.arrays import Bools, Floats, Ints
from regretless.base.files import PathLike, write_atomically
from regretless.base.packing import Content
from regretless.formats.log import Log, check_rows
from regretless.formats.sheet import Sheet
from regretless.formats.tables import suffix
from regretless.spaces.arms import Arms, Finite, as_name
from regretless.spaces.box import Box, Interval
from regretless.spaces.space import Space
from regretless.storage.cells import read_allowed, read_context, to_json
from regretless.storage.database import Database
from regretless.storage.records import DEFAULT, EXPIRY, REWARD, TimeOut
from regretless.storage.sqlite import SqliteLog

#: The column that marks a table as ours. It names the agent that made the decisions.
MARK = "regretless_agent"
_STATUS = {
    None: "open",
    REWARD: "rewarded",
    EXPIRY: "expired",
    DEFAULT: "defaulted",
}
_SCHEMA: dict[str, type[pl.DataType]] = {
    "id": pl.Int64,
    "number": pl.Int64,
    "time": pl.Float64,
    "action": pl.String,
    "probability": pl.Float64,
    "reward": pl.Float64,
    "status": pl.Int64,
    "full_support": pl.Int64,
    "allowed": pl.String,
    "context": pl.String,
    "seen": pl.Int64,
}
# A spreadsheet would run or trim text that starts or ends like this.
_UNSAFE = r"^[=+\-@'\s]|\s$|^$"


def _offers(changes: list[tuple[int, Content]], names: list[object]) -> dict[int, list[object]]:
    """Return each list of actions, by the position from which it held."""
    offers = {0: names}
    for position, change in changes:
        if "set" in change:
            offers[position] = names = list(map(as_name, change["set"]))
        elif "add" in change:
            offers[position] = names = [*names, as_name(change["add"])]
        elif "remove" in change:
            offers[position] = names = [n for n in names if n != as_name(change["remove"])]
    return offers


def store_frame(path: PathLike) -> pl.DataFrame:
    """Return a row for each decision. Actions, allowed sets and contexts are JSON.

    `about` is set in the first row alone. It gives the actions, and whether `reward` holds losses.
    """
    with contextlib.closing(SqliteLog(Database(path, writable=False))) as log:
        log.database.read("BEGIN")  # One view, however long the reading takes.
        settings, changes = log.about().settings or {}, log.changes()
        pieces = [pl.DataFrame(rows, _SCHEMA, orient="row") for rows in log.table()]
    frame = pl.concat(pieces) if pieces else pl.DataFrame(schema=_SCHEMA)
    space, time_out = settings["actions"], TimeOut(settings["timeout"], settings["default_reward"])
    about: Content = {"losses": settings["losses"], "default_reward": time_out.reward}
    # An agent records time-outs only when it is next called.
    late = pl.col("status").is_null() & (pl.col("time") <= time_out.cutoff(time.time()))
    frame = frame.with_columns(
        reward=pl.when(late).then(time_out.reward).otherwise("reward"),
        status=pl.when(late).then(time_out.kind).otherwise("status"),
    )
    if "names" in space:
        offers = _offers(changes, list(Arms(space["names"]).actions))
        # A call may bring actions of its own.
        sets = map(read_allowed, frame["allowed"].unique(maintain_order=True))
        every = itertools.chain(*offers.values(), itertools.chain.from_iterable(filter(None, sets)))
        about["actions"] = list(dict.fromkeys(every))
        if len(offers) > 1:
            era = np.searchsorted(list(offers), frame["seen"], side="right") - 1
            lists = pl.Series(map(to_json, offers.values())).gather(era)
            frame = frame.with_columns(pl.col("allowed").fill_null(lists))
    elif "low" in space and settings["policy"]["type"] != "Scrible":
        about["bounds"] = [space["low"], space["high"]]
    return (
        frame.drop("seen")
        .select(pl.exclude("number"), "number")
        .with_columns(
            pl.col("status").replace_strict(_STATUS, return_dtype=pl.String),
            pl.col("full_support").cast(pl.Boolean),
            pl.from_epoch((pl.col("time") * 1e6).cast(pl.Int64), "us").dt.replace_time_zone("UTC"),
            pl.lit(settings["name"]).alias(MARK),
            pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(to_json(about))).alias("about"),
        )
    )


def _spelt(action: object) -> str:
    return action if isinstance(action, str) else to_json(action)


def export(frame: pl.DataFrame, path: PathLike) -> None:
    """Write a store's table as CSV, Parquet or JSON Lines, with text actions as plain text."""
    names = {text: _spelt(msgspec.json.decode(text)) for text in frame["action"].unique()}
    is_text = pl.col("action").str.starts_with('"')
    plain = pl.col("action").replace(names)
    buffer, kind = io.BytesIO(), suffix(path)
    if kind == ".csv":
        # Quoted, text can be neither a formula nor mistaken for a number's JSON.
        unsafe = is_text & plain.str.contains(_UNSAFE)
        frame.with_columns(
            action=pl.when(unsafe).then("'" + plain + "'").otherwise(plain)
        ).write_csv(buffer)
    elif kind == ".parquet":
        frame.with_columns(action=plain).write_parquet(buffer)
    elif kind in (".jsonl", ".ndjson"):
        frame.with_columns(action=plain).write_ndjson(buffer)
    else:
        raise ValueError(f"export to a .csv, .parquet or .jsonl file, not {path}")
    write_atomically(path, buffer.getvalue(), private=True)


def store_log(path: PathLike) -> Log:
    frame = store_frame(path)
    if frame.is_empty():
        raise ValueError(f"{path} has no decisions yet")
    return own_log(
        Sheet(str(path), frame, frame["number"].to_numpy(), ".", typed=True), from_store=True
    )


def _finished(sheet: Sheet, default: float | None) -> tuple[Sheet, tuple[str, ...]]:
    """Return the rows whose rewards can be used, and a note on the others."""
    # A trip through pandas turns empty columns into NaN.
    frame = sheet.frame.with_columns(pl.col(pl.Float64).fill_nan(None))
    known = frame["reward"].is_not_null().to_numpy()
    why = "had no reward; if that means 0, set default_reward"
    if default is not None:
        # Among young decisions only the good news has arrived, so none of them is a fair sample.
        known, why = np.logical_and.accumulate(known), "are too recent to have all their rewards"
    note = f"{(~known).sum():,} decisions were left out, which {why}."
    if not known.any():
        raise ValueError(f"{sheet.name} has no usable decision yet. {note}")
    kept = dataclasses.replace(sheet, frame=frame.filter(known), rows=sheet.rows[known])
    return kept, (note,) * (not known.all())


def _actions(sheet: Sheet, about: Content, from_store: bool) -> tuple[Space, Floats | Ints]:
    """Return the space, and each row's arm or point."""
    cells = sheet.frame["action"].cast(pl.String)
    if isinstance(about.get("bounds", [None])[0], float):
        return Interval(*about["bounds"]), sheet.numbers(["action"])
    meanings = {} if from_store else {_spelt(n): as_name(n) for n in about.get("actions", [])}
    texts = pl.Series(list(meanings), dtype=pl.String)
    quoted = {f"'{text}'": meanings[text] for text in texts.filter(texts.str.contains(_UNSAFE))}
    meanings = quoted | meanings if sheet.typed else meanings | quoted
    actions = {
        t: meanings[t] if t in meanings else as_name(msgspec.json.decode(t))
        for t in cells.unique(maintain_order=True)
    }
    if "bounds" in about:
        return Box(*about["bounds"]), np.array([actions[text] for text in cells], float)
    space = Arms(about.get("actions") or list(actions.values()))
    arms = {text: space.arm(action) for text, action in actions.items()}
    return space, cells.replace_strict(arms, return_dtype=pl.Int64).to_numpy()


def _allowed(cells: pl.Series, space: Space) -> Bools | None:
    if cells.null_count() == len(cells) or not isinstance(space, Finite):
        return None
    limits.check(len(cells) * space.size, 8 * limits.TABLE_CELLS, "rows times actions")
    lists = {text: place for place, text in enumerate(cells.unique())}
    masks = np.zeros((len(lists), space.size), bool)
    for mask, text in zip(masks, lists, strict=True):
        mask[list(map(space.arm, read_allowed(text) or space.actions))] = True
    return masks[[lists[text] for text in cells]]


def own_log(sheet: Sheet, from_store: bool = False) -> Log:
    """Return the finished rows of a store's table, or of an export of one."""
    described = sheet.frame["about"].drop_nulls()
    if described.is_empty() or described.dtype != pl.String:
        raise ValueError(f"{sheet.name} has lost the 'about' cell that lists its actions")
    about = msgspec.json.decode(described[0])
    sheet, notes = _finished(sheet, about["default_reward"])
    frame, (space, taken) = sheet.frame, _actions(sheet, about, from_store)
    has_contexts = frame["context"].null_count() < len(frame)
    log = Log(
        space,
        taken,
        sheet.numbers(["reward"])[:, 0] * (-1 if about["losses"] else 1) + 0.0,
        None if frame["probability"].null_count() else sheet.numbers(["probability"])[:, 0],
        about["losses"],
        list(map(read_context, frame["context"])) if has_contexts else None,
        _allowed(frame["allowed"], space),
        sheet.numbers(["full_support"])[:, 0] > 0,
        origins=frame[MARK].cast(pl.String).to_numpy(),
        ids=sheet.numbers(["id"])[:, 0].astype(np.int64),
        numbers=sheet.numbers(["number" if "number" in frame else "id"])[:, 0].astype(np.int64),
        notes=notes,
    )
    return check_rows(log, sheet.place)
