"""Beliefs about arms whose means may change at any time, with every prior learnt."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.models.noise import Noise, start_noise
from regretless.numerics.jit import kernel, kernels, subroutine
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scalars, Scratch, Unsaved, full, zeros
from regretless.numerics.vectors import decay, highest, larger

#: How many guesses an arm keeps at when it last changed.
GUESSES = 4
_WEIGHT, _COUNT, _AVERAGE, _MEAN, _VARIANCE, _FIT = range(6)


class Outlook(NamedTuple):
    """What is expected of change, before and beside what the rewards show."""

    changes: float  # Assumed to have happened already.
    breadth: float  # A new mean's prior variance, over that between the arms.
    parting: float  # That variance also has this times the noise over sqrt(t): equal arms may part.
    habit: float  # The changes after which an arm's own past is half of that prior.
    creep: float  # The share of change that is gradual.


class _Constants(NamedTuple):
    exposure: float = 1000.0  # Rounds for each arm over which the assumed changes happened.
    reach: float = 100.0  # A pull looks back at most this many rounds for each arm.
    unseen: float = 6.0  # The first changes seen stand for up to this many more.
    odds: float = 5.0  # Against an arm's oldest guess, for its end to count as a change.
    first_pulls: int = 4
    alarm: float = 0.2  # An oldest guess this light raises an alarm, until it is that far from 1.
    contagion: float = 5.0  # With the next, the odds of a change for each alarm of another arm.
    rare_alarms: float = 10.0
    doubt: float = math.exp(-3.0)  # The most that one reward can cost a guess, beside the best.
    shown_prior: float = 50.0  # The most pulls that the prior is worth in a shown estimate.
    leader: float = 2.0  # The most deviations by which the best arm may exceed the prior's mean.
    settling: float = 20.0  # Pulls an arm, after which the prior moves more slowly.


_CHOSEN = _Constants()


class _Learnt(Scalars):
    """`centre` and `breadth` are the mean and variance of the arms' means, as last `reviewed`."""

    changes: float = 0.0
    alarms: float = 0.0
    exposure: float = 0.0
    hazard: float = 0.0
    centre: float = 0.0
    breadth: float = 1.0
    best: float = 0.0
    reviewed: float = 0.0
    due: float = 0.0


@kernel
def _upside(offset: float, variance: float) -> float:
    """Limit a fall to two deviations, since its depth says nothing of how good arms can be."""
    return larger(offset, -2.0 * math.sqrt(variance))


