"""Each arm's noise, measured so that a lone spike counts as noise and a lasting jump does not."""

import math
from typing import NamedTuple

from regretless.numerics.jit import kernels
from regretless.numerics.state import PerArm, Scalars, zeros
from regretless.numerics.vectors import decay, larger


class _Constants(NamedTuple):
    excursion: float = 40.0  # How far to discount a peak that two changes could explain.
    memory: float = 10.0  # In changes.
    known: float = 300.0  # The pulls at which an arm counts half towards the pooled figures.
    pooling: float = 10.0  # The pooled variance is worth so many pulls, and one more rare event.
    rise: float = 2 / 3  # The share of a higher mean's extra variance that a divergence counts.
    tail: float = 3.0  # How far one outlier may raise the size of a rare event.


_CHOSEN = _Constants()
_COUNT, _SIZE, _SQUARE, _SIGNED_SQUARE, _SIGNED_CUBE = range(5)


class _Pooled(Scalars):
    """`event` is the size of the rare, high rewards that make up the mean, or else 0."""

    variance: float = 1.0
    event: float = 0.0
    weight: float = 1.0


@kernels
class Noise(NamedTuple):
    """A peak is a step followed by one back. Its size is their harmonic mean.

    `peaks` sums powers of those sizes, with a dip's sign negative. An arm's deepest dip, or a peak
    that is far taller than any other, is held apart as a `lone` square: it counts for that arm,
    but says nothing of the others until it recurs.
    """

    previous: PerArm
    steps: PerArm
    waits: PerArm
    peaks: PerArm
    lone: PerArm
    v: _Pooled

    def observe(
        self, arm: int, reward: float, pulls: float, changes: float, usual: float, span: float
    ) -> None:
        """`changes` is how many are expected since the arm's last pull.

        The step to an arm's first reward, which may be its only large one, is from the `usual` one.
        `span` is that of the rewards, without a lone spike.
        """
        step = reward - self.previous[arm]
        if pulls > 1.0:
            before = self.steps[arm] if pulls > 2.0 else (self.previous[arm] - usual or -step)
            size = 2.0 * before * (step / (step - before)) if step * before < 0.0 else 0.0
            weight = decay(_CHOSEN.excursion * changes * self.waits[arm])
            self.add(arm, size, weight, 1.0 / (1.0 + changes / _CHOSEN.memory), span)
            self.peaks[arm, _COUNT] += weight
        self.previous[arm], self.steps[arm], self.waits[arm] = reward, step, changes

    def add(self, arm: int, peak: float, weight: float, kept: float, span: float) -> None:
        """Fade an arm's sums, and add a peak to all but the count."""
        peaks, size = self.peaks[arm], abs(peak)
        square, held = weight * size * size, kept * self.lone[arm]
        if not 0.0 <= peak <= 2.0 * span and square > held:
            square, held, size = held, square, math.sqrt(held)
        self.lone[arm], signed = held, math.copysign(square, peak)
        peaks[_COUNT] *= kept
        peaks[_SIZE] = kept * peaks[_SIZE] + weight * size
        peaks[_SQUARE] = kept * peaks[_SQUARE] + square
        peaks[_SIGNED_SQUARE] = kept * peaks[_SIGNED_SQUARE] + signed
        peaks[_SIGNED_CUBE] = kept * peaks[_SIGNED_CUBE] + signed * size

    def pool(self, vague: float) -> None:
        """Average over the arms. `vague` is the variance to assume until there are peaks."""
        v, count, size, square, signed_square, signed_cube, pulls = (
            self.v,
            0.0,
            0.0,
            0.0,
            0.0,
            0.0,
            1.0,
        )
        for arm in range(len(self.peaks)):
            peaks = self.peaks[arm]
            weight = 1.0 / (peaks[_COUNT] + _CHOSEN.known)
            pulls += peaks[_COUNT]
            count += weight * peaks[_COUNT]
            size += weight * peaks[_SIZE]
            square += weight * peaks[_SQUARE]
            signed_square += weight * peaks[_SIGNED_SQUARE]
            signed_cube += weight * peaks[_SIGNED_CUBE]
        weight = 1.0 / (_CHOSEN.known * pulls * pulls)
        v.variance = (square + weight * vague) / (count + weight)
        event = min(signed_cube / square, _CHOSEN.tail * signed_square / size) if size else 0.0
        v.event = larger(event, 0.0)
        v.weight = _CHOSEN.pooling + v.event * v.event / v.variance

    def variance(self, arm: int, shortfall: float) -> float:
        """Return the variance that an arm would have if its mean were higher by `shortfall`.

        Where rewards are rare, an unlucky arm also looks steady, and would be written off.
        """
        v, count, square = self.v, self.peaks[arm, _COUNT], self.peaks[arm, _SQUARE]
        square += self.lone[arm]
        pooled = (square + v.weight * v.variance) / (count + v.weight)
        return float(larger(pooled, square / (count + 1.0)) + _CHOSEN.rise * v.event * shortfall)


def start_noise(arms: int) -> Noise:
    return Noise(zeros(arms), zeros(arms), zeros(arms), zeros(arms, 5), zeros(arms), _Pooled())
