"""BROAD-OMD."""

import math
from dataclasses import KW_ONLY
from typing import Literal

from regretless.base.settings import NonNegative, Positive, Rounds, Tuning
from regretless.policies import mirror
from regretless.policies.mirror.descent import Composed
from regretless.spaces.space import Task

#: The largest rate that the papers' proofs allow.
SAFE_RATE = 1 / 162


class BroadOMD(Composed):
    """Log-barrier mirror descent whose regret shrinks on easy losses (Wei and Luo, 2018).

    `adapt_to` names what makes them easy: a low "variance" or a short "best-path" of the best
    arm, a short "total-path" of all arms, or a "small-loss" of the best arm.

    `tuning="theory"` needs `horizon`, and for the first two kinds `variation`: the best arm's
    summed squared deviation, or its path length, for losses mapped to [0, 1].
    """

    adapt_to: Literal["variance", "best-path", "total-path", "small-loss"] = "total-path"
    _: KW_ONLY
    learning_rate: Positive | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None
    variation: NonNegative | None = None

    def compose(self, task: Task) -> mirror.MirrorDescent:
        parts = self._theory(task) if self.tuning == "theory" else self._default()
        return mirror.MirrorDescent(mirror.LogBarrier(), **parts)

    def _rate(self, otherwise: object) -> object:
        return mirror.Constant(self.learning_rate) if self.learning_rate else otherwise

    def _default(self) -> dict[str, object]:
        if self.adapt_to == "small-loss":
            return {"schedule": self._rate(mirror.SelfTuned(small_loss=True))}
        parts = {"schedule": self._rate(mirror.SelfTuned()), "predictor": mirror.LastLoss(0.5)}
        if self.adapt_to == "variance":
            parts |= {"predictor": mirror.Reservoir(4, 0.5), "sampler": mirror.ReservoirRounds(4)}
        if self.adapt_to == "best-path":
            parts["schedule"] = mirror.Increasing(parts["schedule"], 1.03)
        if self.adapt_to != "total-path":
            parts["correction"] = mirror.VariancePenalty(0.1)
        return parts

    def _theory(self, task: Task) -> dict[str, object]:
        doubles = self.adapt_to in ("total-path", "small-loss")
        more = {} if doubles or self.learning_rate else {"variation": self.variation}
        horizon = max(int(self.needs_for_theory(task, horizon=self.horizon, **more)[0]), 3)
        log, variation = math.log(horizon), max(self.variation or 0.0, 1e-9)
        if self.adapt_to == "small-loss":
            return {"schedule": self._rate(mirror.Doubling(horizon, small_loss=True))}
        if self.adapt_to == "total-path":
            return {
                "schedule": self._rate(mirror.Doubling(horizon)),
                "predictor": mirror.LastLoss(),
            }
        if self.adapt_to == "variance":
            rate = min(SAFE_RATE, math.sqrt(task.space.size * log / (6 * variation)))
            return {
                "schedule": self._rate(mirror.Constant(rate)),
                "predictor": mirror.Reservoir(math.ceil(log)),
                "correction": mirror.VariancePenalty(),
                "sampler": mirror.ReservoirRounds(math.ceil(log)),
            }
        base = self._rate(mirror.Constant(min(1 / 810, 1 / (60 * math.sqrt(variation * log)))))
        return {
            "schedule": mirror.Increasing(base, math.exp(1 / log), share=1 / horizon),
            "predictor": mirror.LastLoss(),
            "correction": mirror.VariancePenalty(),
            "sampler": mirror.UniformMix(1 / horizon),
        }
