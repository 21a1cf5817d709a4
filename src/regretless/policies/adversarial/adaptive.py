"""Our policy for a best arm that stays best."""

from regretless.policies import mirror
from regretless.policies.mirror.descent import Composed
from regretless.spaces.space import Task


class Adaptive(Composed):
    """Self-tuning; our answer when one arm is best overall, whatever the noise.

    Optimistic follow-the-regularised-leader with a log barrier. Each arm's rate follows its own
    prediction errors, so exploration is cheap when losses are steady, small or slow to change.
    A rarely played arm that does surprisingly well gets a trial.
    """

    def compose(self, task: Task) -> mirror.MirrorDescent:
        return mirror.MirrorDescent(
            mirror.LogBarrier(),
            mirror.PerArmRates(7.0),
            mirror.MovingAverage(0.08),
            sampler=mirror.Challenger(),
        )
