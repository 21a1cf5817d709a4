"""Named loss sequences, from easy to adversarial."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import msgspec
import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.base.settings import ArmCount
from regretless.problems.arms import BERNOULLI, EXACT, UNIFORM, table_instances
from regretless.problems.problem import Draw, Problem
from regretless.spaces.arms import Arms
from regretless.spaces.space import Task

Name = Literal[
    "iid", "const", "close", "small", "lowvar", "hard", "phases", "flip", "sine", "switch", "late"
]
#: Who leads in the successive parts of "switch".
LEADERS = (1, 0, 2, 0, 3)
_SINE_CELLS = 10_000_000


def part_lengths(horizon: int, shares: Floats | float) -> Ints:
    """Split the rounds into consecutive parts that end at these shares, and a last one."""
    ends = np.ceil(np.append(shares, 1.0) * horizon - 1e-9).astype(np.int64)
    lengths: Ints = np.maximum(np.diff(ends, prepend=0), 1)
    return lengths


class Sequence(Problem):
    """One of eleven standard sequences of losses in [0, 1], with the arms shuffled for each run.

    `noisy` turns each loss into a coin flip with that mean. `vary` draws the gaps and the times
    of change afresh for each run. `jitter` is the half-width of "lowvar"'s uniform noise.
    """

    name: Name
    arms: ArmCount = 10
    _: KW_ONLY
    noisy: bool = False
    vary: bool = False
    jitter: Annotated[float, msgspec.Meta(ge=0, le=0.45)] = 0.05

    @property
    def horizon(self) -> int:
        return 100_000

    def instances(self, horizon: int) -> Draw:
        task = Task(Arms(self.arms), reward_range=(0.0, 1.0), losses=True)
        noise = UNIFORM if self.name == "lowvar" else EXACT
        if self.noisy or self.name in ("iid", "small", "hard", "phases", "late"):
            noise = BERNOULLI

        def instances(rng: np.random.Generator | None) -> Draw:
            means, lengths = self.means(horizon, rng)
            return table_instances(task, means, lengths, noise, self.jitter, shuffle=True)

        return (lambda rng: instances(rng)(rng)) if self.vary else instances(None)

    def means(
        self, horizon: int, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Ints | int]:
        """Return the rows of mean losses, and how many rounds each lasts."""
        arms = self.arms
        stretch = np.ones(arms) if rng is None else 2 ** rng.uniform(-1, 1, arms)
        trailing = stretch * (np.arange(arms) > 0)
        steady = {
            "iid": (0.4, 0.1),
            "const": (0.4, 0.1),
            "close": (0.49, 0.01),
            "small": (0.001, 0.019),
            "lowvar": (0.48, 0.02),
        }
        gap = min(2 * math.sqrt(arms / horizon), 0.25)
        steady["hard"] = (0.5 - gap, gap)
        if self.name in steady:
            return steady[self.name][0] + steady[self.name][1] * trailing, 1
        if self.name in ("phases", "flip"):
            low = 0.1 * trailing / trailing.max()
            if self.name == "flip":
                return np.array([low, low + 0.9]), 1
            starts = np.ceil(1.6 ** np.arange(2 + int(math.log(horizon + 1, 1.6)))) - 1
            phases = np.arange(len(starts) - 1) % 2
            return low + 0.9 * phases[:, None], np.diff(starts).astype(np.int64)
        if self.name == "sine":
            hold = math.ceil(horizon * arms / _SINE_CELLS)
            turns = 2 * stretch[0] * np.arange(0, horizon, hold)[:, None] / horizon
            place = np.arange(arms) / arms
            return 0.5 + 0.05 * place + 0.3 * np.sin(2 * np.pi * (turns + place)), hold
        if self.name == "switch":
            rows = np.full((5, arms), 0.6)
            rows[range(5), np.array(LEADERS) % arms] -= 0.3 * min(stretch[0], 1.9)
            shares = np.arange(1, 5) / 5 if rng is None else np.sort(rng.random(4))
            return rows, part_lengths(horizon, shares)
        rows = np.full((2, arms), 0.5)
        rows[:, 0] = 0.9, 0.1
        return rows, part_lengths(horizon, 1 / 3 if rng is None else rng.uniform(0.15, 0.45))
