"""A block of runs of one policy: the unit of work for a thread or a cluster."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints
from regretless.models.refits import LONGEST_LAG, RefitJob, refits
from regretless.numerics import random
from regretless.numerics.hooks import reports, rescue
from regretless.numerics.jit import unsigned
from regretless.numerics.pin import is_compiled
from regretless.numerics.state import Array, buffers, view, zeros
from regretless.policies.policy import Policy
from regretless.policies.state import State
from regretless.problems.problem import Draw, Instance, Problem
from regretless.simulation import loop
from regretless.simulation.gates import Chances, Open
from regretless.simulation.mail import InOrder, Mail, by_reward
from regretless.spaces.space import Task

# Action shares are kept only where someone could read them.
_MOST_SHARES = 2_000
_SECONDS_A_CHUNK = 0.05


@dataclass(frozen=True)
class Plan:
    """Everything that decides a run's numbers, but for the policy and the run's index."""

    problem: Problem
    horizon: int
    key: int
    checkpoints: Ints
    reward_range: tuple[float, float] | None
    delay: int | dict[float, int]
    batch: int
    default_reward: float | None
    floor: float
    allowed: Floats | None

    def instance(self, draw: Draw, run: int, rng: Callable[[int], np.random.Generator]) -> Instance:
        instance = draw(rng(self.key ^ run))
        if self.allowed is not None:
            instance = instance._replace(allowed=self.allowed)
        settings = self.reward_range, self.floor, self.default_reward
        if settings == (None, 0.0, None):
            return instance
        return instance._replace(task=_declare(instance.task, *settings))


@functools.lru_cache(maxsize=1)
def _declare(
    task: Task, bounds: tuple[float, float] | None, floor: float, default: float | None
) -> Task:
    bounds = bounds or task.reward_range
    return dataclasses.replace(task, reward_range=bounds, floor=floor, default_reward=default)


@dataclass(frozen=True)
class Block:
    """`curves` is runs x checkpoints x (regret, tracking regret); `pulls` sums over the runs."""

    curves: Floats
    rewards: Floats
    pulls: Ints
    diagnostics: list[dict[str, float]]


def _start_mail(plan: Plan, policy: Policy, task: Task, lag: int) -> tuple[Mail, int]:
    """Also return the length of the ring of tickets."""
    if not isinstance(plan.delay, dict):
        return InOrder(plan.delay, plan.batch), min(plan.delay + plan.batch + lag, plan.horizon + 1)
    ring = min(2 * (max(plan.delay.values()) + plan.batch) + lag, plan.horizon + 1)
    delays = {task.sign * reward: rounds for reward, rounds in plan.delay.items()}
    default = plan.default_reward if policy.amends(task) else None
    return by_reward(
        delays, plan.batch, math.nan if default is None else task.sign * default, ring
    ), ring


def _start_run(
    plan: Plan, policy: Policy, state: State, instance: Instance, pulls: Ints
) -> loop.Run:
    task, allowed = instance.task, instance.allowed
    lag = LONGEST_LAG if refits.within(state) else 0  # A new fit learns these rounds again.
    mail, ring = _start_mail(plan, policy, task, lag)
    low, high = task.bounds or (-limits.MAGNITUDE, limits.MAGNITUDE)
    return loop.Run(
        loop.Progress(),
        unsigned(plan.key),
        plan.checkpoints,
        curves=zeros(len(plan.checkpoints), 2),
        pulls=pulls,
        arms=zeros(ring, dtype=np.int64),
        probabilities=zeros(ring),
        rewards=zeros(ring),
        contexts=zeros(ring, task.features + task.tokens * policy.is_sparse(task)),
        points=zeros(ring, task.space.dimension),
        notes=zeros(ring, sum(policy.notes(task).values())),
        allowed=zeros(ring, 0 if allowed is None else task.space.size, dtype=np.bool_),
        mail=mail,
        gate=Open() if allowed is None else Chances(allowed),
        low=float(low),
        high=float(high),
    )


def _attend(state: State, run: loop.Run, job: RefitJob | None) -> RefitJob | None:
    """Install a refit by running it and going back over its lag, start one, or rescue a solver."""
    v = run.v
    if job is not None:
        job.run(state)
        v.learnt, v.tail = v.learnt - job.lag, (v.tail - job.lag) % len(run.arms)
        return None
    models = refits.within(state)
    if not models:
        rescue(state)
        return None
    job = RefitJob(state, *models)
    v.install = v.learnt + job.lag
    return job


def compile_for(plan: Plan, policy: Policy, instance: Instance) -> None:
    """Compile in the calling thread, where Ctrl-C can reach, and refuse a mismatch early."""
    state = policy.begin(instance.task)
    run = _start_run(plan, policy, state, instance, zeros(1, 0, dtype=np.int64))
    loop.player(state, instance.world, run)(instance.world, 0)


def play_block(
    plan: Plan,
    policy: Policy,
    runs: range,
    draw: Draw | None = None,
    advance: Callable[[int], None] = lambda rounds: None,
) -> Block:
    """Play some runs. `advance` hears of progress many times a second, and may raise to stop."""
    draw = draw or plan.problem.instances(plan.horizon)
    curves = np.empty((len(runs), len(plan.checkpoints), 2))
    rewards = np.empty(len(runs))
    diagnostics = []
    started, pulls = None, np.zeros((0, 0), np.int64)
    pristine: list[tuple[Array, Array]] = []
    rng = random.generator()
    chunk = 16
    for row, index in enumerate(runs):
        instance = task, world, truth, allowed = plan.instance(draw, index, rng)
        if task is started and pristine and allowed is plan.allowed:
            # Rewinding a small state is several times quicker than building one.
            for statistic, value in pristine:
                statistic[...] = value
        else:
            started, state = task, policy.begin(task)
            arms = task.space.size if task.space.size <= _MOST_SHARES else 0
            pulls = pulls if row else zeros(len(plan.checkpoints), arms, dtype=np.int64)
            run = _start_run(plan, policy, state, instance, pulls)
            learnt = [*buffers(state), *buffers(run.mail), view(run.v).view(np.uint8)]
            learnt = learnt if len(runs) > 1 else []
            small = is_compiled(state) and sum(array.size for array in learnt) < 100_000
            pristine = [(array, array.copy()) for array in learnt] if small else []
            reporting = reports.within(state)
            play, v = loop.player(state, world, run), run.v
        v.run, played, job = index, 0, None
        while True:
            began = time.perf_counter()
            status = play(world, min(played + chunk, plan.horizon))
            rounds = int(v.played) - played
            played += rounds
            if rounds:
                pace = _SECONDS_A_CHUNK / max(time.perf_counter() - began, 1e-7)
                chunk = max(1, min(4 * chunk, int(rounds * pace)))
            if status == loop.OUT_OF_RANGE:
                bounds = task.reward_range or (-limits.MAGNITUDE, limits.MAGNITUDE)
                raise ValueError(
                    f"round {played + 1} of run {index + 1} gave {task.sign * v.latest}, "
                    f"outside the reward range {bounds}; widen reward_range or leave it out"
                )
            advance(rounds)
            if status == loop.STUCK:
                rescue(state)
            elif status == loop.DUE:
                job = _attend(state, run, job)
            elif status == loop.PAUSED and played == plan.horizon:
                break
        curves[row], rewards[row] = run.curves, v.reward
        diagnostics.append({k: v for part in reporting for k, v in part.report(truth).items()})
    return Block(curves, rewards, pulls, diagnostics)
