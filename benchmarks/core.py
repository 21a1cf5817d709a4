"""Speed on independent arms, beside pymab, JAX and gittins."""

import os
import tempfile
import time

import numpy as np

import regretless as rl
from benchmarks.common import child, geometric_mean, seconds, show, target

SIZES = (10, 100)


def means(arms):
    return np.random.default_rng(arms).uniform(0.1, 0.9, arms)


def ours(name, arms, horizon, runs, workers=1):
    problem, policy = rl.problems.Bernoulli(means(arms)), {name: getattr(rl, name)()}
    rl.simulate(problem, policy, 10, 1)
    return lambda: rl.simulate(problem, policy, horizon, runs, workers=workers).regret[name]


def pymab_policy(name, arms):
    from pymab import policies

    classes = {
        "UCB": policies.UCBPolicy,
        "Thompson": policies.BernoulliThompsonSamplingPolicy,
        "Exp3": policies.EXP3Policy,
        "KLUCB": policies.KLUCBPolicy,
    }
    return classes[name](n_arms=arms)


def against_pymab(data):
    import pymab
    from pymab._backend import run_native_experiment

    rows = []
    for name in ("UCB", "Thompson", "Exp3", "KLUCB"):
        for arms in SIZES:
            horizon, runs = 20_000, 2 if name == "KLUCB" else 10
            job = {
                "environment": pymab.BanditEnvironment(means(arms), pymab.BernoulliReward()),
                "policies": {name: pymab_policy(name, arms)},
                "reward_coupling": "common",
                "record_contexts": False,
                "seed": 0,
            }
            mine, theirs = seconds(
                ours(name, arms, horizon, runs),
                lambda: run_native_experiment(horizon=horizon, n_replicates=runs, **job),  # noqa: B023
            )
            each = 1e9 / (horizon * runs)
            rows.append([f"{name}, {arms} arms", mine * each, theirs * each, theirs / mine])
    show("simulate, ns a round", ["case", "ours", "pymab core", "ratio"], rows)
    target("times pymab, geometric mean", geometric_mean([row[3] for row in rows]), least=5)
    target("times pymab, worst case", min(row[3] for row in rows), least=2)


def against_jax(data):
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(everywhere)})  # Before JAX counts the cores.
    from benchmarks import jax_peers

    rows, horizon, runs = [], 10_000, 200
    for name in ("UCB", "Exp3", "BroadOMD"):
        for arms in SIZES:
            pair = (
                ours(name, arms, horizon, runs),
                jax_peers.simulator(name, means(arms), horizon, runs),
            )
            mine, theirs = np.array(seconds(*pair)) * 1e9 / (horizon * runs)
            regrets = [float(play().mean()) for play in pair]
            rows.append([f"{name}, {arms} arms", mine, theirs, theirs / mine, *regrets])
    os.sched_setaffinity(0, everywhere)
    show("simulate, ns a round", ["case", "ours", "JAX", "ratio", "our regret", "JAX's"], rows)
    target("times JAX, geometric mean", geometric_mean([row[3] for row in rows]), least=2)
    target("times JAX, worst case", min(row[3] for row in rows), least=1)


def threads(data):
    ratios = []
    for name in ("UCB", "Exp3", "BroadOMD"):
        for arms in SIZES:
            pair = [ours(name, arms, 100_000, 96, workers) for workers in (1, 2)]
            one, two = seconds(*pair, clock=time.perf_counter)
            ratios.append([f"{name}, {arms} arms", one / two])
    show("Two workers over one, wall time", ["case", "ratio"], ratios)
    target("two workers, worst case", min(row[1] for row in ratios), least=1.8)


def live(data):
    steps = 30_000
    luck = np.random.default_rng(0).random(steps).tolist()

    def agent(name, arms):
        agent, chances = rl.Agent(getattr(rl, name)(), arms, seed=0), means(arms).tolist()
        for u in luck:
            decision = agent.decide()
            agent.learn(decision, 1.0 if u < chances[decision.action] else 0.0)

    def peer(name, arms):
        policy, chances = pymab_policy(name, arms), means(arms).tolist()
        rng = np.random.default_rng(0)
        for u in luck:
            action = policy.select_action(rng=rng)
            policy.update(action=action, reward=1.0 if u < chances[action] else 0.0)

    def with_ids(name, arms):
        import gittins

        state, chances = gittins.create(bits=8, horizon=3600.0), means(arms).tolist()
        candidates, context = [(str(arm), {}) for arm in range(arms)], {}
        for u in luck:
            record = gittins.decide(state, context, candidates, 0.0, "")
            gittins.learn(
                state, record.decision_id, 1.0 if u < chances[record.chosen] else 0.0, 0.0
            )

    rows = []
    for name, other in (
        ("UCB", peer),
        ("Thompson", peer),
        ("Exp3", peer),
        ("EpsilonGreedy", with_ids),
    ):
        for arms in SIZES:
            pair = [lambda step=step, n=name, k=arms: step(n, k) for step in (agent, other)]
            mine, theirs = np.array(seconds(*pair, repeats=5)) * 1e6 / steps
            rows.append([f"{name}, {arms} arms", mine, theirs, theirs / mine])
    show("One live step, µs (gittins for EpsilonGreedy)", ["case", "ours", "pymab", "ratio"], rows)
    target("live step over pymab, worst case", min(row[3] for row in rows[:6]), least=2)


def start_up(data):
    billion = "from regretless import *; simulate(problems.Bernoulli([.4, .5]), UCB(), 10**7, 100)"
    target("a billion rounds, MB", child("-c", billion)[1], most=500)
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": folder}
        demos = [child("-m", "regretless", "demo", env=env, cwd=folder)[0] for _ in range(2)]
    target("first demo, s", demos[0], most=30)
    target("second demo, s", demos[1], most=3)
    target("--help, s", min(child("-m", "regretless", "--help")[0] for _ in range(3)), most=0.3)


PARTS = [against_pymab, threads, live, start_up, against_jax]
