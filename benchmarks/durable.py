"""The store, and offline intervals."""

import math
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import regretless as rl
from benchmarks.common import child, seconds, show, target
from regretless.spaces.arms import Arms

TESTS = Path(__file__).parent.parent / "tests"
sys.path.append(str(TESTS))


def kills(data):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        print(child(TESTS / "kill_run.py", folder, 500)[2])


def steps(store, count, durable):
    """Return the time of each of so many decide-and-learn steps."""
    agent, times = rl.Agent(rl.Adaptive(), 10, store=store, durable=durable), []
    agent.learn(agent.decide(), 0.0)
    for step in range(count):
        began = time.perf_counter()
        agent.learn(agent.decide(), step % 3)
        times.append(time.perf_counter() - began)
    return times


def store(data):
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        bare = sqlite3.connect(folder / "bare.db", isolation_level=None)
        bare.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
            CREATE TABLE decisions (id INTEGER PRIMARY KEY, time, action, probability);
            CREATE TABLE rewards (decision INTEGER PRIMARY KEY, reward);"""
        )

        def two_commits():
            for _ in range(2000):
                id = bare.execute(
                    "INSERT INTO decisions VALUES (NULL, ?, 3, 0.1)", (time.time(),)
                ).lastrowid
                bare.execute("INSERT INTO rewards VALUES (?, 1.0)", (id,))

        mine, theirs = seconds(
            lambda: steps(folder / "a.db", 2000, True),
            two_commits,
            repeats=5,
            clock=time.perf_counter,
        )
        target(
            f"a durable step ({mine * 500:.0f} µs) over bare sqlite3's ({theirs * 500:.0f} µs)",
            mine / theirs,
            most=1.5,
        )
        target(
            "steps a second with durable=False",
            1 / np.mean(steps(folder / "b.db", 30_000, False)),
            least=10_000,
        )
        with ProcessPoolExecutor(4, get_context("spawn")) as pool:
            for durable in (True, False):
                times = list(
                    pool.map(steps, [folder / f"{durable}.db"] * 4, [8000] * 4, [durable] * 4)
                )
                slowest = max(np.quantile(own, 0.999) for own in times)
                target(
                    f"4 busy processes, durable={durable}, worst 99.9th percentile, ms",
                    1e3 * slowest,
                    most=50,
                )
        agent = rl.Agent(rl.Adaptive(), 10, store=folder / "big.db", durable=False)
        for _ in range(1000):
            agent.learn_many(agent.decide_many(1000), [0, 1] * 500)
        agent.close()
        code = (
            "import regretless as rl, sys, time; rl.Agent; t = time.time(); "
            "rl.Agent.open(sys.argv[1]).decide(); print(time.time() - t)"
        )
        target(
            "reopening a million decisions in a new process, s",
            float(child("-c", code, folder / "big.db")[2]),
            most=1,
        )


def _paced(features, rounds, pace, store):
    """Return the times of the first step's two calls, which build the model, and of the rest."""
    rng, times = np.random.default_rng(features), []
    agent = rl.Agent(rl.SquareCB(), 10, seed=0, store=store, durable=False)
    tastes = rng.normal(size=(10, features)) / math.sqrt(features)
    for _ in range(rounds):
        context, began = rng.normal(size=features), time.perf_counter()
        decision = agent.decide(context)
        times.append(time.perf_counter() - began)
        reward, middle = tastes[decision.action] @ context + rng.normal(), time.perf_counter()
        agent.learn(decision, float(reward))
        times.append(time.perf_counter() - middle)
        time.sleep(max(began + 1 / pace - time.perf_counter(), 0))
    agent.close()
    return 1e3 * np.array(times[:2]), 1e3 * np.array(times[2:])


def stalls(data):
    """Each case runs long enough for its largest refits."""
    _paced(300, 80, 1000, None)  # Loads the compiled code.
    rows = []
    for features, rounds, pace in ((35, 35_000, 1000), (384, 35_000, 200), (1536, 5000, 100)):
        for where in ("memory", "store"):
            with tempfile.TemporaryDirectory(dir=".") as folder:
                store = Path(folder, "a.db") if where == "store" else None
                first, rest = _paced(features, rounds, pace, store)
            name = f"{features:,} features, {where}"
            rows.append([name, pace, first.max(), np.median(rest), rest.max()])
            target(f"slowest call, {name}, ms", rest.max(), most=20)
    show("Live calls, ms", ["case", "steps a second", "first step", "median", "slowest"], rows)


