"""Menus: the finite lists through which rules see any action space."""

from typing import NamedTuple, Protocol

from regretless.base.arrays import Floats
from regretless.numerics.jit import kernels
from regretless.numerics.state import Fixed, full
from regretless.spaces.space import Turn


class Menu(Protocol):
    @property
    def volumes(self) -> Floats:
        """The share of the space that each entry stands for."""

    def serve(self, turn: Turn, arm: int, probability: float) -> float:
        """Write the chosen entry into the ticket, and return its probability or density."""


class Grid(Menu, Protocol):
    """A menu that covers its whole space."""

    def entry(self, turn: Turn, arm: int) -> int:
        """Return the entry that now holds a ticket's action."""

    def unit(self, turn: Turn, axis: int) -> float:
        """Return a coordinate of the ticket's action, scaled to [0, 1] where there are bounds."""


@kernels
class ArmMenu(NamedTuple):
    """The menu of a finite space, which is the space itself."""

    volumes: Fixed

    def serve(self, turn: Turn, arm: int, probability: float) -> float:
        return probability

    def density(self, arm: int, chance: float) -> float:
        return chance

    def entry(self, turn: Turn, arm: int) -> int:
        return arm

    def unit(self, turn: Turn, axis: int) -> float:
        return float(turn.point[axis])


def arm_menu(arms: int) -> ArmMenu:
    return ArmMenu(full(arms, 1.0 / arms))
