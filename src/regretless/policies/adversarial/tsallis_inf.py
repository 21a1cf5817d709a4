"""Tsallis-INF."""

from dataclasses import KW_ONLY

from regretless.base.settings import Tuning
from regretless.policies import mirror
from regretless.policies.mirror.descent import Composed
from regretless.spaces.space import Task


class TsallisINF(Composed):
    """Optimal on both stochastic and adversarial losses (Zimmert and Seldin, 2021).

    Uses the paper's reduced-variance estimator and its rate, which needs no horizon. With no reward
    range, which `tuning="theory"` insists on, both follow the rewards' deviation instead.
    """

    revision = 2

    _: KW_ONLY
    tuning: Tuning = "default"

    def compose(self, task: Task) -> mirror.MirrorDescent:
        if self.tuning == "theory":
            self.needs_for_theory(task)
        if task.reward_range is None:
            estimator = mirror.BelowUsualLoss()
            return mirror.MirrorDescent(mirror.Tsallis(), mirror.ByErrors(1.0), estimator=estimator)
        return mirror.MirrorDescent(
            mirror.Tsallis(), mirror.SquareRoot(2.0), estimator=mirror.ReducedVariance()
        )
