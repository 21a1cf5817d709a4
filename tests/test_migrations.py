"""Stores of version 1, and algorithms whose revision has been raised."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import regretless as rl
from regretless.live import replica
from regretless.storage.migrations import revisions

SAMPLE = Path(__file__).parent / "samples" / "v1" / "adaptive.db"
DIE = """
import os, sys
from regretless.storage import connections, database
left, connect = [0], connections.connect

def count(statement):
    left[0] -= 1
    if not left[0]:
        os._exit(9)

def traced(*arguments):
    connection = connect(*arguments)
    connection.execute("PRAGMA cache_size = 1")  # So that half-done work reaches the disk.
    connection.set_trace_callback(count)
    return connection

database.connect = traced
for path in sys.argv[1:]:
    if not os.fork():
        left[0] = int(os.path.basename(path).partition(".")[0])
        database.Database(path, True).read("SELECT 1")
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def dump(path):
    queries = (
        "SELECT id, time, action, probability, allowed, context FROM decisions",
        "SELECT seq, kind, decision, reward FROM events",
    )
    with closing(sqlite3.connect(path)) as connection:
        return [connection.execute(query).fetchall() for query in queries]


@pytest.mark.skipif(os.name != "posix", reason="forks")
def test_a_kill_at_any_point_of_a_migration_loses_nothing(tmp_path):
    expected = dump(shutil.copy(SAMPLE, tmp_path / "whole"))
    files = [shutil.copy(SAMPLE, tmp_path / f"{statement}.db") for statement in range(1, 70, 3)]
    done = subprocess.run([sys.executable, "-c", DIE, *files], capture_output=True, text=True)
    assert done.stdout.split().count("9") >= 10, done.stderr
    assert done.stdout.split()[-1] == "0"
    for file in files:
        assert dump(file) == expected
        with rl.Agent.open(file) as agent:
            assert agent.diagnostics()["decisions"] == len(expected[0])
        assert dump(file) == expected


def test_a_migration_stops_old_workers_and_keeps_users_views(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path)
    os.chmod(path, 0o644)
    with closing(sqlite3.connect(path, isolation_level=None)) as old:
        old.execute("CREATE VIEW mine AS SELECT count(*) FROM decisions")
        agent = rl.Agent.open(path)
        for write in (
            "decisions VALUES (330, 0, 'a', 1, NULL, 1, NULL, x'')",
            "events VALUES (999, 0, 59, 1, NULL)",
        ):
            with pytest.raises(sqlite3.Error, match="upgrade regretless here too"):
                old.execute(f"INSERT INTO {write}")
        assert agent.decide().id > 10**6
        assert old.execute("SELECT * FROM mine").fetchall() == [(331,)]
    assert os.name != "posix" or stat.S_IMODE(os.stat(path).st_mode) == 0o600


def test_an_agent_that_is_refused_migrates_nothing(tmp_path):
    path = Path(shutil.copy(SAMPLE, tmp_path))
    with pytest.raises(ValueError, match="other settings"):
        rl.Agent(rl.UCB(), 2, store=path)
    assert path.read_bytes() == SAMPLE.read_bytes()


def test_a_worker_follows_the_restore_of_a_backup_from_before_the_migration(tmp_path):
    agent = rl.Agent.open(path := shutil.copy(SAMPLE, tmp_path))
    lost = [agent.decide() for _ in range(3)]
    backup = shutil.copy(SAMPLE, tmp_path / "backup")
    with closing(sqlite3.connect(backup)) as source, closing(sqlite3.connect(path)) as target:
        source.backup(target)
    with pytest.raises(ValueError, match="no decision"):
        agent.learn(lost[0], 1)
    assert agent.diagnostics()["decisions"] == 330


@pytest.fixture
def trained(tmp_path, monkeypatch):
    monkeypatch.setattr(replica, "REPLAY_SECONDS", 1e-6)
    with rl.Agent(rl.UCB(), 2, store=tmp_path / "a.db") as agent:
        agent.learn_many([agent.decide(allowed=[arm]) for arm in (0, 1)], [1, 3])
        agent.save(tmp_path / "a.rl")
    assert agent._ledger.log.snapshot_position() == 2
    return agent


def doubled(learner):
    shape, means = learner["statistics"]["model.means"]
    return learner | {"statistics": learner["statistics"] | {"model.means": [shape, 2 * means]}}


@pytest.mark.parametrize("upgrade", [None, doubled])
def test_an_older_revision_is_upgraded_or_relearnt(upgrade, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(rl.Independent, "revision", 2, raising=False)
    if upgrade:
        monkeypatch.setitem(revisions.UPGRADES, ("Independent", 1), upgrade)
        assert rl.Agent.load(tmp_path / "a.rl").estimates() == {0: 2, 1: 6}
    else:
        with pytest.raises(ValueError, match="revision 1 of Independent"):
            rl.Agent.load(tmp_path / "a.rl")
    expected = {0: 2, 1: 6} if upgrade else {0: 1, 1: 3}
    assert rl.Agent.open(tmp_path / "a.db").estimates() == expected
    assert trained.estimates() == expected  # A running replica switches at the same event.


def test_an_upgraded_store_owes_no_pulls_for_an_older_algorithms_rounds(tmp_path, monkeypatch):
    arms = np.r_[[0, 1] * 3, [2] * 3000]
    log = rl.read_log({"action": arms, "reward": np.random.default_rng(0).normal(arms, 0.1)})
    with rl.Agent(rl.Thompson(), 3, store=tmp_path / "a.db") as agent:
        agent.warm_start(log)
        assert agent.learner.state.reserve.v.mass > 0.1
    monkeypatch.setattr(rl.Independent, "revision", 2, raising=False)
    with rl.Agent.open(tmp_path / "a.db") as agent:
        assert agent.learner.state.reserve.v.mass == 0
        assert agent.diagnostics()["rewards"] == len(arms)


def test_a_later_revision_is_refused_and_stops_running_workers(trained, tmp_path, monkeypatch):
    trained.decide(), trained.decide()
    with monkeypatch.context() as patch:
        patch.setattr(rl.Independent, "revision", 2, raising=False)
        with rl.Agent.open(tmp_path / "a.db") as later:
            later.save(tmp_path / "b.rl")
    for call in (trained.decide, trained.decide, lambda: rl.Agent.load(tmp_path / "b.rl")):
        with pytest.raises(ValueError, match="revision 2 of Independent.*upgrade regretless"):
            call()
