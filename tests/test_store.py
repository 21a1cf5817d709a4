"""Stores: shared, restored, replaced, and read by others."""

import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import regretless as rl
from regretless.live import replica
from regretless.live.agent import view_store
from regretless.storage import connections, database


def test_agents_on_one_store_learn_from_every_reward(tmp_path, monkeypatch):
    monkeypatch.setattr(replica, "REPLAY_SECONDS", 1e-4)
    agents = [
        rl.Agent(rl.SquareCB(), ["a", "b"], store=tmp_path / "a.db", durable=False)
        for _ in range(2)
    ]
    rng = np.random.default_rng(0)
    for t in range(200):
        decision = agents[t % 2].decide({"x": rng.normal(), f"k{t // 50}": "v"})
        agents[t // 3 % 2].learn(decision.id, rng.random())
        if t == 90:
            agents[0].add_action("c")
    agents.append(rl.Agent(rl.SquareCB(), ["a", "b", "c"], store=tmp_path / "a.db"))
    for agent in agents:
        agent.close()
    with sqlite3.connect(tmp_path / "a.db") as connection:
        assert connection.execute("UPDATE snapshot_parts SET content = x'00'").rowcount
    agents.append(rl.Agent.open(tmp_path / "a.db"))
    assert all(
        agent.probabilities({"x": 1}) == agents[0].probabilities({"x": 1}) for agent in agents
    )
    log = rl.read_log(tmp_path / "a.db")
    assert log.allowed.sum(axis=1).tolist() == [2] * 91 + [3] * 109


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": rl.Exp3()}, r"policy is UCB\(\) there, but Exp3\(\) here"),
        ({"actions": 3}, "actions is"),
        ({"losses": True}, "losses is False there"),
        ({"seed": 2}, "seed is 1 there"),
    ],
)
def test_reopening_with_other_settings_names_the_difference(tmp_path, change, message):
    settings = {"policy": rl.UCB(), "actions": 2, "seed": 1, "store": tmp_path / "a.db"}
    rl.Agent(**settings).close()
    with pytest.raises(ValueError, match=message):
        rl.Agent(**settings | change)


def test_other_files_are_left_alone(tmp_path):
    with sqlite3.connect(tmp_path / "theirs.db") as connection:
        connection.execute("CREATE TABLE orders (id)")
    (tmp_path / "notes.txt").write_text("not a database " * 20)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for file in before:
        with pytest.raises(ValueError, match="not a regretless store"):
            rl.Agent(rl.UCB(), 2, store=file)
    with pytest.raises(ValueError, match="would destroy"):
        rl.Agent(rl.UCB(), 2).save(tmp_path / "theirs.db")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_full_disk_is_a_clear_error_and_corrupts_nothing(tmp_path):
    agent, learnt = rl.Agent(rl.Exp3(), 2, seed=0, store=tmp_path / "a.db", durable=False), 0
    decisions = agent.decide_many(2000)
    run = agent._ledger.log.database.read
    run(f"PRAGMA max_page_count = {run('PRAGMA page_count')[0][0]}")
    with pytest.raises(OSError, match="disk is full"):  # noqa: PT012
        for decision in decisions:
            agent.learn(decision, decision.action)
            learnt += 1
    agent.close()
    assert agent.diagnostics()["rewards"] == learnt
    assert agent.learn(decisions[learnt], 1) == "learnt"
    assert agent.probabilities() == rl.Agent.open(tmp_path / "a.db").probabilities()


def stored(path, actions=2, **options):
    return rl.Agent(rl.UCB(), actions, seed=0, store=path, durable=False, **options)


def play(agent, rounds):
    decisions = agent.decide_many(rounds)
    agent.learn_many(decisions, [1] * rounds)
    return decisions


def back_up(source, target):
    with closing(sqlite3.connect(source)) as a, closing(sqlite3.connect(target)) as b:
        a.backup(b)


