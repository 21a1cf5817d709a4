"""Fitting a regression afresh from its rows, and learning its prior from the evidence."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.models.fit import LEAST_CURVATURE, Fit
from regretless.numerics import ridge
from regretless.numerics.cholesky import inverse_roots, triangle
from regretless.numerics.jit import entry

# A block with many times fewer rows than weights is solved in the space of its rows, if it has
# enough weights for that to pay. Its factor then comes from an online step for each row.
_FEW_ROWS, _MANY_WEIGHTS = 0.5, 64
_FEW_STEPS, _VERY_MANY_WEIGHTS = 0.1, 256
# Other blocks are solved together, in stacks of matrices with up to this many entries.
_STACK = 2**15


class Prior(NamedTuple):
    """A precision matrix: the square `linked` for the first weights, then the diagonal `apart`.

    It has no links between its `groups` of weights. Each group's variance is scaled by a learnt
    strength, between `least` and `most`, and by its `trust`, which evidence can make up for.
    Each block has a say in them by its `voices`, or else in full.
    """

    linked: Floats
    apart: Floats
    groups: Ints
    least: Floats
    most: float = 1e6
    trust: Floats | float = 1.0
    voices: Floats | None = None


@dataclass
class _Precision:
    """The prior at some strengths."""

    linked: Floats
    apart: Floats

    @functools.cached_property
    def root(self) -> Floats:
        root: Floats = inverse_roots(self.linked[None])[0]
        return root

    @functools.cached_property
    def packed(self) -> Floats:
        known, size = len(self.linked), len(self.linked) + len(self.apart)
        packed = np.zeros(size * (size + 1) // 2)
        packed[: known * (known + 1) // 2] = _pack(self.root[None])[0]
        packed[ridge.diagonal(size)[known:]] = 1 / self.apart
        return packed

    @functools.cached_property
    def log_det(self) -> float:
        return float(np.log(self.apart).sum() - 2 * np.log(self.root.diagonal()).sum())

    def times(self, rows: Floats) -> Floats:
        known = len(self.linked)
        if not len(self.apart):
            return rows @ self.linked
        product: Floats = rows * np.concatenate([np.ones(known), self.apart])
        product[:, :known] = rows[:, :known] @ self.linked
        return product

    def solve(self, rows: Floats) -> Floats:
        known = len(self.linked)
        spread: Floats = rows / np.concatenate([np.ones(known), self.apart])
        spread[:, :known] = rows[:, :known] @ self.root.T @ self.root
        return spread

    def added_to(self, grams: list[Floats]) -> Floats:
        known, totals = len(self.linked), np.array(grams)
        totals[:, :known, :known] += self.linked
        totals.reshape(len(grams), -1)[:, :: len(grams[0]) + 1][:, known:] += self.apart
        return totals


class _Block:
    """One regression's rows, each already times the root of its importance.

    Its `voice` is how far it counts in learning the prior.
    """

    def __init__(self, index: int, x: Floats, y: Floats, keeps_gram: bool) -> None:
        self.index, self.x, self.y, self.moment = index, x, y, y @ x
        self._keeps_gram, self.voice = keeps_gram, 1.0
        self._gram: Floats | None = None

    def gram(self) -> Floats:
        gram = self.x.T @ self.x if self._gram is None else self._gram
        self._gram = gram if self._keeps_gram else None
        return gram


class _Solved(Protocol):
    """Some blocks' posteriors. `explained` is the part of their squared rewards that is fitted."""

    indices: list[int]
    weights: Floats
    explained: float

    def freedom(self) -> Floats:
        """Return how far the data rather than the prior decides each weight, over all blocks."""

    def write(self, factors: Floats) -> float:
        """Write the factors, and return by how much the data raises ln det of the precisions."""


