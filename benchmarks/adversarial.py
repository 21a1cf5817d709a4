"""Regret on the standard sequences and on real drift, and the cost of a round."""

import functools
import itertools
import os
import subprocess
import typing

import numpy as np

import regretless as rl
from benchmarks.common import geometric_mean, regret, seconds, show, target, with_error

NAMES = typing.get_args(typing.get_type_hints(rl.problems.Sequence)["name"])
PAPERS = {
    "BroadOMD(variance)": (rl.BroadOMD("variance"), "lowvar"),
    "BroadOMD(best-path)": (rl.BroadOMD("best-path"), "const"),
    "BroadOMD(total-path)": (rl.BroadOMD(), "const"),
    "BroadOMD(small-loss)": (rl.BroadOMD("small-loss"), "small"),
    "RecencyOMD": (rl.RecencyOMD(), "const"),
    "MinorityOMD": (rl.MinorityOMD(), "const"),
}


def sequences(data):
    policies = {"Adaptive": rl.Adaptive(), "TsallisINF": rl.TsallisINF(), "Exp3": rl.Exp3()}
    policies |= {name: policy for name, (policy, _) in PAPERS.items()}
    policies |= {"Tracking": rl.Tracking(), "UCB": rl.UCB(), "Thompson": rl.Thompson()}
    policies |= {
        "Thompson(theory)": rl.Thompson(tuning="theory"),
        "Exp3(theory)": rl.Exp3(tuning="theory", horizon=100_000),
        "BroadOMD(theory)": rl.BroadOMD(tuning="theory", horizon=100_000),
    }
    found = {
        name: {
            s: regret(rl.problems.Sequence(s), policy, runs=300 if place < 2 else 40).mean()
            for s in NAMES
        }
        for place, (name, policy) in enumerate(policies.items())
    }
    rows = [[name, *(f"{value:,.0f}" for value in row.values())] for name, row in found.items()]
    show(
        "Regret, 10 arms, 100,000 rounds; 300 runs for the first two, else 40",
        ["policy", *NAMES],
        rows,
    )
    ratios = [found["Adaptive"][s] / found["TsallisINF"][s] for s in NAMES[:8]]
    target("Adaptive over Tsallis-INF, geometric mean", geometric_mean(ratios), most=0.5)
    target("Adaptive over Tsallis-INF, worst case", max(ratios), most=1.1)
    tails = [
        (regret(rl.problems.Sequence("late"), p, runs=1500) > 5000).mean()
        for p in (rl.Adaptive(), rl.TsallisINF())
    ]
    target("share of Adaptive's 1,500 runs on late above 5,000", tails[0], most=round(tails[1], 3))
    for name, (_, home) in PAPERS.items():
        target(f"{name} over Exp3 on {home}", found[name][home] / found["Exp3"][home], most=0.5)
        target(f"{name} over Exp3 on hard", found[name]["hard"] / found["Exp3"]["hard"], most=1.5)


def other_sizes(data):
    rows = []
    for arms, horizon, vary in (
        (3, 100_000, False),
        (50, 100_000, False),
        (10, 10_000, False),
        (10, 100_000, True),
    ):

        def mean(policy, name, runs=60):
            return regret(rl.problems.Sequence(name, arms, vary=vary), policy, horizon, runs).mean()  # noqa: B023

        ratios = [mean(rl.Adaptive(), s) / mean(rl.TsallisINF(), s) for s in NAMES[:8]]
        exp3 = {s: mean(rl.Exp3(), s) for s in ("lowvar", "const", "small", "hard")}
        homes = [mean(policy, home, 20) / exp3[home] for policy, home in PAPERS.values()]
        hard = [mean(policy, "hard", 20) / exp3["hard"] for policy, _ in PAPERS.values()]
        rows.append(
            [
                f"{arms} arms, {horizon:,} rounds" + ", random gaps" * vary,
                geometric_mean(ratios),
                max(ratios),
                max(homes),
                max(hard),
            ]
        )
    header = [
        "setting",
        "Adaptive/Tsallis",
        "worst",
        "papers/Exp3 at home, worst",
        "on hard, worst",
    ]
    show("The same ratios elsewhere", header, rows)


