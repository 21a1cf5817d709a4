"""The agent's bookkeeping, in memory and in a store, and its saved files."""

import os
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.base import limits, packing
from regretless.live import replica
from regretless.storage import event_log


@pytest.fixture(params=["memory", "store"])
def make(request, tmp_path):
    where = {"store": tmp_path / "a.db", "durable": False} if request.param == "store" else {}
    return lambda policy=None, actions="ab", **options: rl.Agent(
        policy or rl.UCB(), list(actions), **where, **options
    )


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def test_repeats_conflicts_and_unknown_ids(make):
    agent = make()
    first, second = agent.decide_many(2)
    assert agent.learn(str(second.id), 1) == "learnt"
    before = agent.estimates()
    assert agent.learn(second, 1.0) == "repeated"
    with pytest.raises(ValueError, match="already has the reward 1.0"):
        agent.learn(second, 0.5)
    for unknown in (2, -1, "abc", 10**30):
        with pytest.raises(ValueError, match="decision"):
            agent.learn(unknown, 1.0)
    with pytest.raises(ValueError, match="no decision"):
        agent.learn(rl.Agent(rl.UCB(), ["z"]).decide(), 1.0)
    with pytest.raises(ValueError, match="another agent's"):
        agent.learn(rl.Decision(first.id, "z", 1.0), 1.0)
    assert agent.estimates() == before
    assert agent.open_decisions() == [first]


@pytest.mark.parametrize("default", [None, 0.25])
def test_time_outs(make, clock, default):
    agent = make(timeout=60, default_reward=default)
    old = agent.decide()
    clock[0] += 45
    young = agent.decide()
    clock[0] += 30
    assert agent.open_decisions() == [young]
    assert (agent.learn(old, 1.0), agent.learn(young, 1.0)) == ("expired", "learnt")
    assert agent.diagnostics()["rewards"] == 1 + (default is not None)
    assert agent.copy().learn(old.id, 1.0) == "expired"


def test_memory_stays_bounded(monkeypatch):
    monkeypatch.setattr(limits, "OPEN_DECISIONS", 50)
    monkeypatch.setattr(event_log, "WINDOW", 10)
    agent = rl.Agent(rl.UCB(), 2)
    decisions = [agent.decide() for _ in range(80)]
    assert agent.open_decisions() == decisions[30:]
    assert [agent.learn(d, 1) for d in decisions] == ["expired"] * 30 + ["learnt"] * 50
    assert [agent.learn(decisions[n].id, 1) for n in (70, 35)] == ["repeated", "expired"]


def test_batches_are_all_or_nothing(make):
    agent = make(rl.SquareCB())
    with pytest.raises(TypeError, match="date"):
        agent.decide_many([{"x": 1}, {"x": object()}])
    a, b = (decision.id for decision in agent.decide_many([{"x": 1}, {"x": 2}]))
    assert agent.diagnostics()["decisions"] == 2
    for ids, rewards in (([a, 7], [1, 1]), ([a, a], [1, 2]), ([a, b], [1, np.nan]), ([a, b], [1])):
        with pytest.raises(ValueError):
            agent.learn_many(ids, rewards)
    assert agent.learn_many([a, a, b], [1, 1, 2]) == ["learnt", "repeated", "learnt"]


def test_removing_an_arm_leaves_the_others_alone(make):
    agent = make(actions="abc")
    for _ in range(30):
        decision = agent.decide()
        agent.learn(decision, "abc".index(decision.action) + decision.id / 100)
    before = agent.estimates()
    agent.remove_action("b")
    assert agent.estimates() == {"a": before["a"], "c": before["c"]}
    for call, name in ((agent.add_action, "a"), (agent.remove_action, "b")):
        with pytest.raises(ValueError, match=repr(name)):
            call(name)
    assert agent.actions == ["a", "c"]


def test_the_floor(make):
    with pytest.raises(ValueError, match="at most 0.25"):
        make(actions="abcd", floor=0.3)
    agent = make(rl.EpsilonGreedy(epsilon=0), "abcd", floor=0.1)
    for _ in range(40):
        decision = agent.decide()
        agent.learn(decision, decision.action == "a")
    assert agent.probabilities() == pytest.approx({"a": 0.7, "b": 0.1, "c": 0.1, "d": 0.1})
    assert agent.probabilities(allowed=["c", "a"]) == pytest.approx({"a": 0.9, "c": 0.1})
    assert agent.decide().full_support


def test_thompson_reports_no_stand_in():
    agent = rl.Agent(rl.Thompson(), 3, seed=0)
    assert agent.decide().probability is None
    assert agent.decide(with_probability=True).probability == pytest.approx(1 / 3)


def test_importance_weights_use_the_probability_at_the_decision():
    agent = rl.Agent(rl.Exp3(learning_rate=0.1), 2, seed=0, losses=True, reward_range=(0, 1))
    early = agent.decide(allowed=[0])
    for _ in range(20):
        decision = agent.decide()
        agent.learn(decision, 1 - decision.action)
    before = agent.probabilities()
    agent.learn(early, 1.0)
    after = agent.probabilities()
    assert (after[0] / after[1]) / (before[0] / before[1]) == pytest.approx(
        np.exp(-0.1 / early.probability)
    )


