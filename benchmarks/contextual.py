"""Contextual loss and speed, beside Vowpal Wabbit and the fastest linear bandits."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import regretless as rl
from benchmarks import vw
from benchmarks.common import child, geometric_mean, regret, seconds, show, target
from regretless.formats.tables import read_table
from regretless.studies import sources

SHUFFLES = 5


def load(file):
    sheet = read_table(file)
    names = [name for name in sheet.frame.columns if name != "target"]
    return sheet.numbers(names), sheet.numbers(["target"])[:, 0]


def unseen_tables():
    """Tables that played no part in choosing the defaults. They ship with these libraries."""
    from river import datasets
    from sklearn.datasets import load_breast_cancer, load_digits

    tables = {
        "digits": load_digits(return_X_y=True),
        "breast cancer": load_breast_cancer(return_X_y=True),
    }
    for name in ("ImageSegments", "Phishing", "Bananas"):
        rows, labels = zip(*getattr(datasets, name)(), strict=True)
        tables[name.lower()] = (
            np.array([list(row.values()) for row in rows], float),
            np.array(labels),
        )
    return tables


def one_table(features, labels):
    """Return the losses of `Auto`, of VW's default, of its best setting, and of `SquareCB`."""
    labels, losses, best = np.unique(labels, return_inverse=True)[1], [], None
    for seed in range(SHUFFLES):
        order = np.random.default_rng(seed).permutation(len(labels))[:20_000]
        with tempfile.TemporaryDirectory() as folder:
            file, arms = Path(folder, "table.vw"), labels.max() + 1
            texts = vw.lines(vw.standardised(features[order]))
            file.write_text(
                "".join(f"{y + 1} {text}\n" for y, text in zip(labels[order], texts, strict=True))
            )
            best = best or sorted(vw.GRID, key=lambda setting: vw.cbify(file, arms, setting))[:3]
            theirs = [vw.cbify(file, arms, setting) for setting in (vw.DEFAULT, *best)]
        problem = rl.problems.Classification(features[order], labels[order], shuffle=False)
        policies = {"auto": rl.Auto(), "square-cb": rl.SquareCB()}
        earned = rl.simulate(problem, policies, runs=1, seed=seed).mean_reward
        losses.append([*(1 - earned[name][0] for name in policies), *theirs])
    ours, greedier, default, *tuned = np.mean(losses, axis=0)
    return ours, default, min(tuned), greedier


def losses(data):
    given = {
        file.name.partition(".")[0]: load(file) for file in sorted(data.glob("classification/*"))
    }
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for title, tables in (("the given tables", given), ("unseen tables", unseen_tables())):
            found = pool.map(one_table, *zip(*tables.values(), strict=True))
            rows = [
                [name, *row[:3], row[0] / row[1], row[0] / row[2], row[3]]
                for name, row in zip(tables, found, strict=True)
            ]
            show(
                f"Progressive 0/1 loss on {title}",
                ["table", "Auto", "VW", "VW tuned", "over VW", "over tuned", "SquareCB"],
                rows,
            )
            target(
                f"{title}, over VW's default, geometric mean",
                geometric_mean([row[4] for row in rows]),
                most=0.3,
            )
            target(
                f"{title}, over VW tuned, geometric mean",
                geometric_mean([row[5] for row in rows]),
                most=0.55,
            )
            target(f"{title}, over VW tuned, worst", max(row[5] for row in rows), most=1.05)


def shortfalls(features, means, seed):
    """Return the regret a round of ours, of VW's default and of VW tuned, on coin-flip rewards."""
    rewards = 1.0 * (np.random.default_rng(seed).random(means.shape) < means)
    agent, chosen = rl.Agent(rl.Auto(), means.shape[1], seed=seed), []
    for context, row in zip(features, rewards, strict=True):
        decision = agent.decide(context)
        agent.learn(decision, row[decision.action])
        chosen.append(decision.action)
    texts = vw.lines(vw.standardised(features))
    grid = [
        f"--squarecb --gamma_scale {g} -l {rate} {q}"
        for g in (10, 1000)
        for rate in (0.03, 0.5)
        for q in ("", "-q ::")
    ]
    plays = [chosen, *(vw.play(texts, rewards, setting) for setting in (vw.DEFAULT, *grid))]
    ours, default, *tuned = [
        (means.max(axis=1) - means[np.arange(len(means)), arms]).mean() for arms in plays
    ]
    return ours, default, min(tuned)


def noisy_rewards(data):
    cases, rng = {}, np.random.default_rng(0)
    for file in sorted(data.glob("classification/*")):
        features, labels = load(file)
        order = rng.permutation(len(labels))[:20_000]
        right = labels[order, None] == np.unique(labels)
        name = file.name.partition(".")[0]
        cases[f"{name}, 10% flipped"] = features[order], 0.1 + 0.8 * right
        if name in ("pendigits", "adult", "shuttle"):
            cases[f"{name}, clicks at 4% or 1%"] = features[order], 0.01 + 0.03 * right
    features = rng.normal(size=(20_000, 10))
    cases["logistic clicks near 3%"] = (
        features,
        1 / (1 + np.exp(4 - features @ rng.normal(size=(10, 5)) / 10**0.5)),
    )
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        found = list(pool.map(shortfalls, *zip(*cases.values(), strict=True), range(len(cases))))
    rows = [[name, *row, row[0] / row[2]] for name, row in zip(cases, found, strict=True)]
    show(
        "Regret a round, one shuffle",
        ["case", "ours", "VW default", "VW tuned", "over tuned"],
        rows,
    )


