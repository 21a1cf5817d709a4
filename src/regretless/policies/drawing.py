"""The state of a rule that only has to weigh the arms."""

from typing import NamedTuple, Protocol

from regretless.base.arrays import Floats
from regretless.models.model import Model
from regretless.numerics.jit import kernels
from regretless.numerics.state import Inline, Scratch, Unsaved
from regretless.numerics.vectors import draw, multiply, total
from regretless.policies.state import modelled
from regretless.spaces.space import Turn


class Weighs(Protocol):
    def mix(self, turn: Turn, out: Floats) -> None:
        """Write weights in proportion to the arms' chances."""


@kernels
class Drawing(NamedTuple):
    """`model` is the rule's."""

    rule: Inline[Weighs]
    model: Unsaved[Model]
    weights: Scratch

    def spread(self, turn: Turn, out: Floats) -> bool:
        self.rule.mix(turn, out)
        multiply(out, 1.0 / total(out))
        return True

    def choose(self, turn: Turn) -> tuple[int, float]:
        self.rule.mix(turn, self.weights)
        return draw(self.weights, turn.key)

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        return self.model.update(turn, arm, reward)


modelled.add(Drawing)
