"""Playing each arm about as often as it may be the best, by a formula in closed form."""

import math
from typing import ClassVar, NamedTuple

from regretless.base.arrays import Floats
from regretless.models.changes import GUESSES, Beliefs, Outlook
from regretless.models.drifting import Drifting, start_drifting
from regretless.numerics.jit import kernels
from regretless.numerics.state import Scratch, zeros
from regretless.numerics.vectors import add_scaled, decay, larger, total
from regretless.policies.drawing import Drawing
from regretless.policies.guard import Guarded
from regretless.policies.state import State
from regretless.spaces.space import Task, Turn

# The least weight of an allowed arm, beside the leader's 1.
_LEAST = 1e-9


class Curiosity(NamedTuple):
    """A guess z deviations behind the leader counts for exp(-z (`slope` + `bend` z)).

    `checks` multiplies the rate at which arms are checked for a change that nothing has shown.
    """

    slope: float
    bend: float
    checks: float


@kernels
class Matching(NamedTuple):
    model: Drifting
    hopes: Scratch
    curiosity: Curiosity

    def mix(self, turn: Turn, out: Floats) -> None:
        """Each view of drift counts by how likely it is."""
        model, shared, other = self.model, self.model.shared(), self.model.scores
        if shared < 1.0:
            self.weigh(model.apart, turn, out)
        if shared > 0.0:
            self.weigh(model.together, turn, out if shared == 1.0 else other)
        if 0.0 < shared < 1.0:
            add_scaled(out, shared * total(out) / ((1.0 - shared) * total(other)), other)

    def weigh(self, beliefs: Beliefs, turn: Turn, out: Floats) -> None:
        (slope, bend, checks), hopes, best = self.curiosity, self.hopes, -math.inf
        for arm in range(len(out)):
            best = larger(best, beliefs.estimates[arm] if turn.allows(arm) else -math.inf)
        weights, means = beliefs.weights.flat, beliefs.means.flat
        sharpness = beliefs.sharpness.flat
        for i in range(len(hopes)):
            z = larger(best - means[i], 0.0) * sharpness[i]
            hopes[i] = weights[i] * decay(z * (slope + bend * z))
        rate, t = 0.5 * checks * beliefs.v.hazard, beliefs.scale.v.count + 1.0
        for arm in range(len(out)):
            # A check is due when what a change would have gained by now matches what it costs.
            gap = (best - beliefs.estimates[arm]) * beliefs.fresh_sharpness[arm]
            z = (best - beliefs.fresh_means[arm]) * beliefs.fresh_sharpness[arm]
            behind = larger(z, 0.0)
            gain = 0.4 * decay(behind * (1.2 + 0.3 * behind)) + behind - z
            weight = rate * (t - self.model.pulled[arm]) * gain / larger(gap, 0.1)
            out[arm] = weight + ((gap <= 0.0) | (beliefs.pulls[arm] == 0.0))
        for arm in range(len(out)):
            weight = out[arm]
            for g in range(GUESSES):
                weight += hopes[GUESSES * arm + g]
            out[arm] = _LEAST - larger(-weight, -1.0)
        for arm in range(len(out) if turn.restricted else 0):
            out[arm] *= turn.allowed[arm]


class Believing(Guarded):
    """A policy that is `Matching` on a list of arms."""

    outlook: ClassVar[Outlook]
    curiosity: ClassVar[Curiosity]

    def start(self, task: Task) -> State:
        arms, model = self.needs_arms(task), start_drifting(task, self.outlook)
        return Drawing(Matching(model, zeros(arms * GUESSES), self.curiosity), model, zeros(arms))

    def covers(self, task: Task) -> bool:
        return True
