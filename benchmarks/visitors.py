"""Contexts as businesses have them, through `Agent`, beside a tuned Vowpal Wabbit."""

import functools
import importlib
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import regretless as rl
from benchmarks import streams, vw
from benchmarks.common import child, seconds, show, target
from benchmarks.contextual import load

# No default was chosen on these seeds. VW's setting is chosen on two others.
SEED, TUNING = 2027, (1000, 1001)
SETTINGS = [f"--squarecb -l {r} --gamma_scale {g}" for r in (0.02, 0.1, 0.5) for g in (1, 10, 100)]
TEXTS = ("prompts", "reviews")
DRIFTS = ("short_regimes", "long_regimes", "turning_slopes")
HALF_LIVES = (15, 50, 150, 500, 1500)


def _suite(data):
    sys.path.append(str(data.parent / "suites"))
    return importlib.import_module("contexts")


@functools.lru_cache(maxsize=1)
def _case(data, name, seed):
    rng = np.random.default_rng([SEED, seed])
    if hasattr(streams, name):
        return getattr(streams, name)(rng)
    contexts, case = getattr(_suite(data), name)(rng)
    return contexts, case.rewards, case.means


def _play(policy, contexts, rewards, seed):
    agent, played = rl.Agent(policy, rewards.shape[1], seed=seed), []
    for context, row in zip(contexts, rewards.tolist(), strict=True):
        decision = agent.decide(context)
        agent.learn(decision, row[decision.action])
        played.append(decision.action)
    return played


def _run(data, name, seed, players):
    """Return uniform play's regret, and each player's: a policy, None for `Auto` without the
    contexts, or a setting of VW.
    """
    contexts, rewards, means = _case(data, name, seed)
    gaps = means.max(axis=1, keepdims=True) - means
    regrets, lines = [gaps.mean(axis=1).sum()], functools.cache(lambda: vw.dict_lines(contexts))
    for player in players:
        if isinstance(player, str):
            played = vw.play(lines(), (rewards - rewards.mean()) / rewards.std(), player, seed)
        else:
            shown = contexts if player else [None] * len(contexts)
            played = _play(player or rl.Auto(), shown, rewards, seed)
        regrets.append(gaps[np.arange(len(gaps)), played].sum())
    return regrets


def _shares(pool, data, name, seeds, players):
    run = functools.partial(_run, data, name, players=players)
    uniform, *regrets = np.sum(list(pool.map(run, seeds)), axis=0)
    return 100 * np.array(regrets) / uniform


def _tuned(pool, data, name, players):
    return players[_shares(pool, data, name, TUNING, players).argmin()]


def _pool():
    return ProcessPoolExecutor(2, get_context("spawn"))


def suite(data):
    rows = []
    with _pool() as pool:
        for name in [case.__name__ for case in _suite(data).CASES]:
            players = [rl.Auto(), None, _tuned(pool, data, name, SETTINGS)]
            others = _shares(pool, data, name, range(2), [rl.SquareCB(), rl.Thompson()])
            rows.append([name, *_shares(pool, data, name, range(20), players), *others])
    means = np.mean([row[1:] for row in rows], axis=0)
    header = ["problem", "Auto", "no contexts", "VW tuned", "SquareCB", "Thompson"]
    show("Share of uniform play's regret, %", header, [*rows, ["mean", *means]])
    target("Auto over tuned VW, mean", means[0] / means[2], most=0.5)
    target("Auto over tuned VW, worst problem", max(r[1] / r[3] for r in rows), most=1.05)
    target("Auto over itself without contexts, no interaction", rows[0][1] / rows[0][2], most=1.3)


def text_and_drift(data):
    rows, settings = [], [*SETTINGS, *(f"{setting} --power_t 0 --sgd" for setting in SETTINGS)]
    forgetful = [rl.SquareCB(rl.Linear(half_life=rounds)) for rounds in HALF_LIVES]
    with _pool() as pool:
        for name in TEXTS + DRIFTS:
            players = [rl.Auto(), _tuned(pool, data, name, settings)]
            players += [_tuned(pool, data, name, forgetful)] if name in DRIFTS else []
            rows.append([name, *_shares(pool, data, name, range(6), players), ""][:4])
    show(
        "Share of uniform play's regret, %", ["problem", "Auto", "VW tuned", "best half_life"], rows
    )
    target("Auto over tuned VW, worst", max(row[1] / row[2] for row in rows), most=1)
    worst = max(row[1] / row[3] for row in rows if row[0] in DRIFTS)
    target("Auto over the best half_life, worst", worst, most=1.2)


def _eat(table, policy, seed):
    contexts, rewards, means = streams.mushrooms(np.random.default_rng([SEED, seed]), *table)
    played = _play(policy, contexts, rewards, seed)
    return (means.max(axis=1) - means[np.arange(len(means)), played]).sum()


