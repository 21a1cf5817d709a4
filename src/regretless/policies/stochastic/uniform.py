"""The baseline that learns nothing."""

from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.numerics.jit import kernels
from regretless.numerics.random import uniform
from regretless.numerics.vectors import fill
from regretless.policies.policy import Policy
from regretless.spaces.box import Box
from regretless.spaces.cells import cell_menu
from regretless.spaces.menu import Menu, arm_menu
from regretless.spaces.space import Task, Turn


class Uniform(Policy):
    """Chooses uniformly at random, as an A/B test does."""

    def start(self, task: Task) -> "UniformState":
        if isinstance(task.space, Box):
            return UniformState(cell_menu(task.space, 1))
        return UniformState(arm_menu(self.needs_arms(task)))

    def covers(self, task: Task) -> bool:
        return True


@kernels
class UniformState(NamedTuple):
    menu: Menu

    def choose(self, turn: Turn) -> tuple[int, float]:
        arms = len(self.menu.volumes)
        arm = turn.any_arm(arms, uniform(turn.key))
        return arm, self.menu.serve(turn, arm, 1.0 / turn.choices(arms))

    def spread(self, turn: Turn, out: Floats) -> bool:
        fill(out, 0.0)
        turn.mix_uniform(1.0, out)
        return True

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        return False
