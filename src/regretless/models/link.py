"""The link from a score to a mean reward, chosen to suit the rewards."""

import math
from typing import NamedTuple

from regretless.numerics.jit import kernels, subroutine
from regretless.numerics.scale import Scale
from regretless.numerics.state import Scalars
from regretless.numerics.vectors import larger, logistic

LOGIT, LOG, IDENTITY = range(3)
# A few refunds do not end the log link.
_OTHER_SIGN = 0.05
# With fewer rewards than this, a change of link starts afresh.
_FEW = 32.0
_DWARFED = 1e5
# Some noise remains where the mean is all but zero: that of this part of the average reward.
_LEAST_MEAN = 0.15
_MOST_SCORE = 30.0


class _Linked(Scalars):
    kind: int = LOGIT
    origin: float = 0.0
    span: float = 1.0
    offset: float = 0.0
    weight: float = 1.0
    outcomes: int = 0
    gains: float = 0.0
    losses: float = 0.0
    zeros: float = 0.0
    window: float = 0.0


@kernels
class Link(NamedTuple):
    """The mean is `origin` + `span` f(`offset` + score), with f the logistic, exp or the identity.

    It is the logistic while rewards have two values, then exp while they have one sign. At a
    change, the mean reward keeps its score and its information, which is what `weight` is for. The
    span may be negative, as it is for losses, and a higher score is then worse.
    """

    v: _Linked
    scale: Scale

    def observe(self, reward: float) -> bool:
        """Follow a reward that `scale` has had. Return whether what was learnt must go."""
        v, scale = self.v, self.scale
        v.gains += larger(reward, 0.0)
        v.losses += larger(-reward, 0.0)
        v.zeros += reward == 0.0
        window = scale.v.high - scale.v.low
        afresh, v.window = scale.has_shrunk(v.window) or 0.0 < _DWARFED * v.window < window, window
        one_sign = min(v.gains, v.losses) <= _OTHER_SIGN * max(v.gains, v.losses)
        if afresh:  # An early spike has been recognised, or all that went before is negligible.
            v.gains, v.losses = larger(scale.v.high, 0.0), larger(-scale.v.low, 0.0)
            _change(self, IDENTITY if v.gains * v.losses else LOG, True)
        elif v.kind != LOGIT:
            if v.kind == LOG and not (one_sign and scale.v.average * v.span > 0.0):
                afresh = _change(self, IDENTITY, False)
        elif v.outcomes == 0:
            v.origin, v.outcomes = reward, 1
        elif v.outcomes == 1 and reward != v.origin:
            v.span, v.outcomes = reward - v.origin, 2
        elif reward != v.origin and abs(reward - v.origin - v.span) > 1e-12 * abs(v.span):
            rare = scale.v.count < _FEW or (v.zeros > 0.5 * scale.v.count)
            afresh = _change(self, LOG if one_sign and rare else IDENTITY, False)
        return afresh

    def shape(self, score: float) -> tuple[float, float, float]:
        """Return f, its slope, and the information in a reward if the dispersion is 1."""
        v, z = self.v, self.v.offset + score
        if v.kind == IDENTITY:
            return z, 1.0, v.weight
        z = min(max(z, -_MOST_SCORE), _MOST_SCORE)
        if v.kind == LOGIT:
            f = logistic(z)
            return f, f * (1.0 - f), f * (1.0 - f)
        # The variance goes with the mean for rare rewards, and with its square for the others.
        f, power = math.exp(z), 2.0 - min(v.zeros / self.scale.v.count, 1.0)
        least = _LEAST_MEAN * larger(self.share(self.scale.v.average), 1e-6)
        return f, f, v.weight * f * f / math.exp(power * math.log(f + least))

    def mean(self, score: float) -> float:
        return float(self.v.origin + self.v.span * self.shape(score)[0])

    def tamed(self, score: float) -> float:
        """Return a score whose mean does not lie beyond every reward, as exp's can by far."""
        if self.v.kind != LOG:
            return score
        most = larger(self.share(self.scale.v.low), self.share(self.scale.v.high))
        return float(min(score, math.log(larger(most, 1e-12)) - self.v.offset))

    def share(self, reward: float) -> float:
        """Return a reward on the scale of f."""
        return float((reward - self.v.origin) / self.v.span)

    def usual(self) -> float:
        """Return the score of the average reward."""
        v, f, count = self.v, self.share(self.scale.v.average), self.scale.v.count
        if v.kind == LOGIT:
            f = (larger(f, 0.0) * count + 0.5) / (larger(1.0 - f, 0.0) * count + 0.5)
        return float((f if v.kind == IDENTITY else math.log(larger(f, 1e-12))) - v.offset)

    def unit(self) -> float:
        """Return the squared size of a large effect on the score."""
        if self.v.kind == LOGIT:
            return 1.0
        if self.v.kind == IDENTITY:
            return float((self.scale.deviation() / self.v.span) ** 2)
        return float(min((self.scale.deviation() / self.scale.v.average) ** 2, 1.0))

    def resume(self) -> None:
        """Suit the rewards that `scale` has had from another model. Runs in Python."""
        v, window = self.v, self.scale.v
        low, high, average, count = window.low, window.high, window.average, window.count
        most = count * (average - low) * (high - average)
        v.gains, v.losses, v.window = count * max(high, 0.0), count * max(-low, 0.0), high - low
        if window.squares >= (1.0 - 1e-6) * most:  # Only two values can vary as much.
            v.origin, v.span, v.outcomes = low, high - low or 1.0, 1 + (high > low)
            return
        v.zeros = (not low * high) * count * window.squares / (window.squares + count * average**2)
        _change(self, LOG if low * high >= 0.0 else IDENTITY, True)


@subroutine
def _change(link: Link, kind: int, afresh: bool) -> bool:
    v, scale, usual = link.v, link.scale, link.usual()
    _, slope, information = link.shape(usual)
    average, rise = scale.confine(scale.v.average), v.span * slope
    afresh |= scale.v.count < _FEW or (kind == LOG and rise * average <= 0.0)
    # The old link has no useful slope at an average that has all but left its range.
    afresh |= v.kind == LOG and link.share(average) < _LEAST_MEAN
    if afresh:
        usual, information, rise = 0.0, 1.0, scale.deviation()
    v.kind = kind if average else IDENTITY
    v.origin, v.span = (0.0, average) if v.kind == LOG else (average, rise)
    v.offset, v.weight = -usual, information
    return afresh


def start_link(scale: Scale) -> Link:
    return Link(_Linked(), scale)
