"""`simulate`: several policies, many runs, the same luck."""

import contextlib
import dataclasses
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import (
    FIRST_EXCEPTION,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from regretless.base import limits
from regretless.base.arrays import Floats, Ints, as_count, as_floats, as_range
from regretless.base.settings import describe
from regretless.numerics import random
from regretless.policies.own import as_policy
from regretless.policies.policy import Policy
from regretless.problems.own import as_problem
from regretless.problems.problem import Draw, Instance
from regretless.simulation import cluster
from regretless.simulation.block import Block, Plan, compile_for, play_block
from regretless.simulation.result import Result
from regretless.spaces.space import Task

if TYPE_CHECKING:
    from distributed import Client


def simulate(
    problem: object,
    policies: object,
    horizon: int | None = None,
    runs: int = 20,
    seed: int | None = 0,
    *,
    workers: int | None = None,
    reward_range: tuple[float, float] | None = None,
    delay: int | Mapping[float, int] = 0,
    batch: int = 1,
    default_reward: float | None = None,
    floor: float = 0.0,
    allowed: ArrayLike | None = None,
    executor: "Executor | Client | None" = None,
    progress: bool | None = None,
) -> Result:
    """Play each policy on a problem `runs` times, and return their regrets.

    `policies` is a dict from names to policies, a list of policies, or one. `horizon` defaults to
    the length of the problem's data. A reward arrives `delay` rounds late, and rewards are handed
    over only every `batch` rounds. `reward_range` overrides the problem's own.

    `delay` may be a dict from rewards to rounds, between which it is interpolated: with
    `{0: 5000, 1: 0}`, clicks come at once and their absence late. `default_reward` and `floor` then
    act as an `Agent`'s do. `allowed` gives each arm's chance of being allowed in a round, or rows
    of chances or booleans that repeat. Regret is then against the best allowed arm.

    Runs are spread over `workers` threads (default: every core), or over an `executor`: one from
    `concurrent.futures`, or a Dask client. Neither changes the numbers, and a worker that runs
    other code is an error. `progress` shows a bar; by default only in a terminal.
    """
    options = reward_range, delay, batch, default_reward, floor, allowed
    job = prepare(problem, policies, horizon, runs, seed, *options)
    return next(run_jobs([job], workers, executor, progress))


@dataclass(frozen=True)
class Job:
    """A checked simulation that has not run yet."""

    plan: Plan
    policies: dict[str, Policy]
    runs: int
    seed: int
    draw: Draw
    first: Instance

    def settings(self) -> dict[str, object]:
        plan = self.plan
        rarer = {
            "default_reward": plan.default_reward,
            "floor": plan.floor or None,
            "allowed": plan.allowed,
        }
        return {
            "problem": describe(plan.problem),
            "policies": {name: describe(policy) for name, policy in self.policies.items()},
            "horizon": plan.horizon,
            "runs": self.runs,
            "seed": self.seed,
            "reward_range": describe(self.first.task.reward_range),
            "delay": describe(list(plan.delay.items()))
            if isinstance(plan.delay, dict)
            else plan.delay,
            "batch": plan.batch,
        } | {name: describe(value) for name, value in rarer.items() if value is not None}

    def only(self, name: str) -> "Job":
        return dataclasses.replace(self, policies={name: self.policies[name]})

    def result(self, blocks: dict[str, list[Block]]) -> Result:
        return Result.gather(blocks, self.plan.checkpoints, self.first.task, self.settings())


def prepare(
    problem: object,
    policies: object,
    horizon: int | None,
    runs: int,
    seed: int | None,
    reward_range: object = None,
    delay: object = 0,
    batch: int = 1,
    default_reward: float | None = None,
    floor: float = 0.0,
    allowed: object = None,
) -> Job:
    problem = as_problem(problem)
    if horizon is None and problem.horizon is None:
        raise ValueError(f"{type(problem).__name__} has no length of its own; give a horizon")
    horizon = as_count(
        problem.horizon if horizon is None else horizon, "horizon", 1, limits.HORIZON
    )
    runs = as_count(runs, "runs", 1, limits.RUNS)
    seed = random.root(None) >> 1 if seed is None else as_count(seed, "seed", 0, 2**63 - 1)
    plan = Plan(
        problem,
        horizon,
        random.root(seed),
        _checkpoints(horizon, runs),
        as_range(reward_range),
        _as_delay(delay),
        as_count(batch, "batch", 1, limits.DELAY),
        None if default_reward is None else float(as_floats(default_reward, "default_reward", 0)),
        float(_as_chances(floor, "floor", 0)),
        None
        if allowed is None
        else np.array(_as_chances(allowed, "allowed", 1, 2), ndmin=2, order="C"),
    )
    draw = problem.instances(horizon)
    first = plan.instance(draw, 0, random.generator())
    _check_options(plan, first.task)
    resolved = {name: as_policy(p).resolve(first.task) for name, p in _named(policies).items()}
    return Job(plan, resolved, runs, seed, draw, first)


def _as_delay(delay: object) -> int | dict[float, int]:
    if not isinstance(delay, Mapping):
        return as_count(delay, "delay", 0, limits.DELAY)
    rewards = as_floats(list(delay), "delay's list of rewards", 1).tolist()
    rounds = [as_count(value, "delay", 0, limits.DELAY) for value in delay.values()]
    return dict(zip(rewards, rounds, strict=True))


def _as_chances(given: object, name: str, *dimensions: int) -> Floats:
    chances = as_floats(given, name, *dimensions)
    if chances.min() < 0 or chances.max() > 1:
        raise ValueError(f"{name} must be between 0 and 1")
    return chances


def _check_options(plan: Plan, task: Task) -> None:
    low, high = task.reward_range or (-np.inf, np.inf)
    if plan.default_reward is not None and not low <= plan.default_reward <= high:
        raise ValueError(f"default_reward is outside reward_range {task.reward_range}")
    if plan.allowed is None:
        return
    if not task.space.size:
        raise ValueError(
            f"allowed applies to a list of actions, not to {type(task.space).__name__}"
        )
    if plan.allowed.shape[1] != task.space.size or not plan.allowed.any(axis=1).all():
        raise ValueError(
            f"allowed needs a chance or a boolean for each of the {task.space.size} actions, "
            "and in each row one that is not 0"
        )
    if plan.problem.reacts:
        raise ValueError("allowed does not work with an adversary, or a problem in plain Python")


def _named(policies: object) -> dict[str, object]:
    if isinstance(policies, Mapping):
        named = {str(name): policy for name, policy in policies.items()}
    else:
        policies = policies if isinstance(policies, list | tuple) else [policies]
        named = {repr(as_policy(policy)).removesuffix("()"): policy for policy in policies}
    if not named or len(named) < len(policies):
        raise ValueError("give at least one policy, and a dict of names if two look alike")
    return named


def _checkpoints(horizon: int, runs: int) -> Ints:
    """Return the rounds at which curves are kept: evenly spaced, and a few early ones."""
    count = int(np.clip(4_000_000 // runs, 4, 100))
    even = np.arange(1, count + 1) * horizon // count
    early = np.geomspace(1, max(even[0], 1), count // 4).astype(np.int64)
    return np.unique(np.maximum(np.concatenate([early, even]), 1))


def run_jobs(
    jobs: list[Job], workers: int | None, executor: object, progress: bool | None
) -> Iterator[Result]:
    """Yield each job's result in order, while later jobs keep the workers busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = as_count((cores or 1) if workers is None else workers, "workers", 1, 4096)
    total = sum(job.plan.horizon * job.runs * len(job.policies) for job in jobs)
    # Enough blocks to even out the load, and few enough that each is worth sending.
    pieces = 1 if workers == 1 and not executor else max(8 * workers, 32 * bool(executor))
    pieces = -(-pieces // min(len(jobs) or 1, 8))
    stopping = threading.Event()
    with contextlib.ExitStack() as stack:
        show = stack.enter_context(_progress_bar(total, progress))

        def advance(rounds: int) -> None:
            if stopping.is_set():
                raise CancelledError
            show(rounds)

        if executor is None:
            executor = stack.enter_context(ThreadPoolExecutor(workers))
        pool = cluster.as_executor(executor)
        remote = not isinstance(pool, ThreadPoolExecutor)
        futures: list[Future[Block]] = []
        stack.callback(lambda: [future.cancel() for future in futures])
        stack.callback(stopping.set)
        started: list[tuple[Job, dict[str, list[Future[Block]]]]] = []
        for job in jobs:
            if not remote:
                for policy in job.policies.values():
                    compile_for(job.plan, policy, job.first)
            size = -(-job.runs // pieces)
            blocks = [range(at, min(at + size, job.runs)) for at in range(0, job.runs, size)]
            started.append((job, {}))
            for name, policy in job.policies.items():
                if remote:
                    group = cluster.submit(pool, job.plan, policy, blocks)
                    for future, runs in zip(group, blocks, strict=True):
                        rounds = len(runs) * job.plan.horizon
                        future.add_done_callback(lambda _, rounds=rounds: show(rounds))  # type: ignore[misc]
                else:
                    group = [
                        pool.submit(play_block, job.plan, policy, runs, job.draw, advance)
                        for runs in blocks
                    ]
                futures.extend(group)
                started[-1][1][name] = group
            while started and all(f.done() for group in started[0][1].values() for f in group):
                yield _collect(*started.pop(0))
        while started:
            yield _collect(*started.pop(0))


def _collect(job: Job, futures: dict[str, list[Future[Block]]]) -> Result:
    waiting = {future for group in futures.values() for future in group}
    while waiting:
        # A wait with no timeout cannot be interrupted on Windows.
        done, waiting = wait(waiting, timeout=0.2, return_when=FIRST_EXCEPTION)
        for future in done:
            cluster.receive(future)
    return job.result({name: [f.result() for f in group] for name, group in futures.items()})


@contextlib.contextmanager
def _progress_bar(total: int, wanted: bool | None) -> Iterator[Callable[[int], None]]:
    if not (sys.stderr.isatty() if wanted is None else wanted):
        yield lambda rounds: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Compiling", total=total)
        yield lambda rounds: bar.update(task, advance=rounds, description="Simulating")
