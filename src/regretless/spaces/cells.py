"""A box as a menu of cells. An action is uniform within its cell, so densities are exact."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.jit import kernels
from regretless.numerics.random import split, uniform
from regretless.numerics.state import Fixed
from regretless.spaces.box import Box, Interval
from regretless.spaces.menu import ArmMenu, arm_menu
from regretless.spaces.space import Space, Turn

_GRID_CELLS = 64


@kernels
class CellMenu(NamedTuple):
    """Boxes that tile the unit cube, and the map from there to the user's box."""

    centres: Floats
    widths: Floats
    volumes: Floats
    corner: Fixed
    sides: Fixed
    volume: float

    def serve(self, turn: Turn, arm: int, probability: float) -> float:
        key = split(turn.key, -3)
        for axis in range(len(self.corner)):
            offset = (uniform(split(key, axis)) - 0.5) * (1.0 - 1e-9)  # Clear of the edges.
            inside = self.centres[arm, axis] + offset * self.widths[arm, axis]
            turn.point[axis] = self.corner[axis] + inside * self.sides[axis]
        return self.density(arm, probability)

    def density(self, arm: int, probability: float) -> float:
        return float(probability / (self.volumes[arm] * self.volume))

    def unit(self, turn: Turn, axis: int) -> float:
        """Return a coordinate of the ticket's action in the unit cube."""
        return float((turn.point[axis] - self.corner[axis]) / self.sides[axis])

    def entry(self, turn: Turn, arm: int) -> int:
        for attempt in range(-1, len(self.volumes)):  # The ticket's own cell first.
            cell = arm if attempt < 0 else attempt
            outside = False
            for axis in range(len(self.corner)):
                distance = abs(self.unit(turn, axis) - self.centres[cell, axis])
                outside |= distance > 0.5 * self.widths[cell, axis] + 1e-12
            if not outside:
                return cell
        return arm

    def density_at(self, weights: Floats, point: Floats) -> float:
        """Return the density at a point, given each cell's chance. Runs in Python."""
        unit = (point - self.corner) / self.sides
        inside = np.asarray((np.abs(unit - self.centres) <= self.widths / 2 + 1e-12).all(axis=1))
        cell = int(inside.argmax())
        return float(inside[cell] * self.density(cell, weights[cell]))

    def find(self, points: Floats) -> Ints:
        """Return the first cell that holds each point of the unit cube. Runs in Python."""
        holds = np.ones((len(points), len(self.volumes)), np.bool_)
        for axis in range(len(self.corner)):
            distances = np.abs(points[:, axis, None] - self.centres[:, axis])
            holds &= distances <= self.widths[:, axis] / 2 + 1e-12
        return np.asarray(holds.argmax(axis=1), np.int64)

    def shares(self, centres: Floats, widths: Floats) -> Floats:
        """Return the share of each box that lies in each cell, a row a cell. Runs in Python."""
        shares = np.ones((len(self.volumes), len(centres)))
        for axis in range(len(self.corner)):
            mine, theirs = self.widths[:, axis, None], widths[:, axis]
            overlap = (mine + theirs) / 2 - np.abs(self.centres[:, axis, None] - centres[:, axis])
            shares *= np.clip(overlap, 0.0, np.minimum(mine, theirs)) / theirs
        return shares

    def labels(self, space: Space) -> list[object]:
        """Return each cell's lowest and highest corner. Runs in Python."""
        ends = [
            self.corner + self.sides * (self.centres + side * self.widths) for side in (-0.5, 0.5)
        ]
        if isinstance(space, Interval):
            return list(zip(ends[0][:, 0].tolist(), ends[1][:, 0].tolist(), strict=True))
        return list(zip(map(tuple, ends[0].tolist()), map(tuple, ends[1].tolist()), strict=True))

    def refine(self, points: Floats) -> None:
        """Tile the cube afresh, most finely where the points lie. Runs in Python."""
        dimension = len(self.corner)
        even = len(points) / 2  # As many again, spread evenly, so that no region stays coarse.
        heap = [(0.0, 0, [0.5] * dimension, [1.0] * dimension, points)]
        for serial in range(1, len(self.volumes)):
            _, _, centre, widths, inside = heapq.heappop(heap)
            axis, widths = widths.index(max(widths)), widths.copy()
            widths[axis] /= 2
            upper = inside[:, axis] >= centre[axis]
            for side, members in ((0, inside[~upper]), (1, inside[upper])):
                middle = centre.copy()
                middle[axis] += (side - 0.5) * widths[axis]
                need = (len(members) + (even + 1) * math.prod(widths)) * max(widths)
                heapq.heappush(heap, (-need, 2 * serial + side, middle, widths, members))
        self.centres[:] = [cell[2] for cell in heap]
        self.widths[:] = [cell[3] for cell in heap]
        self.volumes[:] = self.widths.prod(axis=1)


def cell_menu(box: Box, each_axis: int) -> CellMenu:
    """Return an even grid, in the order of `numpy.ndindex`."""
    shape = (each_axis,) * box.dimension
    centres = (np.indices(shape).reshape(box.dimension, -1).T + 0.5) / each_axis
    widths = np.full(centres.shape, 1.0 / each_axis)
    volume = math.prod(box.sides.tolist())
    return CellMenu(centres.copy(), widths, widths.prod(axis=1), box.corner, box.sides, volume)


def free_menu(box: Box, cells: int) -> CellMenu:
    """Return a menu of any number of cells, for `refine` to lay out."""
    shape = (cells, box.dimension)
    volume = math.prod(box.sides.tolist())
    menu = CellMenu(
        np.zeros(shape), np.zeros(shape), np.zeros(cells), box.corner, box.sides, volume
    )
    menu.refine(np.zeros((0, box.dimension)))
    return menu


def grid_menu(space: Space, cells: int = _GRID_CELLS) -> ArmMenu | CellMenu:
    """Return a menu that never changes: the arms, or an even grid of about so many cells."""
    if space.size:
        return arm_menu(space.size)
    if not isinstance(space, Box) or space.dimension > 12:
        raise ValueError(f"{space} has too many actions to list; use a linear model class")
    return cell_menu(space, max(2, round(cells ** (1 / space.dimension))))
