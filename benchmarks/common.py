"""Timing and reporting that all benchmarks share."""

import math
import subprocess
import sys
import time

import numpy as np

import regretless as rl
from regretless.report import text
from regretless.report.text import Text, number


def seconds(*functions, repeats=3, clock=time.process_time):
    """Return each function's best time. They take turns, so that drift hits all alike."""
    best = [math.inf] * len(functions)
    for _ in range(repeats):
        for index, function in enumerate(functions):
            began = clock()
            function()
            best[index] = min(best[index], clock() - began)
    return best


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def show(title, header, rows):
    cells = [[c if isinstance(c, str) else number(c, 3) for c in row] for row in rows]
    print(f"\n{Text(title, header, cells)}", flush=True)


def target(name, value, *, least=None, most=None):
    """Print a measured figure beside its target."""
    met = (least is None or value >= least) and (most is None or value <= most)
    goal = f"at least {least:g}" if most is None else f"at most {most:g}"
    print(f"[{'met' if met else 'MISSED'}] {name}: {number(value, 3)} ({goal})", flush=True)


def child(*arguments, env=None, cwd=None):
    """Run Python in a new process; return wall seconds, peak megabytes and its output."""
    # Measured by a fresh parent, since a child inherits the high-water mark of its parent.
    launcher = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run([sys.executable, *sys.argv[1:]], check=True);"
        "print(time.perf_counter() - began,"
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", launcher, *map(str, arguments)]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    output, _, last = done.stdout.rstrip().rpartition("\n")
    wall, megabytes = map(float, last.split())
    return wall, megabytes, output


def regret(problem, policy, horizon=None, runs=20, measure="regret", **options):
    """Return each run's regret, on a seed that no default was chosen on."""
    result = rl.simulate(problem, {"p": policy}, horizon, runs, seed=2027, **options)
    return getattr(result, measure)["p"]


def with_error(values):
    return text.with_error(np.mean(values), np.std(values, ddof=1) / math.sqrt(len(values)))
