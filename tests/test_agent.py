"""The ledger's rules, in memory and in a store."""

import collections
import enum
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.base import limits
from regretless.live import replica
from regretless.storage import event_log, ids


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
    for named, rewards in (
        ([a, 7], [1, 1]),
        ([a, a], [1, 2]),
        ([a, b], [1, np.nan]),
        ([a, b], [1]),
    ):
        with pytest.raises(ValueError):
            agent.learn_many(named, rewards)
    assert agent.learn_many([a, a, b], [1, 1, 2]) == ["learnt", "repeated", "learnt"]


def test_removing_an_arm_leaves_the_others_alone(make):
    agent = make(actions="abc")
    for _ in range(30):
        decision = agent.decide()
        agent.learn(decision, "abc".index(decision.action) + decision.id / 100)
    before = agent.estimates()
    agent.remove_action("b")
    assert agent.estimates() == {"a": before["a"], "c": before["c"]}
    agent.add_action("a")
    with pytest.raises(ValueError, match="'b'"):
        agent.remove_action("b")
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
    early = next(decision for decision in agent.decide_many(20) if decision.action == 0)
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


def test_an_id_is_never_credited_to_another_agents_decision(make, tmp_path):
    old = make(seed=1).decide_many(100)
    others = [
        rl.Agent(rl.UCB(), list("ab")),
        rl.Agent(rl.UCB(), list("ab"), seed=1, store=tmp_path / "b.db"),
    ]
    for other in others:
        other.decide_many(100)
        for decision in old:
            with pytest.raises(ValueError, match="no decision"):
                other.learn(decision.id, 1)


@pytest.mark.parametrize("seed", [None, 3])
def test_a_loaded_agent_refuses_ids_that_were_handed_out_after_the_save(seed, tmp_path):
    agent = rl.Agent(rl.Thompson(), 3, seed=seed)
    agent.learn(agent.decide([0.0]), 1)
    agent.save(tmp_path / "a.rl")
    lost = agent.decide_many(np.arange(100.0)[:, None])
    restored = rl.Agent.load(tmp_path / "a.rl")
    restored.decide_many(-1 - np.arange(100.0)[:, None])
    for decision in lost:
        with pytest.raises(ValueError, match="no decision"):
            restored.learn(decision.id, 1)


@given(st.integers(0, limits.HORIZON), st.integers(0, 2**63 - 1))
def test_an_id_holds_its_number_and_fits_a_double(number, noise):
    id = ids.make_id(number, noise)
    assert 0 <= id < 2**53
    assert ids.number_of(id) == number
    assert ids.make_id(number, noise ^ 1) != id


def test_a_clock_that_jumps_ahead_and_back_does_not_stop_time_outs(make, clock):
    agent = make(timeout=60, default_reward=0)
    clock[0] += 86_400
    ahead = agent.decide()
    clock[0] -= 86_400
    after = agent.decide()
    clock[0] += 30
    assert agent.open_decisions() == [ahead, after]
    clock[0] += 31
    assert (agent.learn(ahead, 1), agent.learn(after, 1)) == ("expired", "expired")
    assert agent.diagnostics()["rewards"] == 2


def test_a_decision_dated_ahead_times_out_although_nothing_more_is_decided(make, clock):
    agent = make(timeout=60)
    ahead = agent.decide()
    clock[0] -= 86_400
    assert agent.open_decisions() == [ahead]
    clock[0] += 61
    assert agent.open_decisions() == []


def test_a_refused_call_keeps_the_time_outs_that_it_found(make, clock):
    agent = make(timeout=60, default_reward=0)
    agent.decide_many(5000)
    clock[0] += 61
    with pytest.raises(ValueError, match="no decision"):
        agent.learn(12345, 1)
    assert agent.diagnostics()["rewards"] == 5000


