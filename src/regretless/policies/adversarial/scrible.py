"""Adversarial linear bandits."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal, NamedTuple

import msgspec

from regretless.base.arrays import Floats
from regretless.base.settings import NonNegative, Positive, Rounds, Tuning
from regretless.numerics.chasing import MAXIMUM, SUM, Chaser, onto_ball, onto_slice, start_chaser
from regretless.numerics.jit import kernels
from regretless.numerics.random import uniform
from regretless.numerics.scale import Scale
from regretless.numerics.state import Scalars, Scratch, zeros
from regretless.numerics.vectors import add_scaled, dot, multiply
from regretless.policies.policy import Policy
from regretless.spaces.barriers import Geometry, geometry
from regretless.spaces.bodies import Polytope
from regretless.spaces.space import Task, Turn

_PREDICTIONS = (None, "gradient", "projection", "chasing")
_NONE, _GRADIENT, _PROJECTION, _CHASING = range(4)
Small = Annotated[int, msgspec.Meta(ge=1, le=10_000)]


class Scrible(Policy):
    """Adversarial linear bandits on a convex body, with a prediction of the next loss vector.

    With `prediction=None` it is SCRiBLe (Abernethy et al., 2008). The others are the options of
    Bubeck et al. (2019), whose regret follows the losses' path length: a "gradient" step, a
    "projection" onto the vectors that explain the last loss, or "chasing" those sets in the
    body's own norm. Chasing costs `window` x 2 `pairs` x `steps` projections a round.

    `tuning="theory"` needs `horizon`, and with a prediction `variation`: the path length of the
    loss vectors in the dual norm, for losses scaled to [-1, 1].
    """

    prediction: Literal["gradient", "projection", "chasing"] | None = "gradient"
    _: KW_ONLY
    learning_rate: Positive | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None
    variation: NonNegative | None = None
    window: Small = 4
    pairs: Small = 2
    steps: Small = 12

    def start(self, task: Task) -> "ScribleState":
        body, rate = geometry(task.space), self.learning_rate or 0.0
        size = task.space.dimension
        if self.tuning == "theory":
            needed = {"horizon": self.horizon} | (
                {"variation": self.variation} if self.prediction else {}
            )
            values = self.needs_for_theory(task, **({} if rate else needed))
            if values:
                faces = len(task.space.bounds) if isinstance(task.space, Polytope) else size
                barrier = faces if body.norm else 1
                errors = max(values[-1] * (size if self.prediction == "chasing" else 1), 1.0)
                rate = min(0.25, math.sqrt(barrier * math.log(values[0] + 1) / errors)) / body.axes
        # Rewards may have an offset, which a constant coordinate of the prediction absorbs.
        constant = self.prediction is not None and body.norm != SUM
        constant &= self.tuning == "default" or bool(body.centre.any())
        window = self.window if self.prediction == "chasing" else 1
        state = ScribleState(
            body,
            start_chaser(size + 1, body.norm, window, self.pairs, self.steps),
            dual=zeros(size),
            prediction=zeros(size + 1),
            x=zeros(size),
            v=_Sums(),
            scale=task.scale(),
            w=zeros(size + 1),
            kind=_PREDICTIONS.index(self.prediction),
            rate=rate,
            constant=0.5 * constant,
        )
        body.barrier.invert(state.dual, state.x)
        return state

    def notes(self, task: Task) -> dict[str, int]:
        return {"direction": task.space.dimension}

    def measure(self, task: Task) -> str:
        return "mass"


class _Sums(Scalars):
    energy: float = 0.0
    baseline: float = 0.0
    width: float = 0.0


@kernels
class ScribleState(NamedTuple):
    """`dual` sums the loss estimates, in reward units. The ticket notes the direction explored."""

    body: Geometry
    chaser: Chaser
    dual: Floats
    prediction: Floats
    x: Floats
    v: _Sums
    scale: Scale
    w: Scratch
    kind: int
    rate: float
    constant: float

    def choose(self, turn: Turn) -> tuple[int, float]:
        body, point = self.body, turn.point
        pick = int(uniform(turn.key) * 2 * body.axes)
        body.barrier.axis(self.x, pick >> 1, point, turn.notes)
        sign = 1.0 if pick & 1 else -1.0
        multiply(turn.notes, sign)
        for i in range(len(point)):  # A hair short of the ellipsoid, which can touch the boundary.
            point[i] = body.centre[i] + body.sides[i] * (self.x[i] + sign * (1.0 - 1e-9) * point[i])
        return 0, 0.5 / body.axes

    def spread(self, turn: Turn, out: Floats) -> bool:
        raise TypeError("Scrible has no list of actions to give chances for")

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        body, v, m, w, window = self.body, self.v, self.prediction, self.w, self.scale.v
        loss = -self.scale.observe(reward)
        if window.count == 1.0 or self.scale.has_shrunk(v.width):
            multiply(self.dual, 0.0)
            multiply(m, 0.0)
            v.energy, self.chaser.v.held = 0.0, 0
            v.baseline = -0.5 * (window.low + window.high) * (self.constant > 0.0)
        v.width = window.high - window.low
        loss -= v.baseline
        bound = max(abs(window.low + v.baseline), abs(window.high + v.baseline)) or 1.0
        for i in range(len(self.x)):
            w[i] = (turn.point[i] - body.centre[i]) / body.sides[i]
        w[len(self.x)] = self.constant
        error = loss - dot(w, m)
        if not math.isnan(turn.notes[0]):
            add_scaled(self.dual, 1.0, m)
            add_scaled(self.dual, body.axes * error, turn.notes)
            v.energy += error * error
        # Rewards seen so far may understate the loss vector.
        radius = (
            bound / body.inradius * (1.0 if self.scale.declared else 3.0) * (1.0 + self.constant)
        )
        if self.kind == _GRADIENT:
            add_scaled(m, error / (4.0 * (len(self.x) if body.norm == MAXIMUM else 1.0)), w)
            onto_ball(m, radius)
        elif self.kind == _PROJECTION:
            onto_slice(m, w, loss, radius)
        elif self.kind == _CHASING:
            self.chaser.chase(m, w, loss, radius)
        tuned = 0.5 * math.sqrt(math.log(window.count + 1.0) / (1.0 + v.energy / bound**2))
        rate = (self.rate or min(0.25, tuned) / body.axes) / bound
        for i in range(len(self.x)):
            w[i] = -rate * (self.dual[i] + m[i])
        body.barrier.invert(w[: len(self.x)], self.x)
        return False