def test_threads_share_an_agent(make):
    agent = make(rl.Adaptive())

    def work():
        for _ in range(300):
            agent.learn(agent.decide(), 1.0)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert agent.diagnostics() == {"decisions": 1200, "rewards": 1200}


def test_every_option_comes_back(tmp_path):
    policy = rl.UCB(rl.GLM(ridge=2, half_life=50), exploration=0.5, delta=0.1)
    options = {
        "seed": 2**70,
        "reward_range": (-1, 4),
        "losses": True,
        "floor": 0.01,
        "timeout": 9,
        "default_reward": 4,
    }
    agent = rl.Agent(policy, ["é", 3, (1, "b"), 2.5, None], **options)
    agent.save(tmp_path / "a.rl")
    loaded = rl.Agent.load(tmp_path / "a.rl")
    assert (loaded.settings, loaded.actions, loaded.policy) == (
        agent.settings,
        agent.actions,
        policy,
    )
    assert {name: loaded.settings[name] for name in options} == options | {"reward_range": [-1, 4]}


def test_beta_counts_survive_in_another_process(tmp_path):
    agent = rl.Agent(rl.Thompson(), 2, seed=0)
    for arm in [0, 1] * 5:
        agent.learn(agent.decide(allowed=[arm]), arm)
    agent.save(tmp_path / "a.rl")
    code = "import regretless as rl, sys; a = rl.Agent.load(sys.argv[1])"
    code += "; print(a.probabilities(), a.decide_many(9))"
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "a.rl"], capture_output=True, text=True
    )
    assert done.stdout.strip() == f"{agent.probabilities()} {agent.decide_many(9)}"
    assert agent.probabilities()[0] == pytest.approx(1 / 924, rel=1e-3)


class Counting:
    def start(self, space):
        return {"wins": np.zeros(space.size)}

    def choose(self, state, context, allowed, rng):
        return rl.Ticket(int(rng.choice(allowed)), 1 / len(allowed), note=(2.0,))

    def learn(self, state, ticket, reward):
        state["wins"][ticket.action] += reward * ticket.note[0]


def test_your_own_policy_is_saved_and_stored(tmp_path):
    agent = rl.Agent(Counting(), ["a", "b"], seed=0, store=tmp_path / "a.db")
    agent.learn(agent.decide(allowed=["b"]), 3)
    late = agent.decide(allowed=["a"])
    agent.save(tmp_path / "a.rl")
    for other in (
        rl.Agent.load(tmp_path / "a.rl", Counting()),
        rl.Agent.open(tmp_path / "a.db", Counting()),
    ):
        other.learn(late.id, 1)
        assert other.learner.state.held[0]["wins"].tolist() == [2, 6]


def saved_bytes():
    agent = rl.Agent(rl.E2D(rl.FiniteClass(np.eye(3))), 3, seed=0)
    for _ in range(5):
        agent.learn(agent.decide(), 1.0)
    agent.decide()
    return agent._to_bytes()


@given(st.integers(0, 10**6), st.integers(1, 255), st.booleans())
def test_damaged_and_truncated_files_are_refused(place, flip, truncate):
    data = bytearray(saved_bytes())
    place %= len(data)
    data[place] ^= flip
    with pytest.raises(ValueError, match=r"damaged|not a saved|version"):
        rl.Agent._from_bytes(bytes(data[:place] if truncate else data), "file", None)


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@given(
    st.integers(0, 10**6),
    st.sampled_from(
        [None, -1, 10**12, "x", [], {}, {"type": "os"}, np.full(3, 10**9), np.full(1, -7), 1e300]
    ),
)
def test_a_well_formed_file_with_wrong_content_loads_safely_or_is_refused(place, value):
    content = packing.unpack(saved_bytes(), "file")
    found = list(leaves(content))
    tree, key = found[place % len(found)]
    tree[key] = value
    try:
        agent = rl.Agent._from_bytes(packing.pack(content), "file", None)
    except ValueError:
        return
    assert agent.decide().action in range(3)


def test_future_versions_are_refused(tmp_path, monkeypatch):
    rl.Agent(rl.UCB(), 2, store=tmp_path / "a.db").close()
    with sqlite3.connect(tmp_path / "a.db") as connection:
        connection.execute("PRAGMA user_version = 3")
    with monkeypatch.context() as patch:
        patch.setattr(packing, "VERSION", 3)
        rl.Agent(rl.UCB(), 2).save(tmp_path / "a.rl")
    for call, name in ((rl.Agent.open, "a.db"), (rl.Agent.load, "a.rl")):
        with pytest.raises(ValueError, match="version 3.*upgrade"):
            call(tmp_path / name)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    agent = rl.Agent(rl.UCB(), 2)
    agent.save(tmp_path / "a.rl")
    before = (tmp_path / "a.rl").read_bytes()
    agent.decide()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        agent.save(tmp_path / "a.rl")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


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


@pytest.mark.skipif(os.name != "posix", reason="forks and kills")
def test_kills_lose_nothing_and_count_nothing_twice(tmp_path):
    script = Path(__file__).parent / "kill_run.py"
    done = subprocess.run([sys.executable, script, tmp_path, "25"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "25 kills" in done.stdout
