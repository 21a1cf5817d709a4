"""A user's own problem in plain Python, adapted to the kernel contract."""

import copy
from collections import Counter
from typing import Any

import numpy as np

from regretless.base.arrays import Floats, as_floats, as_range
from regretless.features.encoder import Encoder
from regretless.numerics.random import Key, generator, split
from regretless.problems.problem import Draw, Instance, Problem, World
from regretless.spaces.arms import as_space
from regretless.spaces.box import Box
from regretless.spaces.cells import CellMenu, grid_menu
from regretless.spaces.space import Space, Task

# Fixed actions that stand in for a continuous space when the best one moves.
_RIVALS = 64
_SURVEYED = 100_000


class OwnProblem(Problem):
    """Any object with `space`, `means` and `reward`."""

    reacts = True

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
        space, preview, rivals = as_space(self.problem.space), self._copy(rng), []
        if not space.size and not hasattr(preview, "best"):
            raise TypeError("a problem on a continuous space needs best(t, context)")
        contexts = []
        if hasattr(preview, "context"):  # Only to learn the keys and categories.
            for t in range(horizon):
                context = encoder.snapshot(preview.context(t, rng))
                encoder = encoder.extended(context)
                contexts += [context] * (t < _SURVEYED)
        elif not space.size:
            rivals = _rivals(space, [preview.best(t, None) for t in range(horizon)])
        tokens, vocabulary = encoder.survey(contexts)
        task = Task(
            space,
            encoder.width,
            as_range(getattr(self.problem, "reward_range", None)),
            bool(getattr(self.problem, "losses", False)),
            tokens=2 * tokens,  # Other runs have other contexts.
            vocabulary=vocabulary,
        )
        return lambda rng: Instance(task, _OwnWorld(self._copy(rng), task, encoder, rivals))


def _rivals(space: Space, best: list[object]) -> list[object]:
    """Return candidates for the best fixed action, or none if the best action never moves."""
    counts = Counter(map(repr, best))
    if len(counts) == 1:
        return []
    actions = {repr(action): action for action in best}
    rivals = [actions[name] for name, _ in counts.most_common(_RIVALS)]
    if isinstance(space, Box) and isinstance(menu := grid_menu(space, _RIVALS), CellMenu):
        rivals += [space.action(0, menu.corner + menu.sides * centre) for centre in menu.centres]
    return rivals


def as_problem(problem: object) -> Problem:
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
    def __init__(self, problem: Any, task: Task, encoder: Encoder, rivals: list[object]) -> None:
        self._problem, self._task, self._encoder, self._rivals = problem, task, encoder, rivals
        self._unknown = 0
        self._rng = generator()
        self._behind: Floats | float = 0.0
        self._t = 0
        self._context: object = None

    def begin(self, t: int, key: Key) -> Floats:
        self._t = int(t)
        if hasattr(self._problem, "context"):
            self._context = self._problem.context(self._t, self._rng(split(key, -2)))
        columns, tokens = self._task.features, self._task.tokens
        vector = np.zeros(columns + tokens)
        context = self._encoder.snapshot(self._context)
        if tokens:
            self._encoder.tokenise(context, vector[columns:])
        if not self._encoder.encode(context, vector[:columns]):
            self._unknown += self._encoder.width_with(context) > columns
            if self._unknown > 30 + self._t / 10:
                raise ValueError(
                    f"this run's contexts, such as {self._context!r:.80}, have keys or categories "
                    "that another run's lacked; give every run the same ones, or use an Agent"
                )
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
            best = means(self._problem.best(self._t, self._context))
            gap = sign * (best - means(action))
            if self._rivals:
                self._behind = self._behind + sign * (best - np.array([*map(means, self._rivals)]))
        reward = self._problem.reward(self._t, self._context, action, self._rng(key))
        return sign * float(reward), float(gap)

    def hindsight(self, rounds: int) -> float:
        return float(np.min(self._behind))