def test_a_stores_ids_say_nothing_of_each_other(tmp_path):
    found = np.array([[d.id for d in play(stored(tmp_path / name), 2000)] for name in "ab"])
    assert len(np.unique(found)) == len(np.unique(np.diff(found))) + 2 == 4000
    assert 0 <= found.min() < found.max() < 2**53
    bits = (found.reshape(-1, 1) >> np.arange(53) & 1).mean(axis=0)
    assert np.abs(bits - 0.5).max() < 6 * 0.5 / np.sqrt(4000)


@pytest.mark.parametrize("how", ["restore", "move", "copy", "overwrite"])
@pytest.mark.parametrize("call", ["decide", "learn", "diagnostics"])
def test_a_worker_follows_a_restore(how, call, tmp_path):
    path, backup = tmp_path / "a.db", tmp_path / "backup.db"
    worker, other = stored(path), stored(path) if how != "overwrite" else None
    play(worker, 50)
    back_up(path, backup)
    play(worker, 500)
    lost = [worker.decide() for _ in range(20)]
    if how == "restore":
        back_up(backup, path)
    elif how == "move":
        backup.replace(path)
    else:
        for file in tmp_path.glob("a.db*" if how == "copy" else "a.db-*"):
            file.unlink()
        shutil.copy(backup, path)
    if other:  # It gets in first, and goes past where the worker was.
        play(other, 600)
        other.decide_many(30)
    made, learnt = (680, 650) if other else (50, 50)
    if call == "decide":
        worker.decide()
    if call == "learn":
        for decision in lost:
            with pytest.raises(ValueError, match="no decision"):
                worker.learn(decision, 1)
    expected = {"decisions": made + (call == "decide"), "rewards": learnt}
    assert worker.diagnostics() == stored(path).diagnostics() == expected


@pytest.mark.parametrize("closed", [False, True])
def test_a_worker_refuses_a_store_that_was_deleted_or_made_anew(closed, tmp_path):
    worker = stored(tmp_path / "a.db", ["old", "older"])
    play(worker, 3)
    if closed:
        worker.close()
    (tmp_path / "a.db").unlink()
    if closed:
        with pytest.raises(FileNotFoundError):
            worker.decide()
    new = stored(tmp_path / "a.db", ["new", "newer"])
    for _ in range(2):
        with pytest.raises(ValueError, match="replaced by a store with other settings"):
            worker.decide()
    assert new.diagnostics()["decisions"] == 0


def test_a_warm_start_recovers_what_a_restore_lost_and_doubles_nothing(tmp_path):
    agent = stored(tmp_path / "a.db")
    play(agent, 10)
    waiting = agent.decide_many(5)
    back_up(tmp_path / "a.db", tmp_path / "backup.db")
    agent.learn_many(waiting, [2] * 5)
    play(agent, 100)
    restored, log = stored(tmp_path / "backup.db"), rl.read_log(tmp_path / "a.db")
    play(restored, 100)
    assert restored.has_learnt(log).tolist() == [True] * 10 + [False] * 105
    assert (restored.warm_start(log), restored.warm_start(log)) == (105, 0)
    assert restored.learn_many(waiting, [2] * 5) == ["repeated"] * 5
    assert restored.diagnostics()["rewards"] == 215


