"""Schedules of learning rates."""

import math
from typing import Any, NamedTuple

from regretless.numerics.jit import kernel
from regretless.numerics.simplex import log_barrier
from regretless.numerics.state import PerArm, full
from regretless.numerics.vectors import dot, fill, lowest
from regretless.policies.mirror.iterate import Feedback, Iterate, Role, part


class Schedule(Role):
    def record(self, it: Iterate, feedback: Feedback) -> None:
        """Take note of a loss, after the dual's update and before the weights'."""

    def rate(self, it: Iterate) -> float:
        """Return the rate that all arms share."""
        raise NotImplementedError

    def apply(self, it: Iterate) -> bool:
        """Set `it.inverse_rates`, and return whether they changed."""
        rate = self.rate(it)
        if rate == it.v.rate:
            return False
        it.v.rate = rate
        fill(it.inverse_rates, 1.0 / rate)
        return True


@kernel
def _variation(it: Iterate, feedback: Feedback, small_loss: bool) -> float:
    """Return this round's term in the regret bound."""
    if not small_loss:
        return feedback.error**2
    spread = 1.0 - 2.0 * it.weights[feedback.arm] + dot(it.weights, it.weights)
    return float(feedback.loss**2 * spread)


@part(Schedule)
class Constant(NamedTuple):
    value: float

    def rate(self, it: Iterate) -> float:
        return self.value


@part(Schedule)
class SquareRoot(NamedTuple):
    """factor / sqrt(t), recomputed whenever t has grown by the share `slack`."""

    factor: float
    slack: float = 0.0

    def rate(self, it: Iterate) -> float:
        t = it.v.rounds + 1.0
        if 0.0 < it.v.rate**2 * t < self.factor**2 * (1.0 + self.slack):
            return float(it.v.rate)
        return self.factor / math.sqrt(t)


@part(Schedule)
class ByErrors(NamedTuple):
    """factor / sqrt(1 + S), with S the squared errors so far, recomputed every 16 rounds."""

    factor: float

    def record(self, it: Iterate, feedback: Feedback) -> None:
        it.v.total_energy += feedback.error**2

    def rate(self, it: Iterate) -> float:
        if it.v.rounds & 15 and it.v.rate > 0.0:
            return float(it.v.rate)
        return self.factor / math.sqrt(1.0 + it.v.total_energy)


@part(Schedule)
class Doubling(NamedTuple):
    """Halves the rate and restarts when the variation since the last restart is too large."""

    horizon: int
    small_loss: bool = False
    first: float = 1 / 162

    def record(self, it: Iterate, feedback: Feedback) -> None:
        it.v.total_energy += _variation(it, feedback, self.small_loss)
        if it.v.total_energy >= len(it.dual) * math.log(self.horizon) / (3.0 * it.v.rate**2):
            it.v.epoch += 1
            it.v.total_energy = 0.0
            fill(it.dual, 0.0)

    def rate(self, it: Iterate) -> float:
        return float(self.first * 0.5**it.v.epoch)


@part(Schedule)
class SelfTuned(NamedTuple):
    """min(cap, factor sqrt(K ln(t + 1) / (1 + variation so far))), with no restarts."""

    cap: float = 2 / 3
    factor: float = 1.0
    small_loss: bool = False

    def record(self, it: Iterate, feedback: Feedback) -> None:
        it.v.total_energy += _variation(it, feedback, self.small_loss)

    def rate(self, it: Iterate) -> float:
        if it.v.rounds & 7 and it.v.rate > 0.0:  # It moves too slowly to be worth more updates.
            return float(it.v.rate)
        room = len(it.dual) * math.log(it.v.rounds + 2.0)
        return min(self.cap, self.factor * math.sqrt(room / (1.0 + it.v.total_energy)))


@part(Schedule)
class PerArmRates(NamedTuple):
    """Each arm's rate is factor / sqrt(prior + its own share of the variation)."""

    prior: float = 9.0
    factor: float = 2.0

    def record(self, it: Iterate, feedback: Feedback) -> None:
        squared = feedback.error**2
        for arm in range(len(it.energy)):
            it.energy[arm] += squared * ((arm == feedback.arm) - it.weights[arm]) ** 2

    def apply(self, it: Iterate) -> bool:
        inverse = 1.0 / self.factor
        for arm in range(len(it.energy)):
            it.inverse_rates[arm] = inverse * math.sqrt(self.prior + it.energy[arm])
        it.v.rate = 1.0 / it.inverse_rates[0]
        return True


@part(Schedule)
class Increasing(NamedTuple):
    """Raises an arm's rate by `factor` each time its chance halves. For the log barrier only.

    `share` is the sampler's share of uniform exploration. The rest is state, which `start` fills.
    """

    base: Any
    factor: float
    share: float = 0.0
    boosts: PerArm = None  # type: ignore[assignment]
    triggers: PerArm = None  # type: ignore[assignment]

    def start(self, arms: int) -> "Increasing":
        return self._replace(boosts=full(arms, 1.0), triggers=full(arms, 0.5 / arms))

    def record(self, it: Iterate, feedback: Feedback) -> None:
        self.base.record(it, feedback)
        arms = len(it.dual)
        for arm in range(arms):
            it.costs[arm] = (1.0 - self.share) * it.weights[arm] + self.share / arms
            it.tilted[arm] = it.costs[arm] - self.triggers[arm]
        if lowest(it.tilted) < 0.0:
            # The mirror point stays put while the rates change, so its dual must move.
            shift = log_barrier(it.dual, it.inverse_rates, 0.0, it.tilted)
            for arm in range(arms):
                if it.costs[arm] < self.triggers[arm]:
                    self.triggers[arm] = 0.5 * it.costs[arm]
                    self.boosts[arm] *= self.factor
                    it.dual[arm] = (it.dual[arm] + shift) / self.factor - shift

    def apply(self, it: Iterate) -> bool:
        it.v.rate = rate = self.base.rate(it)
        for arm in range(len(it.dual)):
            it.inverse_rates[arm] = 1.0 / (rate * self.boosts[arm])
        return True