class _ByWeights:
    def __init__(self, blocks: list[_Block], precision: _Precision) -> None:
        self.indices, self._precision = [block.index for block in blocks], precision
        self._voices = np.array([block.voice for block in blocks])
        self._roots = inverse_roots(precision.added_to([block.gram() for block in blocks]))
        halfway = self._roots @ np.array([block.moment for block in blocks])[:, :, None]
        self.weights: Floats = (halfway.swapaxes(1, 2) @ self._roots)[:, 0]
        self.explained = float(np.vdot(halfway, halfway))

    def freedom(self) -> Floats:
        size = self._roots.shape[2]
        rows = self._roots.reshape(-1, size)
        decided: Floats = self._voices.repeat(size) @ (rows * self._precision.times(rows))
        return float(self._voices.sum()) - decided

    def write(self, factors: Floats) -> float:
        factors[self.indices] = _pack(self._roots)
        log_dets = -2 * float(np.log(self._roots.diagonal(0, 1, 2)).sum())
        return log_dets - len(self.indices) * self._precision.log_det


class _ByRows:
    def __init__(self, block: _Block, precision: _Precision) -> None:
        self.indices, self._x, self._precision = [block.index], block.x, precision
        spread, self._voice = precision.solve(block.x), block.voice
        self._root = inverse_roots((np.eye(len(spread)) + spread @ block.x.T)[None])[0]
        self._gains = self._root @ spread
        self.weights: Floats = (self._root @ block.y)[None] @ self._gains
        self.explained = float(self.weights[0] @ block.moment)

    def freedom(self) -> Floats:
        freedom: Floats = np.einsum("ij,ij->j", self._gains, self._root @ self._x)
        return self._voice * freedom

    def write(self, factors: Floats) -> float:
        factor = factors[self.indices[0]]
        factor[:] = self._precision.packed
        _absorb_all(factor, np.ascontiguousarray(self._x), np.empty(self._x.shape[1]))
        return -2 * float(np.log(self._root.diagonal()).sum())