def test_an_export_whose_ids_were_rounded_is_still_recognised(cli):
    agent = stored("a.db")
    play(agent, 50)
    assert cli("inspect", "a.db", "--export", "a.csv").code == 0
    table = pd.read_csv("a.csv")
    table.assign(id=table["id"] // 1000 * 1000).to_csv("a.csv", index=False)
    assert agent.has_learnt(rl.read_log("a.csv")).all()


def test_a_reader_that_stays_open_does_not_pin_the_journal(tmp_path):
    agent = stored(tmp_path / "a.db")
    with view_store(tmp_path / "a.db") as reader:
        play(agent, 5)
        assert reader.diagnostics()["rewards"] == 5
        assert agent._ledger.log.database.read("PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]


def test_workers_agree_on_the_form_of_contexts_before_any_reward(tmp_path):
    first, second = stored(tmp_path / "a.db"), stored(tmp_path / "a.db")
    first.decide([1.0, 2.0])
    with pytest.raises(ValueError, match="arrays of 2"):
        second.decide({"x": 1})


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="changes groups")
def test_the_files_beside_a_store_and_a_rewritten_file_keep_its_group(tmp_path):
    with stored(tmp_path / "a.db") as agent:
        agent.save(tmp_path / "a.rl")
    for name in ("a.db", "a.rl"):
        os.chown(tmp_path / name, -1, 1235)
        (tmp_path / name).chmod(0o660)
    play(agent, 1)
    agent.save(tmp_path / "a.rl")
    assert {(f.stat().st_gid, f.stat().st_mode & 0o777) for f in tmp_path.iterdir()} == {
        (1235, 0o660)
    }


def test_a_worker_sees_an_action_that_another_has_just_added_or_removed(tmp_path):
    first, second = (stored(tmp_path / "a.db", ["a", "b"]) for _ in range(2))
    for _ in range(3):
        first.learn(first.decide(), 1)
    second.add_action("c")
    assert first.decide(allowed=["c"]).action == "c"
    first.decide(), first.decide()
    second.remove_action("c")
    assert {first.decide().action for _ in range(5)} <= {"a", "b"}


def test_reads_go_ahead_while_a_writer_holds_the_lock(cli, clock, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 0.1)
    agent = stored("a.db", timeout=60, default_reward=0)
    play(agent, 5)
    agent.decide()
    clock[0] += 61

    def read(cursor):
        cursor.execute("BEGIN IMMEDIATE")
        for reader in (agent, rl.Agent.open("a.db"), stored("a.db", timeout=60, default_reward=0)):
            assert sum(reader.probabilities().values()) == 1
            assert set(reader.estimates().values()) >= {1}
            assert (reader.open_decisions(), reader.diagnostics()["rewards"]) == ([], 5)
            assert reader.copy().actions == [0, 1]
        assert len(rl.read_log("a.db")) == cli("inspect", "a.db", "--json").json["decisions"] == 6

    database.Database("a.db", writable=True).write(read)
    agent.decide()
    assert agent.diagnostics()["rewards"] == 6


@pytest.mark.parametrize("state", ["closed", "in use", "copied with its journal"])
def test_a_guest_reads_a_store_and_leaves_nothing_beside_it(state, tmp_path, monkeypatch):
    path, owner = tmp_path / "a.db", stored(tmp_path / "a.db")
    play(owner, 7)
    if state == "closed":
        owner.close()
    elif state != "in use":
        path = shutil.copy(path, tmp_path / "b.db")
        shutil.copy(tmp_path / "a.db-wal", tmp_path / "b.db-wal")
    before, real = sorted(tmp_path.iterdir()), os.access
    monkeypatch.setattr(os, "access", lambda file, mode: mode != os.W_OK and real(file, mode))
    guest = rl.Agent.open(path)
    assert len(rl.read_log(path)) == guest.diagnostics()["rewards"] == 7
    with pytest.raises(PermissionError, match="only be read"):
        guest.decide()
    assert sorted(tmp_path.iterdir()) == before


def test_sql_sees_decisions_and_their_rewards_by_id(tmp_path):
    agent = stored(tmp_path / "a.db", ["a"])
    decision = agent.decide({"x": 2})
    agent.learn(decision, 0.5)
    query = "SELECT id, action, context, reward FROM decisions JOIN events ON decision = id"
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        assert connection.execute(query).fetchall() == [(decision.id, '"a"', '{"x":2}', 0.5)]


def test_a_large_learner_is_snapshot_by_a_second_replica(tmp_path, monkeypatch):
    monkeypatch.setattr(replica, "REPLAY_SECONDS", 1e-5)
    with stored(tmp_path / "a.db", 300_000) as agent:
        play(agent, 3)
        assert not agent.learner.chooser.runner.is_small
    assert agent._ledger.log.snapshot_position() == 3
    assert rl.Agent.open(tmp_path / "a.db").estimates() == agent.estimates()
