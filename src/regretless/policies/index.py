"""The state shared by all policies that play the highest index."""

from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.models.model import Bounds
from regretless.numerics.jit import kernels
from regretless.numerics.vectors import argmax, fill, share_among_best
from regretless.policies.state import modelled
from regretless.spaces.space import Turn


@kernels
class HighestIndex(NamedTuple):
    """Plays the arm with the highest `model.upper`, and breaks ties at random."""

    model: Bounds

    def choose(self, turn: Turn) -> tuple[int, float]:
        arm, ties = argmax(turn.bar(self.model.upper(turn)), turn.key)
        return arm, self.model.menu.serve(turn, arm, 1.0 / ties)

    def spread(self, turn: Turn, out: Floats) -> bool:
        fill(out, 0.0)
        share_among_best(turn.bar(self.model.upper(turn)), 1.0, out)
        return True

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        return self.model.update(turn, arm, reward)


modelled.add(HighestIndex)
