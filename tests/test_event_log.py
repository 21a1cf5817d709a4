"""What every event log must do."""

import pytest

from regretless.base import packing
from regretless.storage.database import Database
from regretless.storage.ids import make_id
from regretless.storage.memory import MemoryLog
from regretless.storage.records import CHANGE, DEFAULT, EXPIRY, REWARD, Decision, Entry, Event
from regretless.storage.sqlite import SqliteLog


def sqlite_log(folder, name=""):
    log = SqliteLog(Database(folder / "a.db", writable=True), name, founding=({"of": name}, {}))
    log.origin()
    return log


@pytest.fixture(params=["memory", "sqlite", "sqlite, beside other agents"])
def log(request, tmp_path):
    if request.param == "memory":
        log = MemoryLog(timed=True)
        log.keep_snapshot(0, [b"start"])
        return log
    if request.param == "sqlite":
        return sqlite_log(tmp_path)
    logs = [sqlite_log(tmp_path, name) for name in "abc"]
    for other in logs[::2]:
        assert other.reward(add(other, 3)[1], 9.0)
    return logs[1]


def entry(number):
    decision = Decision(make_id(number, 77 + number), ("é", number), 0.5, "mass", True, ("x",))
    return Entry(decision, number, {"n": number}, b"point:1;12345678")


def add(log, count):
    return log.add_all(lambda first: [entry(first + row) for row in range(count)])


def test_decisions_are_numbered_timed_and_found(log, clock):
    assert (log.head(), log.decisions, log.waiting(), log.oldest(5)) == (0, 0, 0, [])
    made = [entry(0)]
    assert log.add(made[0])
    clock[0] += 5
    made += add(log, 2)
    log.close()
    assert (log.head(), log.decisions, log.waiting(), log.latest) == (0, 3, 3, 1005)
    assert [(e.number, e.time) for e in made] == [(0, 1000), (1, 1005), (2, 1005)]
    for _ in range(2):
        assert [log.find(e.decision.id) for e in made] == made == log.oldest(9)
    for unknown in (0, 1, -1, 10**30, entry(3).decision.id, make_id(1, 5)):
        assert log.find(unknown) is None
        with pytest.raises(KeyError):
            log.outcome(unknown)


def test_events_keep_their_order_and_close_a_decision_once(log):
    a, b, c, d = add(log, 4)
    events = [Event(EXPIRY, a), Event(DEFAULT, d, 0.0), Event(CHANGE, change={"add": "z"})]
    assert log.reward(b, 2.5)
    assert log.extend(events[:2], 1) == 3
    assert log.extend([Event(REWARD, c, 1.0), Event(REWARD, b, 1.0)], 3) == 0
    assert log.extend(events[2:], 3) == log.head() == 4
    assert list(log.events(0)) == [Event(REWARD, b, 2.5), *events]
    assert list(log.events(3)) == events[2:]
    assert [log.outcome(e.decision.id) for e in (a, b, d)] == [None, 2.5, None]
    assert (log.waiting(), log.oldest(9)) == (1, [c])
    tally = log.tally()
    assert (tally.decisions, tally.open, len(tally.recent[0] | tally.recent[1])) == (4, [c], 3)


def test_a_batch_that_fails_adds_nothing(log):
    with pytest.raises(ZeroDivisionError):
        log.add_all(lambda first: [entry(first), entry(1 // first)])
    assert (log.head(), log.decisions, add(log, 1)[0].number) == (0, 0, 0)


def test_turning_back_moves_only_later_times(log, clock):
    for clock[0] in (1000.0, 9000.0):
        add(log, 1)
    log.turn_back(1010.0)
    assert ([e.time for e in log.oldest(2)], log.latest) == ([1000, 1010], 1010)


def test_the_latest_snapshot_is_the_origin(log):
    for made in add(log, 2):
        log.reward(made, 1.0)
        pieces = packing.sealed(packing.copied({"bulk": bytes(700_000), "at": made.number}))
        log.shelf().keep_snapshot(log.head(), pieces)
    assert log.snapshot_position() == 2
    assert packing.unpack(log.origin().snapshot, "it")["at"] == 1


def test_writers_of_one_file_cannot_both_take_a_number_a_decision_or_a_change(tmp_path):
    first, second = sqlite_log(tmp_path), sqlite_log(tmp_path)
    assert first.add(made := entry(0))
    assert not second.add(entry(0))
    assert second.reward(made, 1.0)
    assert not first.add(entry(1))
    assert not first.reward(made, 2.0)
    assert first.extend([Event(REWARD, made, 2.0)], 1) == 0
    change = [Event(CHANGE, change={"add": "z"})]
    assert (first.extend(change, 0), second.extend(change, 1), second.extend(change, 2)) == (
        2,
        0,
        3,
    )