def mushrooms(data):
    features, labels = load(data / "classification" / "mushroom.tsv.gz")
    table, rows = (features, labels == np.bincount(labels.astype(int)).argmax()), []
    linear = [rule(rl.Linear()) for rule in (rl.SquareCB, rl.Thompson, rl.UCB)]
    with _pool() as pool:
        for policy in (rl.Auto(), rl.SquareCB(), rl.Thompson(), *linear):
            runs = 100 if not rows else 30
            regrets = list(pool.map(functools.partial(_eat, table, policy), range(runs)))
            rows.append([str(policy), str(runs), np.mean(regrets), max(regrets)])
    show("Regret over 2,000 mushrooms", ["policy", "runs", "mean", "worst"], rows)
    target("Auto, mean", rows[0][2], most=1000)
    target("Auto, worst", rows[0][3], most=3000)


def _price(market, policy, seed):
    agent = rl.Agent(policy, rl.Interval(market.low, market.high), seed=seed)
    rng, earned = np.random.default_rng([SEED, seed]), 0.0
    for _ in range(market.weeks):
        decisions = agent.decide_many(market.contexts)
        prices = list(enumerate(decision.action for decision in decisions))
        agent.learn_many(decisions, [market.profit(*priced, rng) for priced in prices])
        earned += sum(market.profit(*priced) for priced in prices)
    return earned / market.weeks / market.best()


def cheese(data):
    market = streams.Cheese(data / "pricing" / "cheese.csv")
    policies = (rl.Auto(),)
    rows = [[str(p), np.mean([_price(market, p, seed) for seed in range(8)])] for p in policies]
    show("Share of the best profit", ["policy", "share"], rows)
    target("Auto", rows[0][1], least=0.95)


def browse(policy, rounds, turnover=0, each_call=False, seed=0):
    """Return the share of uniform play's regret in a shop, and the seconds that a step took."""
    rng = np.random.default_rng([SEED, seed])
    shop, regret, uniform, spent = streams.Shop(rng), 0.0, 0.0, 0.0
    agent = rl.Agent(policy, shop.items, seed=seed)
    for t in range(rounds):
        if turnover and t % turnover == 0:
            shop.items = dict([*list(shop.items.items())[1:], shop.new_item()])
            if not each_call:
                agent.set_actions(shop.items)
        visitor = shop.visitor()
        chances, luck, began = shop.chances(visitor), rng.random(), time.process_time()
        decision = agent.decide(visitor, actions=shop.items if each_call else None)
        agent.learn(decision, luck < chances[decision.action])
        spent += (time.process_time() - began) * (t >= rounds / 2)
        regret += max(chances.values()) - chances[decision.action]
        uniform += max(chances.values()) - sum(chances.values()) / len(chances)
    return 100 * regret / uniform, 2 * spent / rounds


def catalogue(data):
    rows = []
    for name, options in {
        "fixed": (0, False),
        "set_actions": (50, False),
        "actions=": (50, True),
    }.items():
        shares, times = zip(
            *(browse(rl.Auto(), 20_000, *options, s) for s in range(3)), strict=True
        )
        rows.append([name, np.mean(shares), 1e6 * min(times)])
    show("80 items, one replaced every 50 rounds", ["catalogue", "regret, %", "a step, µs"], rows)
    target("a step, µs", max(rows[0][2], rows[1][2]), most=200)
    code = "from benchmarks.visitors import browse, rl; browse(rl.Auto(), 20000, 50)"
    target("MB", child("-c", code)[1], most=300)


def speed(data):
    rng, cases = np.random.default_rng(SEED), []
    for size, arms, steps in ((20, 10, 20_000), (100, 50, 3000)):
        x = rng.normal(size=(steps, size))
        scores = x @ rng.normal(size=(size, arms)) / size**0.5
        linear = scores + rng.normal(0, 0.5, scores.shape)
        clicks = 1.0 * (rng.random(scores.shape) < 1 / (1 + np.exp(3 - scores / 2)))
        for name, rewards in (("linear", linear), ("clicks", clicks)):
            cases.append((f"({size}, {arms}), {name}", x, vw.lines(x), rewards, "--squarecb -q ::"))
    contexts, rewards, _ = streams.prompts(rng, length=100, arms=10)
    cases.append(("100 words, 10 arms", contexts, vw.dict_lines(contexts), rewards, vw.DEFAULT))
    rows = []
    for name, contexts, lines, rewards, setting in cases:
        ours = functools.partial(_play, rl.Auto(), contexts, rewards, 0)
        theirs = functools.partial(vw.play, lines[:2000], rewards[:2000], setting)
        mine, peer = np.array(seconds(ours, theirs)) / [len(lines), 2000]
        rows.append([name, 1e6 * mine, 1e6 * peer, peer / mine])
    show("A live step of Auto, µs, refits included", ["case", "ours", "VW", "ratio"], rows)
    for name, *_, ratio in rows:
        target(name, ratio, least=2)


PARTS = (suite, text_and_drift, mushrooms, cheese, catalogue, speed)