def test_the_limit_on_open_decisions(make, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_DECISIONS", 20)
    agent = make()
    decisions = [agent.decide() for _ in range(25)]
    assert agent.open_decisions() == decisions[5:]
    agent.learn(decisions[10], 1)
    decisions += agent.decide_many(3)
    assert agent.open_decisions() == decisions[7:10] + decisions[11:]
    assert agent.learn(decisions[6], 1) == "expired"
    with pytest.raises(ValueError, match="decisions in a batch"):
        agent.decide_many([None] * 21)


def test_a_context_without_room_is_refused_and_no_event_blocks_the_log(
    make, clock, monkeypatch, tmp_path
):
    monkeypatch.setattr(limits, "STATE_BYTES", 100_000)
    agent = make(rl.UCB(rl.Linear()), timeout=60, default_reward=0)
    agent.learn(agent.decide({"country": "DE"}), 1)
    with pytest.raises(ValueError, match="too many bytes"):
        agent.decide({"vector": [0.5] * 128})
    wide = rl.read_log(
        {"action": ["a"], "reward": [1]} | {f"x{j}": [j] for j in range(128)},
        context=[f"x{j}" for j in range(128)],
    )
    with pytest.raises(ValueError, match="too many bytes"):
        agent.warm_start(wide)
    for name in "pqr":  # Each fits alone, but not after the others.
        agent.decide({name: [0.5] * 30})
    clock[0] += 61
    agent.close()
    assert agent.learn(agent.decide({"country": "FR"}), 1) == "learnt"
    assert agent.diagnostics() == {"decisions": 5, "rewards": 5}


class Picky:
    def start(self, space):
        return {"total": np.zeros(1)}

    def choose(self, state, context, allowed, rng):
        return rl.Ticket(0, 1.0)

    def learn(self, state, ticket, reward):
        state["total"] += reward
        state["total"] += 0 / reward


def test_a_reward_that_your_policy_cannot_take_leaves_no_trace_and_blocks_nothing(make, clock):
    agent = make(Picky(), timeout=60, default_reward=0)
    agent.learn(agent.decide(), 2)
    agent.decide()
    clock[0] += 61
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        agent.learn(agent.decide(), 3)
    assert agent.learner.state.held[0]["total"] == [5]
    assert agent.diagnostics() == {"decisions": 3, "rewards": 2}


@pytest.mark.parametrize("start", [lambda: collections.defaultdict(float), lambda: None])
def test_a_state_that_would_not_come_back_is_not_rebuilt(start):
    class Tally(Picky):
        calls = 0

        def start(self, space):
            return start()

        def learn(self, state, ticket, reward):
            self.calls += 1 // reward

    agent = rl.Agent(policy := Tally(), 1)
    state = agent.learner.state.held[0]
    agent.learn(agent.decide(), 1)
    with pytest.raises(ZeroDivisionError):
        agent.learn(agent.decide(), 0)
    agent.learn(agent.decide(), 1)
    assert agent.learner.state.held[0] is state
    assert policy.calls == 2


def test_a_fault_that_passes_costs_no_reward(tmp_path):
    class Remote(Picky):
        down = False

        def learn(self, state, ticket, reward):
            if self.down:
                raise ConnectionError
            super().learn(state, ticket, reward)

    policy = Remote()
    first, second = (rl.Agent(p, 1, store=tmp_path / "a.db") for p in (Remote(), policy))
    first.learn_many(first.decide_many(3), [1, 2, 3])
    policy.down = True
    for _ in range(3):
        with pytest.raises(ConnectionError):
            second.decide()
    policy.down = False
    assert second.learner.state.held[0]["total"] == [6]


def test_time_outs_alone_lead_to_snapshots(make, clock, monkeypatch):
    monkeypatch.setattr(replica, "REPLAY_SECONDS", 1e-6)
    agent = make(Picky(), timeout=1, default_reward=1)
    for _ in range(400):
        agent.decide()
        clock[0] += 2
    agent.close()
    assert agent._ledger.log.snapshot_position() > 0


STOCK = np.array([0, 0, 4, 9])


@pytest.mark.parametrize(
    "mask",
    [
        STOCK > 0,
        (STOCK > 0).tolist(),
        pd.Series(STOCK) > 0,
        pd.Series(STOCK[::-1], [3, 2, 1, 0]) > 0,
        dict(enumerate(STOCK > 0)),
        np.flatnonzero(STOCK),
        iter([3, 2]),
    ],
    ids=lambda mask: type(mask).__name__,
)
def test_allowed_may_be_a_mask(mask):
    decisions = rl.Agent(rl.Uniform(), 4, seed=0).decide_many(40, mask)
    assert {(d.action, d.probability, d.allowed) for d in decisions} == {
        (2, 0.5, (2, 3)),
        (3, 0.5, (2, 3)),
    }


def test_masks_that_are_unclear_are_refused():
    agent = rl.Agent(rl.Uniform(), 4)
    for mask, message in (
        ([True, False], "each of 4"),
        ([0, 0, 1, 1], "could be a mask"),
        (STOCK > 9, "empty"),
    ):
        with pytest.raises(ValueError, match=message):
            agent.decide(allowed=mask)
    agent.remove_action(0)
    agent.add_action(0)
    with pytest.raises(ValueError, match="out of order"):
        agent.decide(allowed=STOCK > 0)
    assert rl.Agent(rl.Uniform(), list("abcd")).probabilities(allowed=STOCK > 5) == {"d": 1}
    assert rl.Agent(rl.Uniform(), [True, False]).decide(allowed=[False]).action is False


class Colour(enum.StrEnum):
    RED = "red"


Size = enum.Enum("Size", {"SMALL": "s"}, type=str)


@pytest.mark.parametrize("action", [Colour.RED, Size.SMALL])
def test_an_open_decision_on_an_enum_survives_a_load(make, action):
    agent = make(actions=[action])
    decision = agent.decide()
    assert decision.action == action
    assert (
        agent.copy().learn(decision, 1)
        == agent.learn(rl.Decision(decision.id, action, 1), 1)
        == "learnt"
    )


@pytest.mark.parametrize("kind", ["datetime64[ns]", "datetime64[D]", "timedelta64[ns]"])
def test_times_are_refused_as_actions(kind):
    with pytest.raises(TypeError, match="must be a string"):
        rl.Agent(rl.UCB(), np.array([1, 2], kind))


def run_script(name, *arguments):
    command = [sys.executable, Path(__file__).parent / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(os.name != "posix", reason="needs a timer")
@pytest.mark.xdist_group("linear")
@pytest.mark.parametrize("how", ["timer", "calls"])
def test_an_interrupt_leaves_the_state_from_before_or_after(how, tmp_path):
    assert run_script("interrupt_run.py", tmp_path, 500, how).count("interrupts") == 2


@pytest.mark.skipif(os.name != "posix", reason="forks")
def test_forks_beside_a_busy_thread_neither_hang_nor_draw_alike():
    assert "20 forks" in run_script("fork_run.py", 20)


@pytest.mark.skipif(os.name != "posix", reason="forks and kills")
def test_kills_lose_nothing_and_count_nothing_twice(tmp_path):
    assert "25 kills" in run_script("kill_run.py", tmp_path, 25)
