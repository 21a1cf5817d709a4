"""Bayesian regression with a link, learnt by exact online steps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from regretless.base import limits
from regretless.base.arrays import Floats
from regretless.models.model import Request
from regretless.numerics import ridge
from regretless.numerics.jit import kernels
from regretless.numerics.scale import Scale
from regretless.numerics.state import Array, PerArm, Scalars, Scratch, full, view, zeros
from regretless.numerics.vectors import add_scaled, dot, logistic
from regretless.spaces.space import Task, Turn

#: Keeps a confident mistake from being ignored.
LEAST_CURVATURE = 0.005


@dataclass(frozen=True)
class Form:
    """A regression's settings. `raw` takes features and rewards as they come."""

    ridge: float | None
    sigma: float | None
    half_life: float | None
    landmarks: int = 0
    raw: bool = False
    intercept: bool = True
    logistic: bool = False
    shrinks: bool = False
    basis: Floats | None = None


class _Summary(Scalars):
    low: float
    high: float
    centred: int
    offset: float = 0.0
    squares: float = 0.0
    rounds: float = 0.0
    guess: float = 0.0


@kernels
class Fit(NamedTuple):
    """One regression for each block: a block for each arm, or a single shared one.

    Covariances are in units of the noise variance. Predictions are `v.offset` plus weights times
    features: in reward units, or logits of the reward's place between `v.low` and `v.high`.
    `ceiling` is the prior's D, above which forgetting cannot lift a factor's. `latest` is the
    prediction that the last reward met.
    """

    weights: PerArm
    factor: PerArm
    updated: PerArm
    log_volume: PerArm
    ceiling: Floats
    strengths: Floats
    v: _Summary
    scale: Scale
    gain: Scratch
    latest: Scratch
    logistic: bool
    ridge: float
    sigma: float
    forgetting: float
    width_factor: float
    confidence: float

    def predict(self, block: int, x: Floats) -> float:
        return float(self.v.offset + dot(x, self.weights[block]))

    def inflation(self, block: int) -> float:
        if self.forgetting == 0.0:
            return 1.0
        return math.exp(min(self.forgetting * (self.scale.v.count - self.updated[block]), 5.0))

    def variance(self, block: int, x: Floats) -> float:
        return ridge.variance(self.factor[block], x) * self.inflation(block)

    def noise(self) -> float:
        """Return the noise's deviation on the scale of predictions."""
        if self.logistic:
            return 1.0
        if self.sigma > 0.0:
            return self.sigma
        guess = self.v.guess or self.scale.deviation()
        return math.sqrt((self.v.squares + 2.0 * guess * guess) / (self.v.rounds + 2.0))

    def radius(self, block: int) -> float:
        """Return the confidence width for a unit variance. The theory takes |weights| <= range."""
        if self.confidence == 0.0:
            return self.width_factor * 2.0 * self.noise()
        unit = 1.0 if self.logistic else self.scale.width()
        sigma = 1.0 if self.logistic else self.sigma or unit / 2.0
        width = sigma * math.sqrt(self.log_volume[block] + self.confidence)
        return self.width_factor * (width + math.sqrt(self.ridge) * unit)

    def to_rewards(self, scores: Floats) -> Floats:
        if self.logistic:
            for i in range(len(scores)):
                scores[i] = self.v.low + (self.v.high - self.v.low) * logistic(scores[i])
        return scores

    def observe(self, turn: Turn, reward: float) -> float:
        """Record a reward, and return the value to learn from."""
        v = self.v
        if turn.age:
            self.scale.retract(turn.replaces)
        reward = self.scale.observe(reward)
        v.low, v.high = min(v.low, reward), max(v.high, reward)
        if self.scale.v.count == 1.0 and v.centred and not self.logistic:
            v.offset = reward
        return reward

    def absorb(self, turn: Turn, block: int, x: Floats, prediction: float, reward: float) -> float:
        """Take one online step, leaving its direction in `gain`. Return the reward's variance."""
        v, factor = self.v, self.factor[block]
        self.latest[0] = prediction
        if turn.age:
            return self.correct(block, x, prediction, turn.replaces, reward)
        if self.forgetting > 0.0:
            inflation = self.inflation(block)
            for j in range(len(x)):
                at = j * (j + 3) // 2
                factor[at] = min(factor[at] * inflation, self.ceiling[j])
            self.updated[block] = self.scale.v.count
        noise, step = 1.0, 0.0
        if self.logistic:  # Newton's method finds the posterior's mode along x.
            prior, z = ridge.variance(factor, x), prediction
            target = (reward - v.low) / (v.high - v.low)
            for _ in range(8):
                q = logistic(z)
                move = (prior * (target - q) - z + prediction) / (1.0 + prior * q * (1.0 - q))
                z += min(max(move, -2.0), 2.0)
            noise = 1.0 / max(logistic(z) * logistic(-z), LEAST_CURVATURE)
            step = (z - prediction) / prior
        spread = ridge.absorb(factor, x, noise, self.gain)
        if not self.logistic:
            step = (reward - prediction) / spread
            v.squares += step * (reward - prediction)
            v.rounds += 1.0
        if self.confidence > 0.0:
            self.log_volume[block] += math.log(spread / noise)
        add_scaled(self.weights[block], step, self.gain)
        return spread

    def correct(self, block: int, x: Floats, prediction: float, old: float, new: float) -> float:
        """Change a reward that has been learnt. It moves the weights, and adds no information."""
        v, step = self.v, new - old
        ridge.absorb(self.factor[block], x, ridge.NO_INFORMATION, self.gain)
        if self.logistic:  # Damped by the most that the link can bend.
            step /= (v.high - v.low) * (1.0 + 0.25 * dot(x, self.gain))
        else:
            change = step * (new + old - 2.0 * prediction - step * dot(x, self.gain))
            v.squares = max(v.squares + change, 0.0)
        add_scaled(self.weights[block], step, self.gain)
        return ridge.NO_INFORMATION

    def learnt(self) -> tuple[Array, ...]:
        """Return the arrays that a refit writes. Runs in Python."""
        return self.weights, self.factor, self.ceiling, self.strengths, view(self.v)


def start_fit(task: Task, request: Request, form: Form, blocks: int, size: int, groups: int) -> Fit:
    low, high = task.ends
    penalty = form.ridge or (1.0 if request.theory else 0.0)
    limits.check(
        4 * blocks * size * (size + 3), limits.STATE_BYTES, "bytes for these features and arms"
    )
    fit = Fit(
        weights=zeros(blocks, size),
        factor=zeros(blocks, size * (size + 1) // 2),
        updated=zeros(blocks),
        log_volume=zeros(blocks),
        ceiling=full(size, 1 / (penalty or 1.0)),
        strengths=full(groups, 1.0),
        v=_Summary(low=low, high=high, centred=not form.raw),
        scale=task.scale(),
        gain=zeros(size),
        latest=zeros(1),
        logistic=form.logistic,
        ridge=penalty,
        sigma=form.sigma or 0.0,
        forgetting=math.log(2) / (form.half_life or math.inf),
        width_factor=request.width,
        confidence=2 * math.log(1 / request.delta) if request.theory else 0.0,
    )
    fit.factor[:, ridge.diagonal(size)] = fit.ceiling
    return fit
