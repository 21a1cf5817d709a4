import math
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless import problems


class Fixed:
    def __init__(self, arm):
        self.arm = arm

    def start(self, space):
        return None

    def choose(self, state, context, allowed, rng):
        return rl.Ticket(self.arm, 1.0)

    def learn(self, state, ticket, reward):
        pass


class Recorder(Fixed):
    """Notes how many rewards it had at each choice, and which choice each reward is for."""

    def start(self, space):
        self.known, self.order = [], []

    def choose(self, state, context, allowed, rng):
        self.known.append(len(self.order))
        return rl.Ticket(0, 1.0, note=(len(self.known) - 1,))

    def learn(self, state, ticket, reward):
        self.order.append((ticket.note[0], reward))


def test_both_regrets_by_hand():
    table = problems.Table([[1, 5], [4, 2], [1, 6]], losses=True, hold=2)
    result = rl.simulate(table, {"left": Fixed(0), "right": Fixed(1)}, runs=2)
    assert result.regret["left"].tolist() == [0, 0]
    assert result.regret["right"].tolist() == [14, 14]
    assert result.tracking_regret["left"].tolist() == [4, 4]
    assert result.mean_reward["left"].tolist() == [-2, -2]
    assert result.shares["right"][-1].tolist() == [0, 1]
    assert result.curves["right"][0].tolist() == [4, 8, 6, 4, 9, 14]


@pytest.mark.parametrize(
    ("delay", "batch", "known"),
    [
        (0, 1, [0, 1, 2, 3, 4, 5, 6]),
        (2, 1, [0, 0, 0, 1, 2, 3, 4]),
        (0, 3, [0, 0, 0, 3, 3, 3, 6]),
        (1, 3, [0, 0, 0, 2, 2, 2, 5]),
        (50, 1, [0] * 7),
    ],
)
def test_delayed_and_batched_feedback(delay, batch, known):
    recorder = Recorder(0)
    rl.simulate(
        problems.Table(np.arange(14).reshape(7, 2)), recorder, runs=1, delay=delay, batch=batch
    )
    assert recorder.known == known
    assert recorder.order == [(t, 2 * t) for t in range(len(recorder.order))]


def test_every_policy_meets_the_same_luck():
    result = rl.simulate(
        problems.Gaussian([0.0, 0.0]), {"a": Fixed(0), "b": rl.Uniform()}, 50, runs=3
    )
    assert result.mean_reward["a"] == pytest.approx(result.mean_reward["b"])
    assert len(set(result.mean_reward["a"])) == 3


def test_noise_has_its_stated_law():
    result = rl.simulate(problems.Gaussian([3.0, 3.0], sigma=2), {"u": rl.Uniform()}, 1, runs=4000)
    assert abs(result.mean_reward["u"].std() - 2) < 4 * 2 / math.sqrt(8000)
    result = rl.simulate(problems.Bernoulli([0.3, 0.3]), {"u": rl.Uniform()}, 100_000, runs=1)
    assert abs(result.mean_reward["u"][0] - 0.3) < 4 * math.sqrt(0.21 / 100_000)


def test_the_future_does_not_leak():
    values = np.random.default_rng(0).random((400, 3))
    spiked = np.vstack([values[:399], [1e6, 0, 0]])
    first, second = (
        rl.simulate(problems.Table(v), {"p": rl.Exp3()}, 300) for v in (values, spiked)
    )
    assert np.array_equal(first.curves["p"], second.curves["p"])


def test_any_executor_gives_the_same_numbers():
    job = problems.Needle(8), {"p": rl.Thompson(problems.Needle(8).models)}, 200, 7
    local = rl.simulate(*job)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert np.array_equal(rl.simulate(*job, executor=pool).curves["p"], local.curves["p"])


class Weather:
    space = ("umbrella", "hat")

    def context(self, t, rng):
        return {"sky": "rain" if rng.random() < 0.5 else "sun"}

    def means(self, t, context):
        return [1, 0] if context["sky"] == "rain" else [0, 1]

    def reward(self, t, context, action, rng):
        return self.means(t, context)[action] + rng.normal(0, 0.1)


def test_a_plain_python_problem_with_dict_contexts():
    result = rl.simulate(Weather(), {"ucb": rl.SquareCB(), "fixed": Fixed(0)}, 400, runs=2)
    assert result.regret["ucb"].max() < 30
    assert result.regret["fixed"].min() > 150
    assert result.settings["policies"]["ucb"]["models"]["type"] == "Blend"


