"""The terms of an additive model: what is present in a context, or in an action's features."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.features.tokens import VALUE_BITS
from regretless.numerics.hooks import checks
from regretless.numerics.jit import kernels, subroutine
from regretless.numerics.random import split, u64
from regretless.numerics.state import Scalars, Scratch, Unsaved, zeros
from regretless.numerics.table import coded

#: The most terms that one number has.
TERMS_A_NUMBER = 4
_SAMPLE, _KNOTS = 64, 5
# The knots' ranks lie a deviation apart, if the number is normal.
_RANKS = (0.03, 0.16, 0.5, 0.84, 0.97)
_COUNT, _OUTSIDE, _LEVELS, _GAIN = range(_KNOTS, _KNOTS + 4)
# Numbers that first appear together share the prior of so many.
_FULL_GAIN = 16.0
# In a larger crowd than this, such as an embedding, each has only a slope.
_CURVED = 128.0
_SLOPE, _CURVE, _LEVEL, _CATEGORY = range(4)


class _Moves(Scalars):
    moves: int = 0


@kernels
class Sketches(NamedTuple):
    """For each number, knots at quantiles of a uniform sample of its values.

    They settle once the sample is full, so that what was learnt at them stays true. At each
    doubling of the count they move again if the values have left them behind.
    """

    knots: Floats
    samples: Floats
    v: _Moves

    def observe(self, row: int, value: float, crowd: float) -> None:
        """`crowd` is how many numbers are being seen for the first time."""
        knots = self.knots[row]
        count = int(knots[_COUNT]) + 1
        knots[_COUNT] = count
        knots[_OUTSIDE] += not knots[0] <= value <= knots[_KNOTS - 1]
        draw = int(split(u64(count), 0) >> 33) % count if count > _SAMPLE else count - 1
        if draw < _SAMPLE:
            self.samples[row, draw] = value
        if count == 1:
            knots[_GAIN] = math.sqrt(min(_FULL_GAIN / crowd, 1.0))
        if count & (count - 1) == 0:
            if count <= _SAMPLE or knots[_OUTSIDE] > count / 8:
                _place_knots(knots, self.samples[row][:count])
                self.v.moves += 1
            knots[_OUTSIDE] = 0.0

    def is_new(self, row: int) -> bool:
        return bool(self.knots[row, _COUNT] == 0.0)

    def is_sound(self) -> bool:
        """Runs in Python."""
        counts = self.knots[:, _COUNT]
        return bool(np.isfinite(self.knots).all() and ((counts >= 0) & (counts < 2**53)).all())


checks.add(Sketches)


@subroutine
def _place_knots(knots: Floats, sample: Floats) -> None:
    for i in range(1, len(sample)):
        while i and sample[i - 1] > sample[i]:
            sample[i - 1], sample[i] = sample[i], sample[i - 1]
            i -= 1
    levels = 1
    for i in range(1, len(sample)):
        levels += sample[i] != sample[i - 1]
    for knot in range(_KNOTS):
        knots[knot] = sample[int(_RANKS[knot] * len(sample))]
    knots[_LEVELS] = levels if 2 * levels <= len(sample) else 0.0


def start_sketches(numbers: int) -> Sketches:
    return Sketches(zeros(numbers, _GAIN + 1), zeros(numbers, _SAMPLE), _Moves())


class _Count(Scalars):
    count: int = 0


@kernels
class Terms(NamedTuple):
    """Each term has a code, a size and the code of its key. A key's terms share a prior.

    `purpose` keeps the codes of contexts apart from those of actions.
    """

    codes: Unsaved[Ints]
    keys: Unsaved[Ints]
    sizes: Scratch
    v: Unsaved[_Count]
    purpose: int

    def add(self, name: int, kind: int, value: int, size: float) -> None:
        at, key = self.v.count, coded(4 * name + kind, self.purpose)
        self.codes[at], self.keys[at], self.sizes[at] = coded(key, value), key, size
        self.v.count += 1

    def add_category(self, token: float) -> None:
        self.add(int(token) >> VALUE_BITS, _CATEGORY, int(token), 1.0)

    def add_constant(self) -> None:
        self.add(-1, _SLOPE, 0, 1.0)

    def add_number(self, name: int, knots: Floats, value: float) -> None:
        """Add a slope, the two nearest knots of a curve, and a level if it has few values."""
        _add_number(self, name, knots, value)


@subroutine
def _add_number(terms: Terms, name: int, knots: Floats, value: float) -> None:
    if knots[_COUNT] < 2.0:
        return
    place, low, high = 0.0, knots[0], knots[_KNOTS - 1]
    for knot in range(_KNOTS - 1):
        before, after = knots[knot], knots[knot + 1]
        if after > before:
            place += min(max((value - before) / (after - before), 0.0), 1.0)
        else:
            place += 0.5 * ((value > before) + (value >= before))
    slope, beyond = place - 0.5 * (_KNOTS - 1), max(low - value, value - high)
    if beyond > 0.0:
        slope += math.copysign(1.5 * beyond / (beyond + 0.375 * (high - low)), value - low)
    terms.add(name, _SLOPE, 0, knots[_GAIN] * slope)
    if knots[_GAIN] ** 2 * _CURVED < _FULL_GAIN:
        return
    if knots[_LEVELS]:
        terms.add(name, _LEVEL, int(np.float64(value + 0.0).view(np.int64) >> 1), knots[_GAIN])
    if not 0.0 < knots[_LEVELS] <= _KNOTS:
        knot = min(int(place), _KNOTS - 2)
        terms.add(name, _CURVE, knot, knots[_GAIN] * (knot + 1 - place))
        terms.add(name, _CURVE, knot + 1, knots[_GAIN] * (place - knot))


def category_code(token: float, purpose: int) -> int:
    """Return the code of the term that `add_category` would add."""
    terms = start_terms(1, purpose)
    terms.add_category(token)
    return int(terms.codes[0])


def start_terms(room: int, purpose: int) -> Terms:
    codes, keys = (zeros(room, dtype=np.int64) for _ in range(2))
    return Terms(codes, keys, zeros(room), _Count(), purpose)
