"""Random streams, vector loops and solvers against SciPy."""

import math
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

import regretless as rl
from regretless.numerics import random, simplex, vectors, winners
from regretless.numerics.jit import entry, kernels
from regretless.numerics.pin import is_pinned, pin
from regretless.numerics.scale import start_scale
from regretless.numerics.state import Scalars


@entry
def _draws(key, shape, out):
    for i in range(out.shape[1]):
        out[0, i] = random.uniform(random.split(key, i))
        out[1, i] = random.normal(random.split(key, i))
        out[2, i] = random.gamma(random.split(key, i), shape, random.gamma_step(shape))


@pytest.mark.parametrize("shape", [1.0, 2.5, 4000.0])
def test_draws_follow_their_laws_and_python_agrees(shape):
    out = np.empty((3, 400_000))
    _draws(np.uint64(7), shape, out)
    for draws, law in zip(out, (stats.uniform, stats.norm, stats.gamma(shape)), strict=True):
        assert stats.kstest(draws, law.cdf).pvalue > 1e-3
    tail = len(out[1]) * 2 * stats.norm.sf(3.7)
    assert abs((np.abs(out[1]) > 3.7).sum() - tail) < 4 * math.sqrt(tail)
    assert [random.normal(random.split(7, i)) for i in range(500)] == pytest.approx(out[1, :500])


@entry
def _pick(values, key):
    return vectors.argmax(values, key)


@given(
    arrays(
        float,
        st.integers(1, 70),
        elements=st.sampled_from([-math.inf, -1.0, -0.0, 0.0, 1.0, 1 + 1e-15, 1e200]),
    ),
    st.integers(0, 2**64 - 1),
)
def test_argmax_finds_a_highest_and_counts_ties(values, key):
    index, ties = _pick(values, np.uint64(key))
    assert (values[index], ties) == (values.max(), (values == values.max()).sum())


@given(st.floats(1e-300, 1e300), st.floats(-200, 0))
def test_vector_log_and_exp(x, y):
    assert vectors.log(x) == pytest.approx(math.log(x), rel=1e-13, abs=1e-13)
    assert vectors.exp(y) == pytest.approx(math.exp(y), rel=1e-9)


@entry
def _normalise(costs, rates, out):
    simplex.log_barrier(costs, rates, 0.0, out[0])
    simplex.tsallis(costs, rates, 0.0, out[1])
    return simplex.hybrid(costs, rates[0], 0.0, out[2])


@given(st.integers(2, 3000), st.floats(-3, 9), st.integers(0, 99))
def test_normalisers_converge_from_a_cold_start(arms, power, seed):
    rng = np.random.default_rng(seed)
    costs, out = rng.random(arms) * 10**power, np.full((3, arms), 1 / arms)
    costs[-1] = math.inf
    shift = _normalise(costs, np.full(arms, 2.0), out)
    assert out.sum(axis=1) == pytest.approx(1, abs=2e-4)
    assert not out[:, -1].any()
    exact = 1 / (arms * special.wrightomega((costs[:-1] + shift) / 2 / arms - math.log(arms)).real)
    assert out[2, :-1] == pytest.approx(exact, rel=1e-2)


def test_winning_chances_resolve_narrow_and_wide_posteriors():
    a, b, out = np.array([30_000.0, 1.0, 4.0]), np.array([970_000.0, 60.0, 100.0]), np.zeros(3)
    winners.winning_chances(True, a, b, np.zeros((winners.ROWS, 3)), out)
    draws = np.random.default_rng(0).beta(a, b, (400_000, 3))
    assert out == pytest.approx(np.bincount(draws.argmax(axis=1)) / 400_000, abs=4 * 0.5 / 632)


def test_a_lone_spike_is_pulled_in_and_a_second_is_believed():
    scale = start_scale(None)
    for reward in np.linspace(1, 2, 30):
        assert scale.observe(reward) == reward
    assert scale.observe(200.0) < 3
    assert scale.observe(200.0) == 200


def test_rare_rewards_are_not_spikes():
    scale = start_scale(None)
    assert [scale.observe(reward) for reward in [0.0] * 500 + [40.0]][-1] == 40


def test_exp3_stays_finite_for_a_hundred_million_rounds():
    result = rl.simulate(rl.problems.Bernoulli([1, 0]), {"p": rl.Exp3()}, 10**8, runs=1)
    assert 0 < result.regret["p"][0] < 200


PLAY = """
import regretless as rl
from regretless.simulation.loop import play
agent = rl.Agent(rl.Adaptive(), 3, seed=0)
agent.learn(agent.decide(), 1.0)
for arms in (2, 50):
    result = rl.simulate(rl.problems.Bernoulli([0.5] + [0.2] * (arms - 1)), [rl.UCB()], 300, 2)
print(round(result.regret["UCB"].sum(), 6), agent.decide().action)
if hasattr(play, "stats"):
    print(len(play.signatures), sum(play.stats.cache_misses.values()))
"""


def run(**environment):
    done = subprocess.run(
        [sys.executable, "-c", PLAY], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_second_process_compiles_nothing_and_plain_python_agrees(tmp_path):
    first, second = (run(NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (first[1], second[1]) == ("1 1", "1 0")
    assert first[0] == second[0] == run(NUMBA_DISABLE_JIT="1")[0]


def test_compiled_code_is_kept_outside_the_package(monkeypatch):
    from pathlib import Path

    from regretless.numerics import cache

    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    assert not cache.folder().is_relative_to(Path(rl.__file__).parent)


class _Count(Scalars):
    calls: int = 0


class _Settings(NamedTuple):
    step: float
    twice: bool


@kernels
class _Inner(NamedTuple):
    table: np.ndarray
    v: _Count


@kernels
class _Outer(NamedTuple):
    settings: _Settings
    key: np.uint64
    parts: tuple
    nothing: None = None


@entry
def _visit(state, out):
    (step, twice), key, parts, _ = state
    for part in parts:
        part.v.calls += 1 + twice
        for i in range(part.table.shape[0]):
            for j in range(part.table.shape[1]):
                out[i, j] += step * part.table[i, j]
    return key


def test_a_pinned_state_reads_and_writes_as_python_does():
    tables, out = np.arange(48.0).reshape(2, 4, 6)[:, ::-2, 1::2], np.zeros((2, 3))
    parts = tuple(_Inner(table, _Count()) for table in tables)
    state = _Outer(_Settings(-0.5, True), np.uint64(2**64 - 3), parts)
    assert is_pinned(pin(state))
    assert _visit(pin(state), out) == 2**64 - 3
    assert (out == -0.5 * tables.sum(axis=0)).all()
    assert [part.v.calls for part in parts] == [2, 2]
    assert not is_pinned(pin(state._replace(nothing="text")))


@kernels
class _Holder(NamedTuple):
    held: object
    v: _Count


def test_a_remembered_type_is_never_given_to_another_kind_of_value():
    grid, frozen = np.zeros((4, 4)), np.zeros(4)
    frozen.flags.writeable = False
    values = [1, 2**63, 1.0, True, grid, grid.T, grid[::2], grid[0], grid[0].astype(int), frozen]
    kinds = [pin(_Holder(value, _Count())).kind for value in values * 2]
    assert len(set(kinds)) == len(values)
    assert kinds[: len(values)] == kinds[len(values) :]