def test_an_adaptive_adversary_sees_the_past():
    def punish_the_last(t, played, rng):
        return np.eye(2)[played[-1]] if played else [0, 0]

    result = rl.simulate(problems.Adversary(punish_the_last, 2), {"p": Fixed(1)}, 20, runs=2)
    assert result.regret["p"].tolist() == [19, 19]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.simulate(problems.Bernoulli([0.5, 0.2]), rl.UCB()), "give a horizon"),
        (lambda: rl.simulate(problems.Table([[1, 2]]), rl.UCB(), 5), "lasts only 1"),
        (
            lambda: rl.simulate(problems.Table([[3, 3]]), rl.UCB(), reward_range=(0, 1)),
            "gave 3.0, outside",
        ),
        (lambda: rl.simulate(problems.Table([[1, 2]]), rl.UCB), r"not its class: UCB\(\)"),
        (lambda: rl.simulate(problems.Table([[1, 2]]), Fixed(7)), "chose 7"),
        (
            lambda: rl.simulate(problems.Table([[1, 2]]), rl.UCB(), runs=0),
            "runs must be at least 1",
        ),
        (
            lambda: rl.simulate(problems.Table([[1, 2]]), rl.Exp3(tuning="theory")),
            "horizon, reward_range",
        ),
        (lambda: rl.simulate(problems.Dosing(), rl.Exp3(), 5), "needs a list of actions"),
        (lambda: problems.Bernoulli([0.5, 1.5]), "not 1.5"),
        (lambda: problems.Table([[1, math.nan]]), r"\[0, 1\] is nan"),
        (lambda: rl.BroadOMD("path"), "choose from 'variance'"),
        (lambda: rl.Thompson(rl.Lipschitz(1)), "works with UCB"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_summary_plots_and_parquet(tmp_path):
    policies = {"ucb": rl.UCB(), "twin": rl.UCB(), "uniform": rl.Uniform()}
    result = rl.simulate(problems.Bernoulli([0.1, 0.9]), policies, 500, runs=10)
    assert "lead over twin is within the noise" in result.summary()
    assert "<table>" in result._repr_html_()
    for name, start in (("p.png", b"\x89PNG"), ("p.svg", b"<?xml"), ("p.pdf", b"%PDF")):
        result.plot(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    result.save(tmp_path / "runs.parquet")
    saved = pl.read_parquet(tmp_path / "runs.parquet").filter(policy="uniform")
    assert saved["regret"].to_list() == result.regret["uniform"].tolist()
    assert saved["version"][0] == rl.__version__


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_an_endless_simulation():
    code = (
        "import regretless as rl, threading; job = rl.problems.Bernoulli([.1, .2]), rl.UCB();"
        "rl.simulate(*job, 9); threading.Timer(0.5, print, ['playing']).start();"
        "rl.simulate(*job, 10**12)"
    )
    process = subprocess.Popen(
        [sys.executable, "-uc", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    finally:
        process.kill()


@pytest.mark.parametrize("policy", [rl.Exp3(), rl.SquareCB(rl.Linear())], ids=["exp3", "refits"])
def test_floors_allowed_sets_and_uneven_delays_play_as_in_an_agent(policy):
    rng, rounds, delays = np.random.default_rng(0), 1500, {0.0: 90, 1.0: 0, 3.0: 40}
    values = rng.choice([0.0, 1.0, 2.0, 3.0], (rounds, 3), p=[0.8, 0.1, 0.05, 0.05])
    allowed = (rng.random((rounds, 3)) < 0.7) | [True, False, False]
    options = {"floor": 0.05, "default_reward": 0}
    agent, due, earned = rl.Agent(policy, 3, seed=4, timeout=1e6, **options), {}, []
    for t, (row, mask) in enumerate(zip(values, allowed, strict=True)):
        decision = agent.decide(allowed=mask)
        earned.append(row[decision.action])
        wait = round(np.interp(earned[-1], list(delays), list(delays.values())))
        due.setdefault(t + wait, []).append((decision, earned[-1]))
        for arrival in due.pop(t, ()):
            agent.learn(*arrival)
    table = rl.problems.Table(values)
    result = rl.simulate(
        table, {"p": policy}, runs=3, seed=4, delay=delays, allowed=allowed, **options
    )
    assert result.mean_reward["p"][0] == pytest.approx(np.mean(earned))
    best = np.where(allowed, values, 0).max(axis=1)
    assert result.regret["p"][0] == pytest.approx(best.sum() - sum(earned))


def test_allowed_chances_are_kept_to():
    result = rl.simulate(
        rl.problems.Bernoulli([0, 0, 1]), rl.Uniform(), 40_000, 1, allowed=[1, 0, 0.5]
    )
    assert result.mean_reward["Uniform"][0] == pytest.approx(0.25, abs=4 * 0.5 / 200)
    assert result.regret["Uniform"][0] == pytest.approx(10_000, abs=4 * 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"floor": 0.6}, "too high"),
        ({"floor": -0.1}, "between 0 and 1"),
        ({"allowed": [1, 1, 1]}, "each of the 2 actions"),
        ({"allowed": [[1, 0], [0, 0]]}, "not 0"),
        ({"delay": {0: -1}}, "delay"),
        ({"delay": {}}, "delay"),
        ({"default_reward": 2}, "outside"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rl.simulate(rl.problems.Bernoulli([0.2, 0.8]), rl.Uniform(), 10, **options)


EVERYDAY = [
    rl.problems.Clicks(),
    rl.problems.Clicks(tide=0.7, switches=2),
    rl.problems.Revenue(),
    rl.problems.Lottery(),
    rl.problems.Servers(timeouts=True),
    rl.problems.Servers(outages=5, tide=50, drift=20),
    rl.problems.Eligibility(),
]


@pytest.mark.xdist_group("everyday")
@pytest.mark.parametrize("problem", EVERYDAY, ids=repr)
def test_everyday_problems_pay_their_means_and_auto_learns_them(problem):
    world, rounds = problem.instances(10**9)(np.random.default_rng(0)).world, 4000
    for arm in range(problem.arms):
        keys = np.random.default_rng(arm).integers(2**64, size=rounds, dtype=np.uint64).tolist()
        paid = np.array([world.pull(arm, None, key)[0] for key in keys])
        error = math.sqrt((paid.var() + world.spike**2 * world.risks[arm]) / rounds)
        assert abs(paid.mean() - world.table.pull(arm, None, 0)[0]) <= 4.5 * error + 1e-9
    result = rl.simulate(problem, {"auto": rl.Auto(), "even": rl.Uniform()}, runs=12)
    assert result.tracking_regret["auto"].mean() < 0.4 * result.tracking_regret["even"].mean()
    assert len(set(result.tracking_regret["even"])) == 12
