"""Exploration of a whole interval or box, which a smooth model soon sees no need for."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.models.joint import JointRegression
from regretless.models.model import Model
from regretless.models.shift import ShiftedCurve
from regretless.numerics.jit import kernels
from regretless.numerics.scale import Scale
from regretless.numerics.state import Scratch, zeros
from regretless.numerics.vectors import total
from regretless.policies.mixing import Aside, Mixed
from regretless.policies.state import State
from regretless.spaces.cells import CellMenu
from regretless.spaces.space import Turn


def scouting(rule: State, model: Model) -> State:
    """Add scouting to a rule, if its model could make use of a find."""
    if not (isinstance(model, JointRegression | ShiftedCurve) and model.local):
        return rule
    assert isinstance(model.menu, CellMenu)
    cells = len(model.menu.volumes)
    scouts = Scouting(model.scale, model.record.pulls, model.menu.volumes, zeros(cells))
    return Mixed(rule, Aside(scouts), model.menu, zeros(cells), -13)


@kernels
class Scouting(NamedTuple):
    """The space is owed sqrt(t) / 2 evenly spread pulls, towards which the rule's own count.

    A cell that is short of its part is scouted at twice the pace at which its debt grows. A
    chance, unlike a bonus, costs no more when rewards are late.
    """

    scale: Scale
    pulls: Floats
    volumes: Floats
    chances: Scratch

    def shares(self, turn: Turn) -> tuple[Floats, float]:
        rounds, pulls, volumes = self.scale.v.count + 1.0, self.pulls, self.volumes
        owed = 0.5 * math.sqrt(rounds)
        for cell in range(len(volumes)):
            self.chances[cell] = (
                (pulls[cell] < owed * volumes[cell]) * volumes[cell] * owed / rounds
            )
        return self.chances, total(self.chances)
