"""Algorithm 2 of Bubeck, Li, Luo and Wei."""

import math
from dataclasses import KW_ONLY

from regretless.base.settings import NonNegative, Positive, Rounds, Tuning
from regretless.policies import mirror
from regretless.policies.adversarial.broad_omd import SAFE_RATE
from regretless.policies.mirror.descent import Composed
from regretless.spaces.space import Task


class MinorityOMD(Composed):
    """Pools the rarely played arms; regret follows the total path length (Bubeck et al., 2019).

    `tuning="theory"` needs `horizon` and `variation`: the sum of all arms' path lengths, for
    losses mapped to [0, 1]. Its guarantee is against oblivious adversaries.
    """

    _: KW_ONLY
    learning_rate: Positive | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None
    variation: NonNegative | None = None

    def compose(self, task: Task) -> mirror.MirrorDescent:
        arms = task.space.size
        schedule: object = mirror.SelfTuned(factor=2.0)
        predictor, bias = mirror.Minority(0.01 / arms, 0.5), 1.0
        if self.tuning == "theory":
            horizon, variation = self.needs_for_theory(
                task, horizon=self.horizon, variation=self.variation
            )
            variation = max(variation, 1.0)
            threshold = (variation / (horizon * arms**2)) ** (1 / 3)
            tuned = arms * math.sqrt(threshold * math.log(horizon + 1) / variation)
            schedule = mirror.Constant(min(1 / arms, SAFE_RATE, tuned))
            predictor, bias = mirror.Minority(threshold), 8.0
        if self.learning_rate:
            schedule = mirror.Constant(self.learning_rate)
        return mirror.MirrorDescent(
            mirror.Hybrid(), schedule, predictor, sampler=mirror.RecencyBias(bias)
        )
