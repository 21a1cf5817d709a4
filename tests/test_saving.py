"""Saved agents."""

import os
import sqlite3
import stat
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import regretless as rl
from regretless.base import packing
from regretless.base.settings import USERS_CLASSES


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


def test_a_statistic_of_another_shape_is_refused():
    content = packing.unpack(saved_bytes(), "file")
    content["learner"]["statistics"]["moments"][0] = [9, 1]
    with pytest.raises(ValueError, match="moments does not fit"):
        rl.Agent._from_bytes(packing.pack(content), "file", None)


def test_a_ticket_is_read_by_the_names_of_its_fields():
    runner = rl.Agent(rl.E2D(), rl.Interval(0, 1)).learner.chooser.runner
    runner.read_ticket(b"value:1,gone:2,point:1;" + struct.pack("4d", 7, 0, 0, 0.25))
    assert runner.ticket.tolist() == [0.25, 7]
    runner.read_ticket(b"point:1;" + struct.pack("d", 0.5))
    np.testing.assert_equal(runner.ticket, [0.5, np.nan])


@pytest.mark.skipif(os.name != "posix", reason="has no modes")
def test_files_that_hold_contexts_are_the_owners_alone(cli, tmp_path):
    agent = rl.Agent(rl.UCB(), 2, store="a.db")
    agent.learn(agent.decide({"email": "a@example.com"}), 1)
    for name, mode in (("old.rl", 0o644), ("team.rl", 0o640)):
        Path(name).touch()
        Path(name).chmod(mode)
    for name in ("new.rl", "old.rl", "team.rl"):
        agent.save(name)
    assert cli("inspect", "a.db", "--export", "a.csv").code == 0
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert modes.pop("team.rl") == 0o640
    assert set(modes.values()) == {0o600}
    assert {"a.db-wal", "a.db-shm", "a.csv"} < set(modes)


class Uniform(rl.Policy):
    """Has the name of one of ours."""

    def start(self, task):
        return rl.UCB().start(task)


class Bolder(rl.UCB):
    exploration: float | None = 3.0


@pytest.mark.parametrize("policy", [Uniform(), Bolder(), Bolder(rl.Linear())], ids=repr)
def test_your_own_class_comes_back_as_itself(policy, tmp_path):
    agent = rl.Agent(policy, 3, seed=0, store=tmp_path / "a.db")
    agent.learn(agent.decide(), 1)
    agent.save(tmp_path / "a.rl")
    for other in (rl.Agent.load(tmp_path / "a.rl"), rl.Agent.open(tmp_path / "a.db", policy)):
        assert type(other.policy) is type(policy)
        assert other.probabilities() == agent.probabilities()
    with pytest.raises(ValueError, match="other settings: policy"):
        rl.Agent(rl.Uniform(), 3, store=tmp_path / "a.db")


def test_your_own_class_is_asked_for_where_it_is_not_defined(tmp_path, monkeypatch):
    rl.Agent(Uniform(), 3).save(tmp_path / "a.rl")
    monkeypatch.delitem(USERS_CLASSES, "Uniform")
    with pytest.raises(ValueError, match="your own Uniform"):
        rl.Agent.load(tmp_path / "a.rl")


def test_regressors_are_equal_only_with_equal_settings(tmp_path):
    def policy(alpha):
        return rl.SquareCB(make_pipeline(Ridge(alpha)))

    assert len({policy(1), policy(1), policy(2), rl.SquareCB(Ridge(1)), rl.SquareCB(Ridge(2))}) == 4
    rl.Agent(policy(1), 2).save(tmp_path / "a.rl")
    assert rl.Agent.load(tmp_path / "a.rl", policy(1)).policy == policy(1)
    with pytest.raises(ValueError, match="alpha=1"):
        rl.Agent.load(tmp_path / "a.rl", policy(2))