def _solve(blocks: list[_Block], precision: _Precision, most_rows: float) -> Iterator[_Solved]:
    yield from (_ByRows(block, precision) for block in blocks if len(block.x) <= most_rows)
    others = [block for block in blocks if len(block.x) > most_rows]
    each = max(_STACK // (len(precision.linked) + len(precision.apart)) ** 2, 1)
    for start in range(0, len(others), each):
        yield _ByWeights(others[start : start + each], precision)


@entry
def _absorb_all(factor: Floats, rows: Floats, gain: Floats) -> None:
    for row in range(len(rows)):
        ridge.absorb(factor, rows[row], 1.0, gain)


def _pack(roots: Floats) -> Floats:
    size, scales = roots.shape[1], roots.diagonal(0, 1, 2)
    packed = (
        (roots / scales[:, :, None]).reshape(len(roots), -1).compress(triangle(size).ravel(), 1)
    )
    packed[:, ridge.diagonal(size)] = scales**2
    return np.asarray(packed, float)


def seconds(fit: Fit, rows: int, passes: int) -> float:
    """Return about how long a refit takes on one slow core, with so many passes over the blocks."""
    blocks, size = fit.weights.shape
    by_rows = blocks > 1 and size >= _VERY_MANY_WEIGHTS
    solves = min(blocks, rows / (_FEW_STEPS * size) if by_rows else rows)
    each = 5e-4 + 1e-8 * rows * size + solves * size**2 * (1e-8 + 2e-11 * size)
    return float(2e-8 * fit.factor.size + passes * each)


def fit_afresh(
    fit: Fit,
    features: Floats,
    rewards: Floats,
    importance: Floats,
    blocks: Ints | None,
    prior: Prior,
    guesses: Floats,
    sweeps: int = 1,
    weights_only: bool = False,
) -> float:
    """Fit after `sweeps` of MacKay's update of the prior, and return the log evidence.

    `blocks` gives each row's, if there are several. A logistic fit takes one Newton step from
    `guesses`, the old fit's predictions. `weights_only` is for a step that another will follow.
    """
    v, rounds = fit.v, float(importance.sum())
    if v.centred:
        # Each arm counts alike, or the offset would sit at the favourite's mean.
        codes = np.zeros(len(rewards), np.int64) if blocks is None else blocks
        masses = np.bincount(codes, importance)
        base = float(
            (np.bincount(codes, importance * rewards)[masses > 0] / masses[masses > 0]).mean()
        )
        v.offset = base
        if fit.logistic:
            share = ((base - v.low) / (v.high - v.low) * rounds + 0.5) / (rounds + 1)
            v.offset = math.log(share / (1 - share))
    targets = rewards - v.offset
    if fit.logistic:
        q = 1 / (1 + np.exp(-np.clip(guesses, -30, 30)))
        curvature = np.maximum(q * (1 - q), LEAST_CURVATURE)
        step = ((rewards - v.low) / (v.high - v.low) - q) / curvature
        targets, importance = guesses - v.offset + step, importance * curvature
    data = _split(features, targets, importance, blocks)
    if prior.voices is not None:
        for block in data:
            block.voice = prior.voices[block.index]
    total = float(importance @ targets**2)

    def left(explained: float) -> float:
        return max(total - explained, 1e-9 * total, 1e-300)

    size, groups = features.shape[1], len(fit.strengths)
    for _ in range(0 if fit.ridge or len(rewards) < 8 or not total else sweeps):
        precision, explained, (freedom, energy) = (
            _at_strengths(prior, fit),
            0.0,
            np.zeros((2, size)),
        )
        for solved in _solve(data, precision, _FEW_ROWS * size * (size >= _MANY_WEIGHTS)):
            explained += solved.explained
            freedom += solved.freedom()
            energy += np.einsum("ij,ij->j", solved.weights, precision.times(solved.weights))
        noise = 1.0 if fit.logistic else fit.sigma**2 or left(explained) / rounds
        signal = np.bincount(prior.groups, energy, groups) / noise
        ratio = (signal + 2) / (np.bincount(prior.groups, freedom, groups) + 2)
        fit.strengths[:] = np.clip(fit.strengths * ratio, prior.least, prior.most / prior.trust)
    precision, explained, volume = _at_strengths(prior, fit), 0.0, 0.0
    if weights_only:
        for solved in _solve(data, precision, 0):
            fit.weights[solved.indices] = solved.weights
        return -math.inf
    fit.ceiling[:] = np.concatenate([precision.root.diagonal() ** 2, 1 / precision.apart])
    if untried := list(set(range(len(fit.weights))) - {block.index for block in data}):
        fit.weights[untried], fit.factor[untried] = 0.0, precision.packed
    for solved in _solve(data, precision, _FEW_STEPS * size * (size >= _VERY_MANY_WEIGHTS)):
        fit.weights[solved.indices] = solved.weights
        explained, volume = explained + solved.explained, volume + solved.write(fit.factor)
    v.squares, v.rounds = left(explained), rounds
    fit.updated[:] = fit.scale.v.count
    return -0.5 * (volume + (v.squares if fit.logistic else rounds * math.log(v.squares)))


def voices(rewards: Floats, blocks: Ints) -> Floats:
    """A steady arm, such as one that has never paid, says nothing of the others' weights."""
    counts = np.maximum(np.bincount(blocks), 1)
    squares = np.bincount(blocks, (rewards - (np.bincount(blocks, rewards) / counts)[blocks]) ** 2)
    steady = not squares.sum() > 1e-20 * (rewards @ rewards)
    shares = counts if steady else squares * len(rewards) / squares.sum()
    heard: Floats = np.minimum((shares + 1) / counts, 1.0)
    return heard


def _split(x: Floats, y: Floats, importance: Floats, blocks: Ints | None) -> list[_Block]:
    if (importance != 1).any():
        root = np.sqrt(importance)
        x, y = x * root[:, None], y * root
    if blocks is None:
        return [_Block(0, x, y, True)]
    counts, order = np.bincount(blocks), np.argsort(blocks, kind="stable")
    # Gram matrices are kept between sweeps only while they fit in little memory.
    small = np.count_nonzero(counts) * x.shape[1] ** 2 < 2e7
    x, y, spans = x[order], y[order], itertools.pairwise([0, *counts.cumsum().tolist()])
    return [_Block(i, x[a:b], y[a:b], bool(small)) for i, (a, b) in enumerate(spans) if a < b]


def _at_strengths(prior: Prior, fit: Fit) -> _Precision:
    known = len(prior.linked)
    if fit.ridge:  # Without bumps that is the textbook's penalty.
        apart = prior.apart if known else np.ones(len(prior.apart))
        return _Precision(fit.ridge * prior.linked, fit.ridge * apart)
    strengths = (fit.strengths * prior.trust)[prior.groups]
    return _Precision(prior.linked / strengths[:known, None], prior.apart / strengths[known:])