@kernels
class Beliefs(NamedTuple):
    """Each guess has a weight, the count and average of the rewards since, and their posterior.

    Guesses run from the oldest to the newest. `usual` and `upside` are the mean and the upper
    variance of an arm's past means, and `fresh_*` is the prior for its mean after a change.
    `heard` counts the alarms up to an arm's last pull.
    """

    weights: PerArm
    counts: PerArm
    averages: PerArm
    means: PerArm
    variances: PerArm
    sharpness: PerArm
    estimates: PerArm
    noises: PerArm
    usual: PerArm
    upside: PerArm
    fresh_means: PerArm
    fresh_variances: PerArm
    fresh_sharpness: PerArm
    heard: PerArm
    alarmed: PerArm
    noise: Noise
    v: _Learnt
    pulls: Unsaved[Floats]
    scale: Unsaved[Scale]
    work: Scratch
    outlook: Outlook

    def observe(self, arm: int, reward: float, wait: float, caution: float) -> float:
        """Learn from a reward that has been counted, `wait` rounds after the arm's last.

        `caution` divides both the chance of a change and the evidence for one. Return the
        variance that the reward was predicted with.
        """
        v, work, noise = self.v, self.work, self.noises[arm]
        v.exposure += min(wait, _CHOSEN.reach * len(self.pulls))
        born = v.hazard * wait / caution if self.pulls[arm] > 1.0 else 0.0
        self.noise.observe(arm, reward, self.pulls[arm], born, v.centre, self.scale.width())
        # Arms often change at once. When alarms are common, the hazard already says as much.
        rumour = _CHOSEN.contagion * (v.alarms - self.heard[arm]) / (_CHOSEN.rare_alarms + v.alarms)
        creep = (
            self.outlook.creep * v.changes * self.fresh_variances[arm] * wait / (v.exposure * noise)
        )
        for g in range(GUESSES):
            work[_WEIGHT, g], work[_AVERAGE, g] = self.weights[arm, g], self.averages[arm, g]
            work[_COUNT, g] = self.counts[arm, g] / (1.0 + self.counts[arm, g] * creep)
            work[_MEAN, g], work[_VARIANCE, g] = self.means[arm, g], self.variances[arm, g]
        work[_WEIGHT, GUESSES], work[_COUNT, GUESSES], work[_AVERAGE, GUESSES] = (
            born + rumour / caution,
            0.0,
            0.0,
        )
        work[_MEAN, GUESSES] = self.fresh_means[arm]
        work[_VARIANCE, GUESSES] = self.fresh_variances[arm]
        self.weigh(reward, noise + (caution - 1.0) * self.scale.v.squares / self.scale.v.count)
        self.merge(arm)
        self.refresh(arm)
        self.raise_alarm(arm)
        if self.scale.v.count >= v.due:
            review(self)
        return float(noise + self.variances[arm, 0] + born * v.breadth)

    def weigh(self, reward: float, noise: float) -> None:
        """No guess loses much to one reward, so a spike ends none, yet counts in full in each."""
        work, nearest, likeliest = self.work, math.inf, 0.0
        for g in range(GUESSES + 1):
            precision, error = 1.0 / (work[_VARIANCE, g] + noise), reward - work[_MEAN, g]
            work[_FIT, g], work[_FIT + 1, g] = min(error * precision * error, 1e300), precision
            nearest = min(nearest, work[_FIT, g])
            work[_COUNT, g] += 1.0
            work[_AVERAGE, g] += (reward - work[_AVERAGE, g]) / work[_COUNT, g]
            gain = work[_VARIANCE, g] * precision
            work[_MEAN, g], work[_VARIANCE, g] = work[_MEAN, g] + gain * error, gain * noise
        for g in range(GUESSES + 1):
            work[_FIT, g] = decay(0.5 * (work[_FIT, g] - nearest)) * math.sqrt(work[_FIT + 1, g])
            likeliest = larger(likeliest, work[_FIT, g])
        for g in range(GUESSES + 1):
            work[_WEIGHT, g] *= larger(work[_FIT, g], _CHOSEN.doubt * likeliest)

    def merge(self, arm: int) -> None:
        """Give the lighter of the two neighbours that differ least to the heavier."""
        work, least, first, mass = self.work, math.inf, 0, self.work[_WEIGHT, GUESSES]
        for g in range(GUESSES):
            inverse = 1.0 / (work[_VARIANCE, g] + work[_VARIANCE, g + 1])
            apart = work[_MEAN, g] - work[_MEAN, g + 1]
            unlike = (work[_VARIANCE, g] - work[_VARIANCE, g + 1]) * inverse
            cost = min(work[_WEIGHT, g], work[_WEIGHT, g + 1]) * (
                apart * inverse * apart + unlike**2
            )
            first, least = (g, cost) if cost < least else (first, least)
            mass += work[_WEIGHT, g]
        older, newer = work[_WEIGHT, first], work[_WEIGHT, first + 1]
        # An arm's first few rewards may differ from the rest only for the order that they came in.
        lasted = self.pulls[arm] - work[_COUNT, 1] > _CHOSEN.first_pulls
        self.v.changes += (first == 0) & (_CHOSEN.odds * older < newer) & lasted
        dropped, inverse = first + (older >= newer), 1.0 / mass
        work[_WEIGHT, first] = work[_WEIGHT, first + 1] = older + newer
        for g in range(GUESSES):
            kept = g + (g >= dropped)
            self.weights[arm, g] = work[_WEIGHT, kept] * inverse
            self.counts[arm, g], self.averages[arm, g] = work[_COUNT, kept], work[_AVERAGE, kept]

    def raise_alarm(self, arm: int) -> None:
        oldest, lasted = self.weights[arm, 0], self.counts[arm, 0] > 2 * _CHOSEN.first_pulls
        if oldest < _CHOSEN.alarm and lasted and not self.alarmed[arm]:
            self.v.alarms += 1.0
            self.alarmed[arm] = 1.0
        self.alarmed[arm] *= oldest < 1.0 - _CHOSEN.alarm
        self.heard[arm] = self.v.alarms

    def refresh(self, arm: int) -> None:
        """Work out an arm's posteriors from its counts and the present priors."""
        v, estimate = self.v, 0.0
        shortfall = larger(v.best - self.averages[arm, 0], 0.0) if self.pulls[arm] else 0.0
        noise = self.noises[arm] = self.noise.variance(arm, shortfall) + 1e-6 * v.breadth
        # Where most arms are poor, their variance alone would rule out a second good one.
        first = larger(v.breadth, (larger(v.best - v.centre, 0.0) / _CHOSEN.leader) ** 2)
        for g in range(GUESSES):
            count = self.counts[arm, g]
            unchanged = count >= self.pulls[arm]
            centre = v.centre if unchanged else self.fresh_means[arm]
            breadth = first if unchanged else self.fresh_variances[arm]
            gain = breadth / (count * breadth + noise)
            self.means[arm, g] = centre + (self.averages[arm, g] - centre) * count * gain
            self.variances[arm, g], self.sharpness[arm, g] = (
                noise * gain,
                1.0 / math.sqrt(noise * gain),
            )
            estimate += self.weights[arm, g] * self.means[arm, g]
        self.estimates[arm] = estimate

    def shown(self, arm: int) -> float:
        """Return the estimate for users, in which the prior can hide little of a long record."""
        estimate = 0.0
        for g in range(GUESSES):
            count, average = self.counts[arm, g], self.averages[arm, g]
            gain = count * self.variances[arm, g] / self.noises[arm]
            most = 1.0 - count / (count + larger(_CHOSEN.shown_prior, 0.1 * count))
            kept = most / (1.0 - gain) if 1.0 - gain > most else 1.0
            estimate += self.weights[arm, g] * (average + kept * (self.means[arm, g] - average))
        return estimate

    def correct(self, arm: int, change: float, since: float) -> None:
        """Change a reward in the guesses that go back `since` pulls. It is no sign of a change."""
        for g in range(GUESSES):
            count = self.counts[arm, g]
            if count > since or g == 0:
                self.averages[arm, g] += change / larger(count, since + 1.0)
        self.noise.add(arm, change, 1.0, 1.0, self.scale.width())

    def review_prior(self) -> None:
        """Take a step of expectation-maximisation for the mean and variance of the arms' means."""
        v, seen, arms = self.v, self.scale.v, len(self.pulls)
        vague = seen.squares / seen.count + (1e-12 * seen.average) ** 2 + 1e-200
        self.noise.pool(vague)
        tried, gains, shift, squares = 0.0, 1e-9, 0.0, 0.0
        for arm in range(arms):
            if self.pulls[arm] > 0.0:
                tried += 1.0
                gains += self.counts[arm, 0] * self.variances[arm, 0] / self.noises[arm]
                offset = _upside(self.estimates[arm] - v.centre, v.breadth)
                shift += offset
                squares += offset * offset + self.variances[arm, 0]
        # With few arms the variance is often estimated as nothing, which no data could then undo.
        least = self.noise.v.variance / (1.0 + 2.0 * seen.count / arms)
        squares = larger(squares - shift * shift / larger(tried, 1.0), 0.0)
        breadth = squares / larger(tried - 1.0, 1.0) + least
        step = min(larger(_CHOSEN.settling * arms / seen.count, 0.01), 1.0)
        step = step if 1e-6 * breadth < v.breadth < 1e6 * breadth else 1.0
        if seen.count < 2.0 * arms:
            v.centre, v.breadth = seen.average, vague
        else:
            v.centre += step * shift / larger(gains, 0.25 * tried + 1e-9)
            v.breadth = larger(v.breadth + step * (breadth - v.breadth), least)
        v.best = highest(self.estimates)

    def review_changes(self) -> None:
        """Update the rate of change, and what each arm's mean may change to."""
        v, t, arms = self.v, self.scale.v.count, len(self.pulls)
        unseen = _CHOSEN.unseen * v.changes / (v.changes + _CHOSEN.unseen / 2.0)
        assumed = self.outlook.changes + v.changes + unseen
        v.hazard = assumed / (v.exposure + _CHOSEN.exposure * arms)
        step, own = (
            larger(1.0 - v.reviewed / t, 0.0),
            v.changes / (v.changes + self.outlook.habit * arms),
        )
        breadth = self.outlook.breadth * v.breadth
        breadth += self.outlook.parting * self.noise.v.variance / math.sqrt(t)
        for arm in range(arms):
            move = self.estimates[arm] - self.usual[arm]
            if t > _CHOSEN.settling * arms:
                move = _upside(move, self.fresh_variances[arm])
            self.usual[arm] += step * move
            upside = 2.0 * (1.0 - step) * larger(move, 0.0) ** 2 + self.variances[arm, 0]
            self.upside[arm] += step * (upside - self.upside[arm])
            if self.pulls[arm] <= 1.0:
                self.usual[arm], self.upside[arm] = v.centre, breadth
            self.fresh_means[arm] = v.centre + own * (self.usual[arm] - v.centre)
            self.fresh_variances[arm] = breadth + own * (self.upside[arm] - breadth)
            self.fresh_sharpness[arm] = 1.0 / math.sqrt(self.fresh_variances[arm])
        v.reviewed, v.due = t, t + min(t / 16.0, 4.0 * arms + 16.0)


@subroutine
def review(beliefs: Beliefs) -> None:
    """Bring the priors up to date. It costs a pass over the arms, and so comes that seldom."""
    beliefs.review_prior()
    beliefs.review_changes()
    for arm in range(len(beliefs.pulls)):
        beliefs.refresh(arm)


def start_beliefs(pulls: Floats, scale: Scale, outlook: Outlook) -> Beliefs:
    arms = len(pulls)
    weights, *_, variances, sharpness = guesses = [zeros(arms, GUESSES) for _ in range(6)]
    weights[:, 0] = variances[:] = sharpness[:] = 1.0
    estimates, usual, upside, fresh_means, heard, alarmed = (zeros(arms) for _ in range(6))
    noises, fresh_variances, fresh_sharpness = (full(arms, 1.0) for _ in range(3))
    priors = usual, upside, fresh_means, fresh_variances, fresh_sharpness
    rest = start_noise(arms), _Learnt(), pulls, scale, zeros(_FIT + 2, 8), outlook
    return Beliefs._make([*guesses, estimates, noises, *priors, heard, alarmed, *rest])
