"""Doses, prices and routes."""

import itertools
import json
import math
import time

import networkx as nx
import numpy as np

import regretless as rl
from benchmarks import vw
from benchmarks.common import geometric_mean, regret, seconds, show, target, with_error
from benchmarks.contextual import load

SHAPES = {
    "distance": abs,
    "lopsided": lambda error: max(3 * error, -error),
    "bell": lambda error: 1 - math.exp(-50 * error**2),
}


def regression(data):
    rows = []
    for file, (shape, loss) in itertools.product(sorted(data.glob("regression/*")), SHAPES.items()):
        features, targets = load(file)
        targets = (targets - targets.min()) / np.ptp(targets)
        ours = regret(
            rl.problems.Regression(features, targets, shape=shape), rl.SquareCB(), runs=8
        ).mean() / len(targets)
        order = np.random.default_rng(0).permutation(len(targets))
        texts = vw.lines(vw.standardised(features[order]))
        grid = itertools.product(
            ((4, 0.125), (8, 0.0625), (32, 0.0625), (32, 0.125)),
            (0.02, 0.1),
            ("--coin", "-l 0.5", "-l 0.05"),
        )
        theirs = min(
            vw.cats(texts, targets[order], loss, f"{n} --bandwidth {h} --epsilon {e} {rate}")
            for (n, h), e, rate in grid
        )
        constant = min(np.mean([loss(a - y) for y in targets[::4]]) for a in np.linspace(0, 1, 101))
        rows.append(
            [
                f"{file.name.partition('.')[0]}, {shape}",
                ours,
                theirs,
                constant,
                ours / theirs,
                ours / constant,
            ]
        )
    show(
        "Mean loss, targets in [0, 1]",
        ["case", "ours", "CATS tuned", "best constant", "over CATS", "over constant"],
        rows,
    )
    target("absolute error over CATS, worst table", max(row[4] for row in rows[::3]), most=0.5)
    target(
        "absolute error over the best constant, worst table",
        max(row[5] for row in rows[::3]),
        most=0.75,
    )


def curves(data):
    rows = []
    for name, make, grids in (
        ("dosing, 3 drugs", lambda **k: rl.problems.Dosing(3, **k), range(2, 9)),
        ("pricing, 1 product", rl.problems.Pricing, (4, 6, 8, 11, 16, 23, 32, 64)),
        ("pricing, 2 products", lambda **k: rl.problems.Pricing(2, **k), (3, 4, 6, 8, 11, 16)),
    ):
        best = min(
            regret(make(grid=n), rule(), 10_000, 40).mean()
            for n in grids
            for rule in (rl.UCB, rl.Thompson)
        )
        found = [regret(make(), rule(), 10_000, 40) for rule in (rl.SquareCB, rl.Thompson, rl.UCB)]
        rows.append([name, *map(with_error, found), best, found[0].mean() / best])
    show(
        "Regret, 40 runs",
        ["problem", "SquareCB", "Thompson", "UCB", "best grid", "SquareCB over grid"],
        rows,
    )
    for row in rows:
        target(f"{row[0]}, SquareCB over the best grid", row[-1], most=0.5)


def listed_paths(graph, problem, run):
    """Return the regret of UCB over the 1,000 paths with the fewest hops, told the noise."""
    task, world, *_ = problem.instances(1)(np.random.default_rng(run))
    paths = itertools.islice(
        nx.shortest_simple_paths(graph, task.space.source, task.space.target), 1000
    )
    delays = np.array([task.space.locate(path)[1] @ world.delays for path in paths])
    low, high = -10 * world.sigma, delays.max() + 10 * world.sigma
    policy = rl.UCB(exploration=world.sigma / (high - low))
    listed = rl.problems.Gaussian(delays, world.sigma, losses=True)
    return regret(listed, policy, 10_000, 1, reward_range=(low, high))[0] + 10_000 * (
        delays.min() - world.best
    )


def routing(data):
    file = data / "networks" / "germany50.json"
    problem, graph = (
        rl.problems.Routing(file, length="dist"),
        nx.node_link_graph(json.loads(file.read_text()), edges="edges"),
    )
    baseline = [listed_paths(graph, problem, run) for run in range(20)]
    found = {
        rule.__name__: regret(problem, rule(), 10_000, 20)
        for rule in (rl.Thompson, rl.UCB, rl.SquareCB, rl.E2D)
    }
    rows = [
        [name, with_error(values), values.mean() / np.mean(baseline)]
        for name, values in found.items()
    ]
    show(
        f"Germany50, 20 runs; UCB over listed paths has {with_error(baseline)}",
        ["policy", "regret", "ratio"],
        rows,
    )
    target("routing over listed paths, worst policy", max(row[2] for row in rows), most=0.15)
    space, rng = rl.Paths(nx.grid_2d_graph(30, 30), (0, 0), (29, 29)), np.random.default_rng(0)
    for name in found:
        agent, times = rl.Agent(getattr(rl, name)(), space, losses=True, seed=0), []
        for _ in range(100):
            began = time.perf_counter()
            decision = agent.decide()
            times.append(time.perf_counter() - began)
            agent.learn(decision, len(decision.action) + rng.normal())
        target(f"{name} decides on a 30 x 30 grid, median ms", 1e3 * np.median(times), most=10)


def linear_e2d(data):
    problems = {
        "random, 5 x 50": (rl.problems.RandomLinear(), 200),
        "random, 10 x 200": (rl.problems.RandomLinear(10, 200, 0.1), 40),
        "dosing, 1 drug": (rl.problems.Dosing(), 40),
        "dosing, 3 drugs": (rl.problems.Dosing(3), 16),
        "routing": (rl.problems.Routing(data / "networks" / "germany50.json", length="dist"), 20),
        "informative arm": (rl.problems.InformativeArm(), 400),
    }
    rows = []
    for name, (problem, runs) in problems.items():
        found = [regret(problem, rule(), 10_000, runs) for rule in (rl.E2D, rl.Thompson)]
        rows.append([name, *map(with_error, found), found[0].mean() / found[1].mean()])
    show("Linear E2D", ["problem", "E2D", "Thompson", "ratio"], rows)
    target(
        "E2D over Thompson, geometric mean", geometric_mean([row[3] for row in rows[:-1]]), most=1.1
    )
    target("E2D over Thompson with an informative arm", rows[-1][3], most=0.5)


def live(data):
    features = np.random.default_rng(0).normal(size=(20_000, 20))
    targets, texts = 0.5 + 0.15 * features[:, 0], vw.lines(features)

    def ours():
        agent = rl.Agent(rl.SquareCB(), rl.Interval(0, 1), seed=0)
        for context, wanted in zip(features, targets.tolist(), strict=True):
            decision = agent.decide(context)
            agent.learn(decision, -abs(decision.action - wanted))

    mine, theirs = seconds(ours, lambda: vw.cats(texts, targets, abs, "32 --bandwidth 0.0625"))
    target(
        f"a live step ({mine * 50:.1f} µs) over CATS's ({theirs * 50:.1f} µs)",
        theirs / mine,
        least=2,
    )


PARTS = [regression, curves, routing, linear_e2d, live]
