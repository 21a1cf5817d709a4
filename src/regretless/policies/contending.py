"""Playing each action about as often as its error leaves it in contention."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.models.model import Errors
from regretless.numerics.jit import kernel, kernels
from regretless.numerics.vectors import add_scaled, decay, highest, larger
from regretless.spaces.space import Turn


class _Constants(NamedTuple):
    """An action z errors behind the leader has the weight exp(-z (`slope` + `bend` z))."""

    slope: float = 2.5
    bend: float = 0.5
    steeper: float = 10.0  # What full clarity adds to the slope,
    optimism: float = 2.0  # and the errors that it adds to each estimate.
    probes: float = 1.3  # Their share, times sqrt(t).
    spared: float = 0.75  # The part of them that full clarity spares.
    clear: float = 0.5  # The gap, over the noise, at which the choice is half clear.
    least: float = 1e-9  # The weight of any allowed action.


_CHOSEN = _Constants()


@kernel
def clarity(turn: Turn, scores: Floats, noise: float) -> float:
    """Return from 0, where the usual gap to the leader is lost in the noise, to 1."""
    best, summed, choices = -math.inf, 0.0, turn.choices(len(scores))
    for arm in range(len(scores)):
        if turn.allows(arm):
            best, summed = larger(best, scores[arm]), summed + scores[arm]
    square = ((choices * best - summed) / (larger(choices - 1.0, 1.0) * noise)) ** 2
    return square / (1.0 + square) if square < 1e100 else 1.0


@kernels
class Contending(NamedTuple):
    """Where gaps are clear, one try settles a doubt, so optimism takes the place of chance.

    Errors rest on learnt priors, which may be wrong. So each action is probed too, the more the
    longer its gap would take to measure.
    """

    model: Errors

    def mix(self, turn: Turn, out: Floats) -> None:
        model, c = self.model, _CHOSEN
        scores = model.estimate(turn)
        errors, noise = model.errors(turn), model.noise()
        clear = clarity(turn, scores, c.clear * noise)
        add_scaled(scores, c.optimism * clear, errors)
        best, slope = highest(turn.bar(scores)), c.slope + c.steeper * clear
        probe = c.probes * (1.0 - c.spared * clear) / math.sqrt(model.scale.v.count + 1.0)
        probe /= turn.choices(len(out))
        for arm in range(len(out)):
            gap = min(best - scores[arm], 1e150)
            z = min(gap, 1e3 * errors[arm] + 1e-297) / (errors[arm] + 1e-300)
            weight = decay(z * (slope + c.bend * z)) + probe / (1.0 + min(gap / noise, 1e9) ** 2)
            out[arm] = turn.allows(arm) * (min(weight, 1.0) + c.least)
