"""Every policy on each kind of problem, through each interface, at three sizes; and Dask."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import regretless as rl
from benchmarks.common import child, seconds, show, target
from regretless.numerics.state import buffers
from regretless.studies import specs

ROUNDS = (1000, 10_000, 100_000)
RULES = ("epsilon-greedy", "ucb", "thompson", "square-cb", "e2d")


def cases():
    """Yield each policy and problem, as the command line spells them."""
    for name in specs.catalogue(rl.policies):
        if name != "scrible":
            yield name, "sequence(iid)"
    for kind in ("variance", "best-path", "small-loss"):
        yield f"broad-omd({kind})", "sequence(iid)"
    for kind in ("none", "gradient", "projection", "chasing"):
        yield f"scrible({kind})", "linear-sequence(rotate)"
    for body in (
        "box([0,0,0],[1,1,1])",
        "simplex(3)",
        "polytope([[-1,0,0],[0,-1,0],[0,0,-1],[1,1,1]],[0,0,0,1])",
    ):
        yield "scrible", f"linear-losses([[.3,-.2,.1]], {body}, 100000)"
    for rule in RULES:
        yield f"{rule}(problem)", "cheating-code(64)"
        for models in ("linear", "glm", "kernel") if rule != "e2d" else ():
            yield f"{rule}({models})", "contextual(20, 10, click_rate=0.3)"
        for problem in ("random-linear", "dosing", "dosing(3)", "dosing(patients=true)", "routing"):
            if (rule, problem) != ("epsilon-greedy", "routing"):
                yield rule, problem
    yield "ucb(lipschitz(3))", "dosing"
    yield "e2d(tuning=theory, gamma=50)", "random-linear"


def live_seconds(policy, problem, rounds):
    """Time an agent's steps, leaving out the problem's own work, which here runs in Python."""
    task, world, *_ = problem.instances(rounds)(np.random.default_rng(0))
    agent, spent = rl.Agent(policy, task.space, seed=0, losses=task.losses), 0.0
    for t in range(rounds):
        context = world.begin(t, 977 * t + 1)
        began = time.perf_counter()
        decision = agent.decide(context if task.features else None)
        spent += time.perf_counter() - began
        reward = task.sign * float(
            world.pull(*task.space.locate(decision.action), hash(str(t)) % 2**64)[0]
        )
        began = time.perf_counter()
        agent.learn(decision, reward)
        spent += time.perf_counter() - began
    return spent


def measure(policy_text, problem_text):
    """Run in a new process with an empty cache, and print one case's figures."""
    problem = specs.build_problem(specs.parse(problem_text))
    policy = specs.build_policy(specs.parse(policy_text), problem)
    first = seconds(lambda: rl.simulate(problem, [policy], 100, 1), repeats=1)[0]
    first_live = seconds(lambda: live_seconds(policy, problem, 100), repeats=1)[0]
    simulated = [
        seconds(lambda n=n: rl.simulate(problem, [policy], n, 1), repeats=1 + (n < 10**5))[0]
        for n in ROUNDS
    ]
    live = [live_seconds(policy, problem, n // 10) for n in ROUNDS]
    state = policy.start(problem.instances(10)(np.random.default_rng(0)).task)
    touched = sum(array.nbytes for array in buffers(state) if len(array) < 2048)
    print(json.dumps([first, first_live, simulated, live, touched]))


def everything(data):
    rows, again = [], 0
    for policy, problem in cases():
        print(policy, "on", problem, file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | {"NUMBA_CACHE_DIR": folder}
            code = f"from benchmarks.scale import measure; measure({policy!r}, {problem!r})"
            first, first_live, simulated, live, touched = json.loads(child("-c", code, env=env)[2])
            compiled = len(list(Path(folder).rglob("*")))
            arguments = (
                "-m",
                "regretless",
                "compare",
                "--problem",
                problem,
                "--policy",
                policy,
                "--runs",
                1,
                "--horizon",
            )
            commands = [child(*arguments, n, env=env) for n in ROUNDS]
            again += len(list(Path(folder).rglob("*"))) > compiled
        # One pass over the learnt state, at 20 GB/s, stands in for a round's arithmetic.
        needed = 30e-9 + touched / 20e9
        growth = max(times[i + 1] / times[i] for times in (simulated, live) for i in (0, 1))
        rows.append(
            [
                f"{policy} on {problem[:34]}",
                first,
                first_live,
                simulated[2] * 10,
                live[2] * 100,
                commands[0][0],
                commands[2][0],
                commands[2][1],
                growth,
                simulated[2] / ROUNDS[2] / needed,
            ]
        )
    header = [
        "case",
        "compile s",
        "live",
        "simulate µs",
        "Agent µs",
        "command s, 1e3",
        "1e5",
        "MB",
        "10x costs",
        "over one pass",
    ]
    show(
        "Every case, furthest from one pass over its state first",
        header,
        sorted(rows, key=lambda row: -row[-1]),
    )
    target("slowest compilation, s", max(max(row[1:3]) for row in rows), most=10)
    target("cases that compile again in a second process", again, most=0)
    target("ten times the rounds costs, worst case", max(row[8] for row in rows), most=12)


def growth(data):
    def table(rows):
        return f"problems.Table(np.random.rand({rows}, 10))"

    rows = []
    for name, calls in {
        "horizon": [f"problems.Sequence('iid'), Adaptive(), {n}, 10" for n in (10**5, 10**6)],
        "runs": [f"problems.Sequence('iid'), Adaptive(), 1000, {n}" for n in (1000, 10_000)],
        "rows": [f"{table(n)}, Tracking(), runs=5" for n in (10**5, 10**6)],
    }.items():
        code = (
            "from regretless import *; import numpy as np, time\n"
            "for _ in 'ab': t = time.process_time(); simulate({}, workers=1)\n"
            "print(time.process_time() - t)"
        )
        small, large = (child("-c", code.format(call)) for call in calls)
        rows.append([name, float(large[2]) / float(small[2]), small[1], large[1]])
    show("Ten times as much", ["of", "time, ratio", "MB before", "MB after"], rows)
    target("ten times the horizon, runs or rows, worst ratio", max(row[1] for row in rows), most=12)


def dask(data):
    from distributed import LocalCluster

    study = "horizon = 1000000\nruns = 384\n"
    study += 'problems = ["sequence(iid)", "sequence(switch)"]\npolicies = ["adaptive", "exp3"]'
    times = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text(study)
        rl.simulate(rl.problems.Sequence("iid"), [rl.Adaptive(), rl.Exp3()], 10, 1)
        for workers in (1, 2):
            with LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            ) as cluster:
                command = [
                    "-m",
                    "regretless",
                    "run",
                    "study.toml",
                    "--output",
                    f"{workers}.parquet",
                    "--dask",
                    cluster.scheduler_address,
                ]
                began = time.perf_counter()
                subprocess.run(
                    [sys.executable, *command], cwd=folder, check=True, capture_output=True
                )
                times.append(time.perf_counter() - began)
    target(
        f"two Dask workers ({times[1]:.0f} s) over one ({times[0]:.0f} s)",
        times[0] / times[1],
        least=1.7,
    )


PARTS = [everything, growth, dask]
