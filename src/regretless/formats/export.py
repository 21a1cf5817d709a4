"""A store's log as a table, which can be written to a file and read back."""

import io
import sqlite3
from typing import Any

import msgspec
import numpy as np
import polars as pl

from regretless.base import limits
from regretless.base.files import PathLike, write_atomically
from regretless.formats import database, packing
from regretless.formats.log import Log, check_rows
from regretless.formats.sheet import Sheet
from regretless.formats.store import read_allowed, read_context, to_json
from regretless.formats.tables import suffix
from regretless.spaces.arms import Arms, as_name
from regretless.spaces.box import Box, Interval

#: The column that marks a table as ours. It names the agent that made the decisions.
MARK = "regretless_agent"
_STATUS = {
    None: "open",
    database.REWARD: "rewarded",
    database.EXPIRY: "expired",
    database.DEFAULT: "defaulted",
}
_SCHEMA: dict[str, Any] = {
    "id": pl.Int64,
    "time": pl.Float64,
    "action": pl.String,
    "probability": pl.Float64,
    "reward": pl.Float64,
    "status": pl.Int64,
    "full_support": pl.Int64,
    "allowed": pl.String,
    "context": pl.String,
}
# A spreadsheet would run or trim text that starts or ends like this.
_UNSAFE = r"^[=+\-@'\s]|\s$|^$"


def _offers(connection: sqlite3.Connection, names: list[Any]) -> list[tuple[int, list[Any]]]:
    """Return each decision id from which a new list of actions held, with that list."""
    offers = [(0, names)]
    query = "SELECT change FROM events WHERE decision IS NULL ORDER BY seq"
    for (content,) in connection.execute(query):
        change = packing.from_bytes(content)
        if "add" in change:
            offers.append((change["after"], [*offers[-1][1], as_name(change["add"])]))
        elif "remove" in change:
            gone = as_name(change["remove"])
            offers.append((change["after"], [name for name in offers[-1][1] if name != gone]))
    return offers


def store_frame(path: PathLike) -> pl.DataFrame:
    """Return a row for each decision. Actions, allowed sets and contexts are JSON.

    `about` is set in the first row alone. It gives the actions, and whether `reward` holds losses.
    """
    query = """SELECT id, time, action, probability, reward, kind, full_support, allowed, context
        FROM decisions LEFT JOIN events ON decision = id ORDER BY id"""
    with database.reading(path) as connection:
        content = connection.execute("SELECT content FROM settings").fetchone()[0]
        settings = packing.unpack(content, f"the settings in {path}")
        space, cursor, pieces = settings["actions"], connection.execute(query), []
        while rows := cursor.fetchmany(100_000):
            pieces.append(pl.DataFrame(rows, _SCHEMA, orient="row"))
        frame = pl.concat(pieces) if pieces else pl.DataFrame(schema=_SCHEMA)
        about: dict[str, Any] = {"losses": settings["losses"]}
        if "names" in space:
            offers = _offers(connection, list(Arms(space["names"]).actions))
            about["actions"] = list(dict.fromkeys(name for _, names in offers for name in names))
            if len(offers) > 1:
                era = np.searchsorted([first for first, _ in offers], frame["id"], side="right") - 1
                lists = pl.Series([to_json(names) for _, names in offers]).gather(era)
                frame = frame.with_columns(pl.col("allowed").fill_null(lists))
        elif "low" in space and settings["policy"]["type"] != "Scrible":
            about["bounds"] = [space["low"], space["high"]]
    return frame.with_columns(
        pl.col("status").replace_strict(_STATUS, return_dtype=pl.String),
        pl.col("full_support").cast(pl.Boolean),
        pl.from_epoch((pl.col("time") * 1e6).cast(pl.Int64), "us").dt.replace_time_zone("UTC"),
        pl.lit(settings["name"]).alias(MARK),
        pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(to_json(about))).alias("about"),
    )


def _spelt(action: Any) -> str:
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
    write_atomically(path, buffer.getvalue())


def store_log(path: PathLike) -> Log:
    frame = store_frame(path)
    if frame.is_empty():
        raise ValueError(f"{path} has no decisions yet")
    return own_log(
        Sheet(str(path), frame, frame["id"].to_numpy(), ".", typed=True), from_store=True
    )


def own_log(sheet: Sheet, from_store: bool = False) -> Log:
    """Return the rewarded rows of a store's table, or of an export of one."""
    described = sheet.frame["about"].drop_nulls()
    if described.is_empty():
        raise ValueError(
            f"{sheet.name} has lost its first row's 'about' cell, which lists the actions"
        )
    about = msgspec.json.decode(described[0])
    known = sheet.frame["reward"].is_not_null()
    left_out = len(known) - int(known.sum())
    sheet = Sheet(
        sheet.name, sheet.frame.filter(known), sheet.rows[known.to_numpy()], ".", sheet.typed
    )
    frame = sheet.frame
    if frame.is_empty():
        raise ValueError(f"{sheet.name} has no decision with a reward yet")
    texts = frame["action"].cast(pl.String).to_list()
    spelt = {} if from_store else {_spelt(name): as_name(name) for name in about.get("actions", [])}
    quoted = (
        {}
        if sheet.typed
        else {f"'{k}'": v for k, v in spelt.items() if pl.Series([k]).str.contains(_UNSAFE)[0]}
    )
    meanings = spelt | quoted
    actions = {
        t: meanings[t] if t in meanings else as_name(msgspec.json.decode(t))
        for t in dict.fromkeys(texts)
    }
    space: Any
    allowed = None
    if "bounds" in about:
        space = (Box if isinstance(about["bounds"][0], list) else Interval)(*about["bounds"])
        taken = np.array([actions[text] for text in texts], float).reshape(len(texts), -1)
    else:
        space = Arms(about.get("actions") or list(actions.values()))
        arms = {text: space.arm(action) for text, action in actions.items()}
        taken = np.array([arms[text] for text in texts])
        if frame["allowed"].null_count() < len(frame):
            limits.check(len(frame) * space.size, 8 * limits.TABLE_CELLS, "rows times actions")
            lists = {text: place for place, text in enumerate(frame["allowed"].unique())}
            masks = np.zeros((len(lists), space.size), bool)
            for mask, text in zip(masks, lists, strict=True):
                mask[list(map(space.arm, read_allowed(text) or space.actions))] = True
            allowed = masks[[lists[text] for text in frame["allowed"]]]
    has_contexts = frame["context"].null_count() < len(frame)
    note = (
        f"{left_out:,} decisions with no reward were left out; if that means 0, set default_reward."
    )
    log = Log(
        space,
        taken,
        sheet.numbers(["reward"])[:, 0] * (-1 if about["losses"] else 1) + 0.0,
        None if frame["probability"].null_count() else sheet.numbers(["probability"])[:, 0],
        about["losses"],
        list(map(read_context, frame["context"])) if has_contexts else None,
        allowed,
        (frame["full_support"].cast(pl.String).str.to_lowercase() == "true").to_numpy(),
        origins=frame[MARK].cast(pl.String).to_numpy(),
        ids=sheet.numbers(["id"])[:, 0].astype(np.int64),
        notes=(note,) * bool(left_out),
    )
    return check_rows(log, sheet.place)
