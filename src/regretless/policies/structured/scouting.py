"""Exploration of a whole interval or box, which a smooth model soon sees no need for."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.models.joint import JointRegression
from regretless.models.model import Model
from regretless.numerics.jit import kernels
from regretless.numerics.state import Scratch, Unsaved, zeros
from regretless.numerics.vectors import total
from regretless.policies.mixing import Mixed
from regretless.policies.state import State
from regretless.spaces.cells import CellMenu
from regretless.spaces.space import Turn


def scouting(rule: State, model: Model) -> State:
    """Add scouting to a rule, if its model could make use of a find."""
    if not (isinstance(model, JointRegression) and model.local):
        return rule
    assert isinstance(model.menu, CellMenu)
    cells = len(model.menu.volumes)
    return Mixed(rule, Scouting(model, zeros(cells)), model.menu, zeros(cells), -13)


@kernels
class Scouting(NamedTuple):
    """The space is owed sqrt(t) / 2 evenly spread pulls, towards which the rule's own count.

    A cell that is short of its part is scouted at twice the pace at which its debt grows. A
    chance, unlike a bonus, costs no more when rewards are late.
    """

    model: Unsaved[JointRegression]
    chances: Scratch

    def shares(self, turn: Turn) -> tuple[Floats, float]:
        model = self.model
        rounds, pulls, volumes = model.scale.v.count + 1.0, model.record.pulls, model.menu.volumes
        owed = 0.5 * math.sqrt(rounds)
        for cell in range(len(volumes)):
            self.chances[cell] = (
                (pulls[cell] < owed * volumes[cell]) * volumes[cell] * owed / rounds
            )
        return self.chances, total(self.chances)

    def narrow(self, turn: Turn) -> Turn:
        return turn

    def level(self, turn: Turn, arm: int, reward: float) -> float:
        return 0.0
