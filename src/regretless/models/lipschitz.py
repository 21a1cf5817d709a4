"""Rewards that cannot change faster than a known slope."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats
from regretless.base.settings import Positive
from regretless.models.independent import ArmMeans, start_means
from regretless.models.model import OffersBounds, Request, predicts
from regretless.numerics.jit import kernels
from regretless.numerics.scale import Scale
from regretless.numerics.state import Fixed, Scratch, Unsaved, zeros
from regretless.numerics.vectors import fill, larger
from regretless.spaces.arms import Vectors
from regretless.spaces.box import Box
from regretless.spaces.cells import CellMenu, grid_menu
from regretless.spaces.menu import Grid
from regretless.spaces.space import Task, Turn

_MOST_CELLS = 4096


class Lipschitz(OffersBounds):
    """Mean rewards that differ by at most `constant` times the distance between their actions.

    An `Interval` or a `Box` is covered by about `cells` equal cells; on `Vectors` the distance is
    between features. `sigma` is the noise's deviation, which is estimated if left out.
    """

    constant: Positive
    _: KW_ONLY
    cells: Annotated[int, msgspec.Meta(ge=2, le=_MOST_CELLS)] = 64
    sigma: Positive | None = None

    def bounds(self, task: Task, request: Request) -> "Envelope":
        from scipy.spatial.distance import cdist

        space, radius = task.space, 0.0
        if not isinstance(space, Vectors | Box):
            raise ValueError("Lipschitz needs distances: use it on Vectors, an Interval or a Box")
        menu = grid_menu(space, self.cells)
        limits.check(len(menu.volumes), _MOST_CELLS, "actions for a Lipschitz class")
        if isinstance(space, Box):
            assert isinstance(menu, CellMenu)
            points = menu.centres * menu.sides
            radius = float(np.linalg.norm(menu.widths[0] * menu.sides)) / 2
        else:
            points = space.features
        level = 0.0
        if request.theory:
            if request.horizon is None:
                raise ValueError("tuning='theory' on a Lipschitz class also needs: horizon")
            level = 2 * math.log(2 * len(points) * request.horizon / request.delta)
        means = start_means(task, request.width, menu)
        slack = self.constant * (cdist(points, points) + radius)
        return Envelope(
            means, menu, means.scale, slack, zeros(len(points)), self.sigma or 0.0, level
        )


@kernels
class Envelope(NamedTuple):
    """Every cell's confidence bound, plus `slack`, also bounds every other cell."""

    cells: ArmMeans
    menu: Unsaved[Grid]
    scale: Unsaved[Scale]
    slack: Fixed
    scores: Scratch
    sigma: float
    level: float

    def estimate(self, turn: Turn) -> Floats:
        return self.cells.estimate(turn)

    def upper(self, turn: Turn) -> Floats:
        cells = self.cells
        sigma = self.sigma or (0.5 * self.scale.width() if self.level else self.scale.deviation())
        level = self.level or 2.0 * math.log(self.scale.v.count + 2.0)
        width = cells.width_factor * sigma * math.sqrt(level)
        scores: Floats = self.scores
        fill(scores, 1e200)
        for cell in range(len(scores)):
            if cells.pulls[cell] > 0.0:
                bound, slack = (
                    cells.means[cell] + width * cells.inverse_roots[cell],
                    self.slack[cell],
                )
                for other in range(len(scores)):
                    scores[other] = -larger(-scores[other], -bound - slack[other])
        return scores

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        return self.cells.update(turn, arm, reward)


predicts.add(Envelope)
