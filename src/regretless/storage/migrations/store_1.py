"""Stores of version 1, which held one agent whose ids were its decisions' numbers."""

import bisect
import contextlib
import functools
import sqlite3
import time

from regretless.base import packing
from regretless.storage.migrations import format_1
from regretless.storage.records import CREATION
from regretless.storage.schema import SCHEMA

_TABLES = "settings", "decisions", "events", "snapshots"
_STOP = "a later regretless has upgraded this store; upgrade regretless here too, and restart"


def migrate(connection: sqlite3.Connection, path: str) -> None:
    """Rewrite the store, within the caller's transaction."""
    run = connection.execute
    (content,) = run("SELECT content FROM settings").fetchone() or [b""]
    setup = packing.unpack(content, f"the settings in {path}")
    run("DROP INDEX one_outcome")
    run("PRAGMA legacy_alter_table = ON")  # Users' own views keep to the names, not the tables.
    for table in _TABLES:
        run(f"ALTER TABLE {table} RENAME TO old_{table}")
    for statement in SCHEMA:
        run(statement)
    run(
        "INSERT INTO agents SELECT 0, '', ?, '{}', count(*) FROM old_decisions",
        (packing.pack(format_1.settings(setup)),),
    )
    _move_decisions(connection, setup, _move_events(connection))
    for position, oldest, content in run("SELECT * FROM old_snapshots").fetchall():
        with contextlib.suppress(ValueError):  # A damaged one is rebuilt from the events.
            learner = packing.pack(format_1.learner(packing.unpack(content, path), position))
            number = run(
                "INSERT INTO snapshots VALUES (NULL, 0, ?, NULL, ?, 1)", (position, oldest)
            )
            run("INSERT INTO snapshot_parts VALUES (?, 0, ?)", (number.lastrowid, learner))
    for table in _TABLES:
        run(f"DROP TABLE old_{table}")
    # A worker that is still running finds views by these names, and is stopped at its next write.
    for view in ("decisions", "events"):
        run(
            f"""CREATE TRIGGER stop_old_{view} INSTEAD OF INSERT ON {view}
            BEGIN SELECT RAISE(ABORT, '{_STOP}'); END"""
        )


def _move_events(connection: sqlite3.Connection) -> list[tuple[int, int]]:
    """Return the first decision made after each change, with the change's position."""
    run, stamp, eras = connection.execute, time.time_ns(), [(0, 0)]
    run("INSERT INTO event_rows (key, stamp, closed, kind) VALUES (0, ?, 0, ?)", (stamp, CREATION))
    run(
        """INSERT INTO event_rows (key, stamp, closed, kind, decision_key, reward)
        SELECT seq, ?, count(decision) OVER (ORDER BY seq), kind, decision, reward
        FROM old_events""",
        (stamp,),
    )
    for position, content in run("SELECT seq, change FROM old_events WHERE decision IS NULL"):
        change = packing.from_bytes(content)
        eras.append((change.pop("after"), position))
        if "seen" in change:
            change["receipts"] = change.pop("seen")
        run("UPDATE event_rows SET change = ? WHERE key = ?", (packing.to_bytes(change), position))
    return sorted(eras)


def _move_decisions(
    connection: sqlite3.Connection, setup: packing.Content, eras: list[tuple[int, int]]
) -> None:
    space, firsts = setup["actions"]["type"], [first for first, _ in eras]
    vector = space in ("Box", "Ball", "Simplex", "Polytope")
    density = (vector or space == "Interval") and setup["policy"]["type"] != "Scrible"
    connection.create_function("named", 1, functools.partial(format_1.ticket, setup))
    connection.create_function("era", 1, lambda id: eras[bisect.bisect_right(firsts, id) - 1][1])
    connection.execute(
        """INSERT INTO decision_rows (key, id, time, seen, action, vector, probability, density,
            full_support, allowed, context, ticket)
        SELECT id, id, time, era(id), action, ?, probability, ?, full_support, allowed, context,
            CASE WHEN length(ticket) THEN named(ticket) ELSE ticket END
        FROM old_decisions""",
        (vector, density),
    )
