"""The ledger of an agent that lives in an SQLite file."""

import contextlib
import math
import sqlite3
import time
from typing import Any

from regretless.base.files import PathLike
from regretless.formats import database, packing
from regretless.formats.database import CHANGE, DEFAULT, EXPIRY, REWARD
from regretless.formats.store import read_action, read_allowed, read_context, to_json
from regretless.live import saving
from regretless.live.decision import Decision, Open, Outcome
from regretless.live.learner import Learner
from regretless.live.memory import WINDOW, check_same, conflict, unknown_id
from regretless.live.setup import Setup
from regretless.spaces.paths import Paths

_COLUMNS = "d.id, d.action, d.probability, d.allowed, d.full_support, d.context, d.ticket"
_JOINED = "decisions d LEFT JOIN events e ON e.decision = d.id"
_OPEN = f"""SELECT d.time, {_COLUMNS} FROM {_JOINED}
    WHERE d.id >= ? AND e.seq IS NULL ORDER BY d.id"""
_LATEST = "SELECT (SELECT max(id) FROM decisions), (SELECT max(seq) FROM events)"
# A snapshot is taken when replaying the events since the last would take about this long.
_REPLAY_SECONDS = 0.2
_READ_SECONDS = 1e-5


def stored_setup(connection: sqlite3.Connection, path: PathLike, policy: Any) -> Setup:
    row = connection.execute("SELECT content FROM settings").fetchone()
    content = packing.unpack(row[0] if row else b"", f"the settings in {path}")
    with saving.refusing_damage(path):
        setup: Setup = saving.import_settings(content, policy)
        setup.task()
    return setup


def load_learner(
    connection: sqlite3.Connection, path: PathLike, policy: Any
) -> tuple[Learner, int, int]:
    """Return the latest snapshot's learner, its last event, and its oldest open decision."""
    setup = stored_setup(connection, path, policy)
    row = connection.execute("SELECT seq, oldest, content FROM snapshots").fetchone()
    if row is not None:
        # The events hold everything, so a damaged snapshot only costs a longer replay.
        with contextlib.suppress(ValueError), saving.refusing_damage(path):
            content = packing.unpack(row[2], "the snapshot")
            return saving.import_learner(content, setup, policy), row[0], row[1]
    return Learner(setup), 0, 0


def _record(learner: Learner, row: Any) -> Open:
    id, action, probability, allowed, full_support, context, ticket = row
    action = read_action(
        action, bool(learner.space.dimension) and not isinstance(learner.space, Paths)
    )
    decision = Decision(
        id, action, probability, learner.measure, bool(full_support), read_allowed(allowed)
    )
    return decision, read_context(context), ticket


def catch_up(connection: sqlite3.Connection, learner: Learner, seq: int) -> int:
    """Apply the events after `seq`, and return the last one's."""
    query = f"""SELECT e.seq, e.kind, e.reward, e.change, {_COLUMNS} FROM events e
        LEFT JOIN decisions d ON d.id = e.decision WHERE e.seq > ? ORDER BY e.seq"""
    for seq, kind, reward, change, *row in connection.execute(query, (seq,)):  # noqa: B007, B020
        if kind == CHANGE:
            learner.apply(packing.from_bytes(change))
        elif kind != EXPIRY:
            learner.learn(_record(learner, row), reward)
    return seq