def _coverage(logger, kind, rows):
    import logs

    return logs.coverage(logs.LOGGERS[logger], logs.MEANS[kind], rows, 1000)


def intervals(data):
    import logs

    cases = [
        (logger, kind, rows)
        for logger in logs.LOGGERS
        for kind in logs.MEANS
        for rows in (300, 3000)
    ]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        found = list(pool.map(_coverage, *zip(*cases, strict=True)))
    rows = [
        [
            f"{logger}, {kind}, {size:,} rows",
            *(min(v for (_, n), v in hits.items() if n == name) for name in ("ips", "snips", "dr")),
        ]
        for (logger, kind, size), hits in zip(cases, found, strict=True)
    ]
    show("Coverage over 1,000 logs, worst of three targets", ["logs", "IPS", "SNIPS", "DR"], rows)
    target("worst coverage", min(min(row[1:]) for row in rows), least=0.93)
    widest = np.zeros(3)
    for seed in range(600):
        log = logs.collect(
            rl.Uniform(),
            logs.MEANS["rare" if seed % 2 else "dense"],
            (100, 300, 3000)[seed % 3],
            seed,
        )
        weights, found = 3.0 * (log.taken == 2), rl.evaluate(log, 2)
        if (weights * log.rewards > 0).sum() >= 5:
            centred = weights * (log.rewards - found.snips.value) / weights.mean()
            normal = [
                3.92 * terms.std() / math.sqrt(len(log))
                for terms in (weights * log.rewards, centred, centred)
            ]
            widest = np.maximum(
                widest,
                [
                    (e.high - e.low) / n
                    for e, n in zip((found.ips, found.snips, found.dr), normal, strict=True)
                ],
            )
    for name, ratio in zip(("IPS", "SNIPS", "DR"), widest, strict=True):
        target(f"widest {name} interval over the normal one, on uniform logs", ratio, most=1.5)


def speed(data):
    import pymab

    rng, rows = np.random.default_rng(0), 10**6
    arms, rewards, chances = (
        rng.integers(10, size=rows),
        1.0 * (rng.random(rows) < 0.1),
        rng.uniform(0.05, 0.2, rows),
    )
    log = rl.Log(Arms(10), arms, rewards, chances)
    dataset = pymab.LoggedBanditDataset(
        actions=arms, rewards=rewards, propensities=chances, n_arms=10
    )

    class Even:
        def probabilities(self, context=None):
            return np.full(10, 0.1)

        def probabilities_batch(self, contexts, *, n_events):
            return np.full((n_events, 10), 0.1)

    def theirs():
        config = pymab.statistics.BootstrapConfig(n_resamples=100)
        for method in ("ips", "snips"):
            pymab.estimate_policy_value(
                dataset,
                Even(),
                config=pymab.offline.EstimatorConfig(method=method, bootstrap=config),
            )

    mine, peer = seconds(lambda: rl.evaluate(log, rl.Uniform()))[0], seconds(theirs, repeats=1)[0]
    target(
        f"IPS and SNIPS on a million rows ({mine * 1e3:.1f} ms) over pymab ({peer:.1f} s)",
        peer / mine,
        least=100,
    )
    print(
        f"The doubly robust estimate takes "
        f"{seconds(lambda: rl.evaluate(log, rl.Uniform()).dr)[0] * 1e3:.0f} ms."
    )


def check_values(data):
    names = {"action": "item_id", "reward": "click", "probability": "propensity_score"}
    found = rl.evaluate(
        rl.read_log(data / "logs/open-bandit/thompson_men.csv.gz", **names), rl.Uniform()
    )
    print(
        f"Open Bandit: IPS {found.ips.value:.7f}, SNIPS {found.snips.value:.7f}, "
        f"ESS {found.effective_sample_size:.1f}"
    )
    print(
        "DSJSON: IPS",
        rl.evaluate(rl.read_log(data / "logs/vw/dsjson_cb.json"), rl.Uniform()).ips.value,
    )
    print(
        f"RCV1: IPS cost {-rl.evaluate(rl.read_log(data / 'logs/vw/rcv1_cb_eval')).ips.value:.3f}"
    )


PARTS = [kills, store, stalls, intervals, speed, check_values]
