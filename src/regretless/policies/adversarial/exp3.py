"""Exp3."""

import math
from dataclasses import KW_ONLY

from regretless.base.settings import Positive, Rounds, Tuning
from regretless.policies import mirror
from regretless.policies.mirror.descent import Composed
from regretless.spaces.space import Task


class Exp3(Composed):
    """Exponential weights on importance-weighted losses; the classic adversarial baseline.

    The rate is sqrt(ln K / (K t)), or sqrt(2 ln K / (K horizon)) under `tuning="theory"`.
    Like every `learning_rate`, it applies to losses mapped to [0, 1]. With no reward range, the
    squared errors so far take the place of t.
    """

    revision = 2

    _: KW_ONLY
    learning_rate: Positive | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None

    def compose(self, task: Task) -> mirror.MirrorDescent:
        arms = max(task.space.size, 2)
        factor = math.sqrt(math.log(arms) / arms)
        schedule: object = mirror.SquareRoot(factor, slack=1 / 16)
        if self.learning_rate:
            schedule = mirror.Constant(self.learning_rate)
        elif self.tuning == "theory":
            horizon = self.needs_for_theory(task, horizon=self.horizon)[0]
            schedule = mirror.Constant(factor * math.sqrt(2 / horizon))
        elif task.reward_range is None:
            estimator = mirror.BelowUsualLoss()
            return mirror.MirrorDescent(
                mirror.Entropy(), mirror.ByErrors(factor), estimator=estimator
            )
        return mirror.MirrorDescent(
            mirror.Entropy(), schedule, estimator=mirror.ImportanceWeighted()
        )