def tracking(data):
    def mean(problem, policy, runs, **options):
        return regret(problem, policy, runs=runs, measure="tracking_regret", **options).mean()

    def tuned(problem, runs, **options):
        grid = itertools.product(
            (0.9, 0.97, 0.99, 0.999), (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3)
        )
        return min(mean(problem, rl.DiscountedUCB(*setting), runs, **options) for setting in grid)

    rows = []
    for file in sorted(data.glob("latency/*.csv")):
        values = np.loadtxt(file, delimiter=",", skiprows=1)
        values = (values - values.min()) / np.ptp(values)
        held, noisy = (
            rl.problems.Table(values, True, 100),
            rl.problems.Table(values, True, 37, noise=0.1),
        )
        ours, given = mean(held, rl.Tracking(), 20), {"reward_range": (0, 1)}
        baselines = [
            mean(held, policy, 5, **given) for policy in (rl.UCB(), rl.Thompson(tuning="theory"))
        ]
        ratios = (
            ours / min(baselines),
            ours / tuned(held, 4, **given),
            mean(noisy, rl.Tracking(), 20) / tuned(noisy, 10),
        )
        rows.append([file.stem, ours, *ratios])
    header = [
        "table",
        "Tracking",
        "over UCB1 or Thompson",
        "over tuned discounted UCB",
        "the same, noisy",
    ]
    show("Tracking regret on latencies scaled to [0, 1]", header, rows)
    for column, most in ((2, 0.25), (3, 1.1), (4, 1.25)):
        target(
            f"Tracking, {header[column]}, worst table", max(row[column] for row in rows), most=most
        )
    for name, most in (("switch", 0.8), ("sine", 1.25)):
        problem = rl.problems.Sequence(name, noisy=True)
        target(
            f"Tracking over tuned discounted UCB on noisy {name}",
            mean(problem, rl.Tracking(), 100) / tuned(problem, 20),
            most=most,
        )
    iid = rl.problems.Sequence("iid")
    target(
        "Tracking over UCB1 on iid", mean(iid, rl.Tracking(), 200) / mean(iid, rl.UCB(), 50), most=1
    )


def linear(data):
    names, found = ("const", "rotate", "switch", "noisy", "flip"), {}
    plain = {
        "none, the paper's rate": rl.Scrible(None, tuning="theory", horizon=100_000),
        "none, self-tuned": rl.Scrible(None),
    }
    predicting = {name: rl.Scrible(name) for name in ("gradient", "projection", "chasing")}
    for label, policy in (plain | predicting).items():
        usual, noisiest = (6, 100) if label == "chasing" else (100, 600)
        found[label] = [
            regret(rl.problems.LinearSequence(n), policy, runs=noisiest if n == "switch" else usual)
            for n in names
        ]
    show(
        "Scrible on the ball, 5 dimensions",
        ["prediction", *names],
        [[label, *map(with_error, row)] for label, row in found.items()],
    )
    for baseline in plain:
        for index, name in enumerate(names[:3]):
            worst = max(found[label][index].mean() for label in predicting)
            ratio = worst / found[baseline][index].mean()
            target(f"the worst prediction over {baseline}, on {name}", ratio, most=0.15)


def smpybandits_seconds(arms, rounds=2000):
    """Time SMPyBandits' Tsallis-INF, or return None where it is not installed."""

    python = os.environ.get("SMPYBANDITS_PYTHON")
    code = f"""
import time, numpy as np
from SMPyBandits.Policies import TsallisInf
policy, means = TsallisInf({arms}), np.linspace(.1, .9, {arms})
policy.startGame()
began = time.process_time()
for u in np.random.rand({rounds}):
    arm = policy.choice()
    policy.getReward(arm, float(u < means[arm]))
print((time.process_time() - began) / {rounds})"""
    done = python and subprocess.run(
        [python, "-c", code], capture_output=True, text=True, check=True
    )
    return float(done.stdout.split()[-1]) if done else None


def cost(data):
    policies = {
        "Adaptive": rl.Adaptive(),
        "TsallisINF": rl.TsallisINF(),
        "Exp3": rl.Exp3(),
        "Tracking": rl.Tracking(),
        "DiscountedUCB": rl.DiscountedUCB(),
    }
    policies |= {name: policy for name, (policy, _) in PAPERS.items()}
    sizes, found = (10, 100, 1000, 10_000), {}
    for name, policy in policies.items():
        found[name] = []
        for arms in sizes:
            problem, horizon = (
                rl.problems.Bernoulli(np.linspace(0.1, 0.9, arms)),
                400_000 if arms <= 100 else 40_000,
            )
            run = functools.partial(regret, problem, policy, horizon, 1)
            found[name].append(seconds(run, repeats=2)[0] / horizon * 1e9)
    show(
        "ns a round",
        ["policy", *(f"{arms:,} arms" for arms in sizes)],
        [[name, *row] for name, row in found.items()],
    )
    target(
        "dearest policy over Adaptive",
        (np.array(list(found.values())) / found["Adaptive"]).max(),
        most=5,
    )
    target(
        "cost at 10,000 arms over 1,000, worst",
        max(row[3] / row[2] for row in found.values()),
        most=12,
    )
    for column, arms in enumerate(sizes[:2]):
        if (theirs := smpybandits_seconds(arms)) is None:
            print("SMPyBandits was not measured; set SMPYBANDITS_PYTHON to a Python that has it.")
            return
        slower = max(found["Adaptive"][column], found["TsallisINF"][column])
        target(
            f"times SMPyBandits' Tsallis-INF ({theirs * 1e6:.0f} µs), {arms} arms",
            theirs * 1e9 / slower,
            least=500,
        )


PARTS = [sequences, other_sizes, tracking, linear, cost]