class StoreLedger:
    """The file's events are the truth, and `learner` is this process's replica of them.

    The ledger is its own `guard`: entering it begins a transaction and catches up with other
    processes. If a transaction that touched the learner fails, the learner is rebuilt.
    """

    keeps_log = True

    def __init__(self, path: PathLike, setup: Setup, durable: bool) -> None:
        self.learner = Learner(setup)  # Refuses bad settings before a file exists.
        self.next_id = self._seq = self._oldest = 0
        self._wanted: Setup | None = setup
        self._stale, self._touched = True, False
        self._debt, self._patience, self._deadline = 0.0, _REPLAY_SECONDS, 0.0
        self._database = database.Database(path, durable)
        try:
            with self:
                self._wanted = None
        except BaseException:
            self.close()
            raise

    @property
    def guard(self) -> "StoreLedger":
        return self

    def __enter__(self) -> None:
        try:
            self._sql = self._database.begin()
        except sqlite3.Error as error:
            raise database.explain(error, self._database.path) from None
        try:
            self._touched = True
            if self._stale:
                self._load()
            last_id, last_seq = self._sql.execute(_LATEST).fetchone()
            self.next_id = 0 if last_id is None else last_id + 1
            if last_seq is not None and last_seq > self._seq:
                began = time.perf_counter()
                self._seq = catch_up(self._sql, self.learner, self._seq)
                self._debt += time.perf_counter() - began
            self._touched = False
            if self._wanted is not None:
                self._refuse_differences(self._wanted)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            commit = False
            try:
                if error is None and self._touched and self._debt > self._patience:
                    self._snapshot()
                commit = error is None
            finally:
                self._database.end(commit, self._undo)
        except sqlite3.Error as failure:
            error = failure
        if isinstance(error, sqlite3.Error):
            raise database.explain(error, self._database.path) from None

    def _undo(self) -> None:
        self._stale |= self._touched

    def _load(self) -> None:
        path, setup = self._database.path, self.learner.setup
        if database.is_new(self._sql, path):
            for statement in database.SCHEMA:
                self._sql.execute(statement)
            content = packing.pack(saving.export_settings(setup))
            self._sql.execute("INSERT INTO settings VALUES (?)", (content,))
        try:
            self.learner, self._seq, self._oldest = load_learner(self._sql, path, setup.policy)
        except saving.NeedsPolicy as error:
            raise ValueError(f"{path} was created with another policy: {error}") from None
        self._stale, self._debt, self._deadline = False, 0.0, 0.0

    def _refuse_differences(self, wanted: Setup) -> None:
        if differences := wanted.differences(self.learner.setup, self.learner.space):
            raise ValueError(
                f"{self._database.path} was created with other settings: {'; '.join(differences)}. "
                "Use the same settings, Agent.open, or a new store warm-started from this one"
            )

    def _append(
        self, kind: int, id: int | None, reward: float | None, change: bytes | None = None
    ) -> None:
        self._touched = True
        self._seq += 1
        self._debt += _READ_SECONDS
        self._sql.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?)", (self._seq, kind, id, reward, change)
        )

    def _teach(self, record: Open, value: float) -> None:
        began = time.perf_counter()
        self.learner.learn(record, value)
        self._debt += time.perf_counter() - began

    def _snapshot(self) -> None:
        began = time.perf_counter()
        try:
            content = packing.pack(saving.export_learner(self.learner))
        except TypeError:  # A user's own state that cannot be saved is rebuilt from the events.
            self._patience = math.inf
            return
        if len(content) < self._sql.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) - 1000:
            self._sql.execute("DELETE FROM snapshots")
            self._sql.execute(
                "INSERT INTO snapshots VALUES (?, ?, ?)", (self._seq, self._oldest, content)
            )
        self._debt, self._patience = 0.0, max(_REPLAY_SECONDS, 10 * (time.perf_counter() - began))

    def add(self, record: Open) -> None:
        decision, context, ticket = record
        allowed = None if decision.allowed is None else to_json(decision.allowed)
        row = (
            *(decision.id, time.time(), to_json(decision.action), decision.probability, allowed),
            *(decision.full_support, None if context is None else to_json(context), ticket),
        )
        self._sql.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.next_id += 1

    def expire(self) -> None:
        setup, now = self.learner.setup, time.time()
        if setup.timeout is None or now < self._deadline:
            return
        while row := self._sql.execute(f"{_OPEN} LIMIT 1", (self._oldest,)).fetchone():
            self._oldest, self._deadline = row[1], row[0] + setup.timeout
            if now < self._deadline:
                return
            self._append(
                EXPIRY if setup.default_reward is None else DEFAULT, row[1], setup.default_reward
            )
            if setup.default_reward is not None:
                self._teach(_record(self.learner, row[1:]), setup.default_reward)
        self._oldest, self._deadline = self.next_id, now + setup.timeout

    def _find(self, id: int, value: float, given: Decision | None) -> Open | Outcome:
        query = f"SELECT e.kind, e.reward, {_COLUMNS} FROM {_JOINED} WHERE d.id = ?"
        row = self._sql.execute(query, (id,)).fetchone() if 0 <= id < self.next_id else None
        if row is None:
            raise unknown_id(id)
        if row[0] == REWARD and row[1] != value:
            raise conflict(id, row[1], value)
        if row[0] is not None:
            return "repeated" if row[0] == REWARD else "expired"
        record = _record(self.learner, row[2:])
        if given is not None:
            check_same(given, record[0])
        return record

    def check(self, id: int, value: float, given: Decision | None) -> Outcome:
        found = self._find(id, value, given)
        return found if isinstance(found, str) else "learnt"

    def settle(self, id: int, value: float, given: Decision | None) -> Outcome:
        found = self._find(id, value, given)
        if isinstance(found, str):
            return found
        self._append(REWARD, id, value)
        self._teach(found, value)
        return "learnt"

    def change(self, change: dict[str, Any]) -> None:
        began, content = time.perf_counter(), packing.to_bytes(change | {"after": self.next_id})
        self._append(CHANGE, None, None, content)
        self.learner.apply(packing.from_bytes(content))
        self._debt += time.perf_counter() - began

    def open_decisions(self) -> list[tuple[Open, float]]:
        return [
            (_record(self.learner, row[1:]), row[0])
            for row in self._sql.execute(_OPEN, (self._oldest,))
        ]

    def recent_rewards(self) -> list[dict[int, float]]:
        query = "SELECT decision, reward FROM events WHERE kind = ? ORDER BY seq DESC LIMIT ?"
        return [dict(self._sql.execute(query, (REWARD, WINDOW))), {}]

    def close(self) -> None:
        with self._database.mutex:
            self._database.disconnect()
