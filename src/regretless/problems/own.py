"""A user's own problem in plain Python, adapted to the kernel contract."""

import copy
from typing import Any

import numpy as np

from regretless.base.arrays import Floats, as_floats, as_range
from regretless.features.encoder import Encoder
from regretless.numerics.random import Key, generator, split
from regretless.problems.problem import Draw, Instance, Problem, World
from regretless.spaces.arms import as_space
from regretless.spaces.space import Task

# Contexts drawn from a throwaway copy of the problem, only to learn their keys and categories.
_PREVIEW = 1000


class OwnProblem(Problem):
    """Any object with `space`, `means` and `reward`."""

    problem: Any

    @property
    def horizon(self) -> int | None:
        return getattr(self.problem, "horizon", None)

    def _copy(self, rng: np.random.Generator) -> Any:
        problem = copy.deepcopy(self.problem)
        if hasattr(problem, "start"):
            problem.start(rng)
        return problem

    def instances(self, horizon: int) -> Draw:
        encoder, rng = Encoder(), np.random.default_rng(0)
        if hasattr(self.problem, "context"):
            preview = self._copy(rng)
            for t in range(min(horizon, _PREVIEW)):
                encoder.admit(encoder.snapshot(preview.context(t, rng)))
        task = Task(
            as_space(self.problem.space),
            encoder.width,
            as_range(getattr(self.problem, "reward_range", None)),
            bool(getattr(self.problem, "losses", False)),
        )
        return lambda rng: Instance(task, _OwnWorld(self._copy(rng), task, encoder))


def as_problem(problem: Any) -> Problem:
    if isinstance(problem, Problem):
        return problem
    if isinstance(problem, type) or not all(
        hasattr(problem, n) for n in ("space", "means", "reward")
    ):
        raise TypeError(
            f"a {type(problem).__name__} is not a problem; use one such as "
            "rl.problems.Table(values), or an object with space, means and reward"
        )
    return OwnProblem(problem)


class _OwnWorld(World):
    def __init__(self, problem: Any, task: Task, encoder: Encoder) -> None:
        self._problem, self._task, self._encoder = problem, task, encoder
        self._rng = generator()
        self._behind: Any = 0.0
        self._t = 0
        self._context: Any = None

    def begin(self, t: int, key: Key) -> Floats:
        self._t = int(t)
        if hasattr(self._problem, "context"):
            self._context = self._problem.context(self._t, self._rng(split(key, -2)))
        vector = np.zeros(self._task.features)
        self._encoder.encode(self._encoder.snapshot(self._context), vector)
        return vector

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        space, sign = self._task.space, self._task.sign
        action = int(arm) if space.size else space.action(arm, point)
        means = self._problem.means(self._t, self._context)
        if space.size:
            means = sign * as_floats(means, "the problem's means", 1)
            if len(means) != space.size:
                raise ValueError(f"the problem gave {len(means)} means for {space.size} actions")
            gap = means.max() - means[arm]
            if not hasattr(self._problem, "context"):
                self._behind = self._behind + means.max() - means
        else:
            best = self._problem.best(self._t, self._context)
            gap = sign * (means(best) - means(action))
        reward = self._problem.reward(self._t, self._context, action, self._rng(key))
        return sign * float(reward), float(gap)

    def hindsight(self, rounds: int) -> float:
        return float(np.min(self._behind))
