"""Our policy for a best arm that changes."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats, Ints
from regretless.numerics.hooks import rearranges
from regretless.numerics.jit import kernels
from regretless.numerics.state import PerArm, Scalars, Scratch, zeros
from regretless.numerics.vectors import draw, exp, highest, larger, multiply, total
from regretless.policies.policy import Policy
from regretless.spaces.space import Task, Turn


class _Constants(NamedTuple):
    """Found by a search on generated problems and two latency tables, and checked on two others."""

    sampling: float = 0.82  # Widens or narrows each arm's chance of being best.
    urgency: float = 0.0013  # How soon arms are rechecked.
    cost_cap: float = 1.3  # In usual gaps. An arm that looks far worse may only have spiked.
    promise: float = 0.15  # What an arm that never leads keeps of that urgency.
    drift: float = 2.0
    slack: float = 0.145  # Of the CUSUM, like the threshold.
    threshold: float = 29.0
    prior_alarms: float = 0.005
    shake: float = 0.03
    masking: float = 3.6
    jump: float = 7.0  # In deviations.
    least_noise: float = 0.022  # In usual gaps.
    first_pulls: float = 3.0
    clip: float = 8.0


_TUNED = _Constants()


class _Readings(Scalars):
    rounds: float = 0.0
    alarms: float = 0.0
    noise: float = 0.0
    noise_samples: float = 0.0
    loudest: float = 0.0
    gap: float = 0.0
    gap_samples: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    two_valued: int = 1
    last: int = -1
    streak: int = 0
    previous: float = 0.0
    step: float = 0.0
    suspect: int = -1
    surprise: float = 0.0


class Tracking(Policy):
    """Self-tuning; our answer when the best arm changes.

    It estimates the noise, the usual gap between arms and how often arms change. Each arm has a
    Kalman filter, which a change detector resets. Arms are drawn by their chance of being best,
    and rechecked about when the regret of a missed change would exceed the cost of looking.
    """

    def start(self, task: Task) -> "Tracker":
        arms = self.needs_arms(task)
        statistics = [zeros(arms) for _ in range(4)]
        return Tracker._make([*statistics, zeros(arms, 2, 3), _Readings(), zeros(arms)])

    def covers(self, task: Task) -> bool:
        return True


@kernels
class Tracker(NamedTuple):
    """`doubts` are the means' variances in units of the noise's.

    `evidence` holds, for a rise and for a fall, a CUSUM with the count and the sum of the rewards
    since it left zero. A `suspect` arm has just given a reward too far off to believe at once.
    """

    means: PerArm
    doubts: PerArm
    ages: PerArm
    pulls: PerArm
    evidence: PerArm
    v: _Readings
    weights: Scratch

    def variance(self) -> float:
        v = self.v
        # A spike from before spikes could be told apart must not count as noise for ever.
        noise = v.noise if v.two_valued else min(v.noise, 2.0 * (v.noise - v.loudest))
        return float(
            noise / larger(v.noise_samples, 1.0) + (_TUNED.least_noise * v.gap) ** 2 + 1e-280
        )

    def hazard(self) -> float:
        """Return the rate of changes, discounted where noise would hide them anyway."""
        v = self.v
        clarity = v.gap**2 / (v.gap**2 + _TUNED.masking * self.variance())
        return float(clarity * (v.alarms + _TUNED.prior_alarms) / (v.rounds + 100.0))

    def spread(self, turn: Turn, out: Floats) -> bool:
        v, arms = self.v, len(out)
        untried = 0
        for arm in range(arms):
            out[arm] = self.means[arm] if self.pulls[arm] > 0.0 else -1e150
            untried += (self.pulls[arm] < _TUNED.first_pulls) & turn.allows(arm)
        best = highest(turn.bar(out))
        sharpness = 1.0 / (_TUNED.sampling * self.variance())
        urgency = _TUNED.urgency * self.hazard() * v.gap
        cap, usual = _TUNED.cost_cap * v.gap + 1e-140, arms / (v.rounds + 1.0)
        for arm in range(arms):
            gap, age = larger(best - self.means[arm], 1e-140), self.ages[arm] + 1.0
            promise = _TUNED.promise + min(usual * self.pulls[arm], 1.0)
            due = min(urgency * promise * age * age * (1.0 / gap + 1.0 / cap), age)
            chance = exp(-sharpness * gap * gap / (self.doubts[arm] + 1e-9))
            out[arm] = chance + min(due * due / age, 1.0)
        if untried:
            for arm in range(arms):
                out[arm] = 1.0 if self.pulls[arm] < _TUNED.first_pulls else 1e-3 * out[arm] / arms
        # Back-to-back pulls are what tell noise from change.
        learning = v.streak < 3 and v.noise_samples < 20.0 + 0.02 * v.rounds
        if 0 <= v.last < arms and (learning or v.suspect == v.last):
            out[v.last] += 20.0 * total(out)
        for arm in range(arms):
            out[arm] = out[arm] + 1e-12 if turn.allows(arm) else 0.0
        multiply(out, 1.0 / total(out))
        return True

    def choose(self, turn: Turn) -> tuple[int, float]:
        self.spread(turn, self.weights)
        return draw(self.weights, turn.key)

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        v = self.v
        v.rounds += 1.0
        if reward != v.low and reward != v.high:
            v.two_valued = v.two_valued and v.low >= v.high
            v.low, v.high = min(v.low, reward), max(v.high, reward)
        drift = _TUNED.drift * self.hazard()
        for other in range(len(self.ages)):
            self.doubts[other] += drift
            self.ages[other] += 1.0
        self.ages[arm] = 0.0
        self.pulls[arm] += 1.0
        if self.pulls[arm] <= _TUNED.first_pulls:
            self.means[arm] += (reward - self.means[arm]) / self.pulls[arm]
            self.doubts[arm] = 1.0 / self.pulls[arm]
        else:
            reward = self.filter(arm, reward)
        self.measure_noise(arm, reward)
        if v.rounds < 100.0 or int(v.rounds) % (len(self.ages) + 16) == 0:
            self.measure_gap()
        return False

    def filter(self, arm: int, reward: float) -> float:
        """Update an arm's mean, and return the reward with any spike pulled in."""
        v = self.v
        deviation = math.sqrt(self.variance() * (1.0 + self.doubts[arm]))
        z = (reward - self.means[arm]) / deviation
        confirmed = v.suspect == arm and z * v.surprise > 0.0
        v.suspect = -1
        if (
            abs(z) > _TUNED.jump
            and v.noise_samples >= 10.0
            and not (v.two_valued and v.noise > 0.0)
        ):
            if confirmed or (z < 0.0 and self.means[arm] < highest(self.means)):
                self.reset(arm, reward, 1.0)
                return reward
            v.suspect, v.surprise = arm, z
            z = min(max(z, -_TUNED.clip), _TUNED.clip)
            reward = self.means[arm] + z * deviation
        self.doubts[arm] /= 1.0 + self.doubts[arm]
        self.means[arm] += self.doubts[arm] * (reward - self.means[arm])
        for side in range(2):
            sums = self.evidence[arm, side]
            sums[0] = larger(sums[0] + min(z if side else -z, _TUNED.clip) - _TUNED.slack, 0.0)
            sums[1] = (sums[1] + 1.0) * (sums[0] > 0.0)
            sums[2] = (sums[2] + reward) * (sums[0] > 0.0)
            if sums[0] > _TUNED.threshold:
                self.reset(arm, sums[2] / sums[1], 1.0 / sums[1])
                break
        return reward

    def reset(self, arm: int, mean: float, doubt: float) -> None:
        leads = self.means[arm] >= highest(self.means)
        self.v.alarms += 1.0 if leads else 2.2  # Most changes to the others go unseen.
        for other in range(len(self.doubts)):  # Arms often change together.
            self.doubts[other] += _TUNED.shake
        self.means[arm], self.doubts[arm] = mean, doubt
        for side in range(2):
            multiply(self.evidence[arm, side], 0.0)

    def measure_noise(self, arm: int, reward: float) -> None:
        """Average the products of successive steps, which a lone jump leaves at zero."""
        v = self.v
        v.streak = v.streak + 1 if arm == v.last else 1
        step = abs(reward - v.previous)
        if v.streak >= 3:
            v.noise += step * v.step
            v.loudest = max(v.loudest, step * v.step)
            v.noise_samples += 1.0
        v.last, v.previous, v.step = arm, reward, step

    def measure_gap(self) -> None:
        """Average the distance from the best mean to the median one, found by bisection."""
        v, means = self.v, self.weights
        for arm in range(len(means)):
            means[arm] = self.means[arm] if self.pulls[arm] > 0.0 else -math.inf
        best, tried = highest(means), 0
        for arm in range(len(means)):
            tried += means[arm] > -math.inf
        low, high = 0.0, best - v.low
        for _ in range(28):
            middle, within = (low + high) / 2.0, 0
            for arm in range(len(means)):
                within += best - means[arm] <= middle
            low, high = (low, middle) if 2 * within > tried else (middle, high)
        v.gap_samples += 1.0
        v.gap += (low - v.gap) * larger(0.5 / math.sqrt(v.gap_samples), 0.002)

    def rearrange(self, kept: Ints) -> None:
        self.v.last = self.v.suspect = -1


rearranges.add(Tracker)
