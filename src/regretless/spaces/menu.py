"""Menus: the finite lists through which rules see any action space."""

from typing import NamedTuple

from regretless.numerics.jit import kernels
from regretless.numerics.state import Fixed, full
from regretless.spaces.space import Turn


@kernels
class ArmMenu(NamedTuple):
    """The menu of a finite space, which is the space itself.

    Every menu has `volumes`, the share of the space that each entry stands for.
    """

    volumes: Fixed

    def serve(self, turn: Turn, arm: int, probability: float) -> float:
        """Write the chosen entry into the ticket, and return its probability or density."""
        return probability

    def entry(self, turn: Turn, arm: int) -> int:
        """Return the entry that now holds a ticket's action."""
        return arm

    def unit(self, turn: Turn, axis: int) -> float:
        """Return a coordinate of the ticket's action, scaled to [0, 1] where there are bounds."""
        return float(turn.point[axis])

    def finest(self) -> float:
        """Return the smallest volume."""
        return float(self.volumes[0])


def arm_menu(arms: int) -> ArmMenu:
    return ArmMenu(full(arms, 1.0 / arms))