def live(data):
    from contextualbandits.online import LinTS
    from mab_framework import LinUCBAlgorithm, OnlineRidgeRegression
    from pymab import policies

    rows = []
    for size, arms, steps in ((20, 10, 20_000), (100, 50, 3000)):
        rng = np.random.default_rng(0)
        features = rng.normal(size=(steps, size))
        rewards = features @ rng.normal(size=(size, arms)) / size**0.5 + rng.normal(
            0, 0.5, (steps, arms)
        )
        texts, table = vw.lines(features), rewards.tolist()
        dicts = [{f"f{j}": value for j, value in enumerate(row)} for row in features.tolist()]

        def ours(policy, contexts, arms=arms, table=table):
            agent = rl.Agent(policy, arms, seed=0)
            for context, row in zip(contexts, table, strict=True):
                decision = agent.decide(context)
                agent.learn(decision, row[decision.action])

        def pymab(cls, features=features, arms=arms, table=table, rng=rng):
            policy = cls(n_arms=arms, n_features=features.shape[1])
            for x, row in zip(features[:300], table, strict=False):
                context = np.tile(x, (arms, 1))
                arm = policy.select_action(rng=rng, context=context)
                policy.update(action=arm, reward=row[arm], context=context)

        def banditlab(features=features, arms=arms, table=table):
            policy = LinUCBAlgorithm(
                arms, [OnlineRidgeRegression(features.shape[1]) for _ in range(arms)]
            )
            for x, row in zip(features[:300], table, strict=False):
                arm = policy.select_arm(x)
                policy.update([{"action": arm, "reward": row[arm], "context": x}])

        def contextualbandits(features=features, arms=arms, table=table):
            policy = LinTS(arms, njobs=1, random_state=1)
            for x, row in zip(features[:300, None], table, strict=False):
                arm = policy.predict(x)
                policy.partial_fit(x, arm, np.array([row[arm[0]]]))

        def theirs(setting, texts=texts, rewards=rewards, count=steps):
            return (
                seconds(lambda: vw.play(texts[:count], rewards[:count], setting), repeats=2)[0]
                / count
            )

        ucb = min(seconds(lambda: pymab(policies.LinUCBPolicy), banditlab, repeats=2)) / 300
        thompson = (
            min(
                seconds(
                    lambda: pymab(policies.LinearThompsonSamplingPolicy),
                    contextualbandits,
                    repeats=2,
                )
            )
            / 300
        )
        plain = theirs(vw.DEFAULT)
        for name, policy, contexts, peer, least in (
            ("LinUCB", rl.UCB(rl.Linear()), features, ucb, 3),
            ("linear Thompson", rl.Thompson(rl.Linear()), features, thompson, 3),
            ("SquareCB(Linear())", rl.SquareCB(rl.Linear()), features, plain, 2),
            ("the same, dicts", rl.SquareCB(rl.Linear()), dicts, plain, 2),
        ):
            mine = seconds(lambda: ours(policy, contexts))[0] / steps  # noqa: B023
            rows.append([f"{name}, ({size}, {arms})", mine * 1e6, peer * 1e6, peer / mine, least])
    show(
        "One live step, µs, refits included",
        ["case", "ours", "fastest peer", "ratio"],
        [row[:4] for row in rows],
    )
    for row in rows:
        target(row[0], row[3], least=row[4])


def table_speed(data):
    for size, arms, rows in ((20, 10, 100_000), (100, 50, 50_000)):
        rng = np.random.default_rng(0)
        features = rng.normal(size=(rows, size))
        labels = (features @ rng.normal(size=(size, arms))).argmax(axis=1) + 1
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder, "table.csv"), Path(folder, "table.vw")
            header = ",".join(["target", *(f"f{j}" for j in range(size))])
            np.savetxt(
                ours, np.column_stack([labels, features]), "%.5g", ",", header=header, comments=""
            )
            theirs.write_text(
                "".join(f"{y} {text}\n" for y, text in zip(labels, vw.lines(features), strict=True))
            )

            def read(ours=ours):
                return sources.problem(rl.problems.Classification, ours, {"labels": "target"})[0]

            problem = read()
            times = seconds(
                lambda problem=problem: regret(problem, rl.SquareCB(rl.Linear()), runs=1),
                lambda: regret(read(), rl.SquareCB(rl.Linear()), runs=1),
                lambda theirs=theirs, arms=arms: vw.cbify(theirs, arms, vw.DEFAULT),
            )
        rates = [f"{rows / time:,.0f}" for time in times]
        show(
            f"Rows a second at ({size}, {arms})",
            ["ours", "with reading the CSV", "VW --cbify"],
            [rates],
        )
        target("times --cbify, from memory", times[2] / times[0], least=2)
        target("times --cbify, reading the file", times[2] / times[1], least=2)


def memory(data):
    for size, arms in ((1000, 100), (20, 10_000)):
        for policy in ("rl.SquareCB(rl.Kernel())", "rl.UCB(rl.Linear())"):
            code = f"rl.simulate(rl.problems.Contextual({size}, {arms}), {policy}, 1500, 1)"
            code = "import regretless as rl; " + code
            wall, megabytes, _ = child("-c", code)
            target(
                f"{policy} at ({size}, {arms}), 1,500 rounds in {wall:.0f} s, MB",
                megabytes,
                most=2000,
            )


PARTS = [losses, noisy_rewards, live, table_speed, memory]
