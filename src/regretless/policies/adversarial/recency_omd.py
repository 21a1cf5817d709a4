"""Algorithm 1 of Bubeck, Li, Luo and Wei."""

import math
from dataclasses import KW_ONLY

from regretless.base.settings import NonNegative, Positive, Rounds, Tuning
from regretless.policies import mirror
from regretless.policies.adversarial.broad_omd import SAFE_RATE
from regretless.policies.mirror.descent import Composed
from regretless.spaces.space import Task


class RecencyOMD(Composed):
    """Favours the arm just played; regret follows the maximum path length (Bubeck et al., 2019).

    `tuning="theory"` needs `horizon` and `variation`: the sum over rounds of the largest change
    in any arm's loss, for losses mapped to [0, 1].
    """

    _: KW_ONLY
    learning_rate: Positive | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None
    variation: NonNegative | None = None

    def compose(self, task: Task) -> mirror.MirrorDescent:
        schedule: object = mirror.SelfTuned()
        if self.learning_rate:
            schedule = mirror.Constant(self.learning_rate)
        elif self.tuning == "theory":
            horizon, variation = self.needs_for_theory(
                task, horizon=self.horizon, variation=self.variation
            )
            room = task.space.size * math.log(horizon + 1)
            schedule = mirror.Constant(min(SAFE_RATE, math.sqrt(room / (8 * variation + 1e-9))))
        return mirror.MirrorDescent(
            mirror.LogBarrier(),
            schedule,
            estimator=mirror.AroundPreviousLoss(),
            sampler=mirror.RecencyBias(8.0 if self.tuning == "theory" else 1.0),
        )
