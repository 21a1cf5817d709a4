"""Bayesian regression with a link: exact online steps, and refits that learn the prior."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints
from regretless.models.model import Request
from regretless.numerics import ridge
from regretless.numerics.jit import kernels
from regretless.numerics.scale import Scale
from regretless.numerics.state import Array, PerArm, Scalars, Scratch, full, view, zeros
from regretless.numerics.vectors import add_scaled, dot, logistic
from regretless.spaces.space import Task

# Keeps a confident mistake from being ignored.
_LEAST_CURVATURE = 0.005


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


class Prior(NamedTuple):
    """A precision matrix, or its diagonal, with no links between its `groups` of weights.

    Each group's variance is scaled by a learnt strength, between `least` and `most`.
    """

    precision: Floats
    groups: Ints
    least: Floats
    most: float = 1e6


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
    `ceiling` is the prior's D, above which forgetting cannot lift a factor's.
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

    def observe(self, reward: float) -> float:
        """Record a reward, and return the value to learn from."""
        v = self.v
        reward = self.scale.observe(reward)
        v.low, v.high = min(v.low, reward), max(v.high, reward)
        if self.scale.v.count == 1.0 and v.centred and not self.logistic:
            v.offset = reward
        return reward

    def absorb(self, block: int, x: Floats, prediction: float, reward: float) -> float:
        """Take one online step, leaving its direction in `gain`. Return the reward's variance."""
        v, factor = self.v, self.factor[block]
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
            noise = 1.0 / max(logistic(z) * logistic(-z), _LEAST_CURVATURE)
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

    # The rest runs in Python.

    def learnt(self) -> tuple[Array, ...]:
        """Return the arrays that a refit writes."""
        return self.weights, self.factor, self.ceiling, self.strengths, view(self.v)

    def seconds(self, rows: int, passes: int) -> float:
        """Return about how long so many passes of `refit` take on one core."""
        blocks, size = self.weights.shape
        solves = min(blocks, rows) + 1
        each = rows * size * (1e-8 + 4e-11 * size) + solves * size**2 * (6e-9 + 2e-11 * size)
        return float(1e-3 + passes * each)

    def refit(
        self,
        features: Floats,
        rewards: Floats,
        importance: Floats,
        blocks: Ints,
        prior: Prior,
        guesses: Floats,
        sweeps: int = 1,
    ) -> float:
        """Fit afresh, after `sweeps` of MacKay's update of the prior. Return the log evidence.

        A logistic fit takes one Newton step from `guesses`, the old fit's predictions.
        """
        v, rounds = self.v, importance.sum()
        order = np.argsort(blocks, kind="stable")
        tried, starts = np.unique(blocks[order], return_index=True)
        groups = np.split(order, starts[1:])
        if v.centred:
            # Each arm counts alike, or the offset would sit at the favourite's mean.
            base = np.mean([np.average(rewards[rows], weights=importance[rows]) for rows in groups])
            v.offset = float(base)
            if self.logistic:
                share = ((base - v.low) / (v.high - v.low) * rounds + 0.5) / (rounds + 1)
                v.offset = math.log(share / (1 - share))
        targets = rewards - v.offset
        if self.logistic:
            q = 1 / (1 + np.exp(-np.clip(guesses, -30, 30)))
            curvature = np.maximum(q * (1 - q), _LEAST_CURVATURE)
            step = ((rewards - v.low) / (v.high - v.low) - q) / curvature
            targets, importance = guesses - v.offset + step, importance * curvature
        root = np.sqrt(importance)
        data = [(features[rows] * root[rows, None], targets[rows] * root[rows]) for rows in groups]
        # Gram matrices are kept between sweeps only while they fit in little memory.
        small = len(data) * features.shape[1] ** 2 < 2e7
        grams = [x.T @ x if small else None for x, _ in data]
        total = float(importance @ targets**2)
        sweeps = 0 if self.ridge or len(rewards) < 8 or not total else sweeps
        for sweep in range(sweeps + 1):
            precision = (prior.precision.T / self.strengths[prior.groups]).T
            if self.ridge:
                precision = self.ridge * (
                    prior.precision if precision.ndim == 2 else np.ones(len(precision))
                )
            matrix = np.diag(precision) if precision.ndim == 1 else precision
            last = sweep == sweeps
            if last:
                _, empty, blank = _solve(matrix, np.zeros(len(matrix)))
                self.weights[:], self.factor[:] = 0.0, _pack(empty)
                self.ceiling[:] = self.factor[0, ridge.diagonal(len(matrix))]
            freedom, energy = np.zeros((2, len(matrix)))
            residual, volume = total, 0.0
            for block, (x, y), gram in zip(tried, data, grams, strict=True):
                moment = y @ x
                weights, upper, log_det = _solve(
                    (x.T @ x if gram is None else gram) + matrix, moment
                )
                residual -= float(weights @ moment)
                if last:
                    self.weights[block], self.factor[block] = weights, _pack(upper)
                    volume += log_det - blank
                elif precision.ndim == 1:
                    freedom += 1 - precision * (upper**2).sum(axis=1)
                    energy += precision * weights**2
                else:
                    freedom += 1 - (upper * (precision @ upper)).sum(axis=1)
                    energy += weights * (precision @ weights)
            residual = max(residual, 1e-9 * total, 1e-300)
            if not last:
                noise = 1.0 if self.logistic else self.sigma**2 or residual / rounds
                size = len(self.strengths)
                signal = np.bincount(prior.groups, energy, size) / noise
                ratio = (signal + 2) / (np.bincount(prior.groups, freedom, size) + 2)
                self.strengths[:] = np.clip(self.strengths * ratio, prior.least, prior.most)
        v.squares, v.rounds = residual, rounds
        self.updated[:] = self.scale.v.count
        return -0.5 * (volume + (residual if self.logistic else rounds * math.log(residual)))


def _solve(precision: Floats, moment: Floats) -> tuple[Floats, Floats, float]:
    """Return the weights, an upper triangular root of the covariance, and ln det precision."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    root, failed = dpotrf(precision)
    jitter = 1e-14
    while failed and jitter < 10:  # Rounding has hidden the prior.
        root, failed = dpotrf(precision + np.diag(jitter * precision.diagonal()))
        jitter *= 100
    upper = dtrtri(root)[0]
    return upper @ (moment @ upper), upper, 2 * float(np.log(root.diagonal()).sum())


def _pack(upper: Floats) -> Floats:
    scales = upper.diagonal()
    packed: Floats = (upper / scales).T[np.tri(len(upper), dtype=bool)]
    packed[ridge.diagonal(len(upper))] = scales**2
    return packed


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
        logistic=form.logistic,
        ridge=penalty,
        sigma=form.sigma or 0.0,
        forgetting=math.log(2) / (form.half_life or math.inf),
        width_factor=request.width,
        confidence=2 * math.log(1 / request.delta) if request.theory else 0.0,
    )
    fit.factor[:, ridge.diagonal(size)] = fit.ceiling
    return fit
