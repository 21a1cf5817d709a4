"""Arms that may each change, or all move together, and the evidence for which."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.models.changes import Beliefs, Outlook, review, start_beliefs
from regretless.models.model import predicts
from regretless.numerics.hooks import checks, rearranges, reports
from regretless.numerics.jit import entry, kernels, subroutine
from regretless.numerics.pin import pin
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scalars, Scratch, zeros
from regretless.numerics.vectors import highest, larger, logistic
from regretless.spaces.menu import ArmMenu, arm_menu
from regretless.spaces.space import Task, Turn

# The first stands for no drift. It is not 0, since the levels share an offset with the means.
_GAINS = np.append(1e-4, np.geomspace(0.003, 0.5, 4))


class _Constants(NamedTuple):
    memory: float = 10_000.0  # Rounds over which the gains' errors are compared.
    share: float = 0.3  # Arms move together if the others make this share of the played one's move.
    most_at_once: float = 3.0  # Nats of evidence, like the next two.
    most: float = 20.0
    sure: float = 4.6
    lateness: float = 0.2  # Caution for each round by which the reward changes its own delay.


_CHOSEN = _Constants()


class _Tide(Scalars):
    """`evidence` is the log odds that drift is shared. `gain` indexes the best predictor."""

    evidence: float = 1.0
    level: float = 0.0
    gain: int = 0


class _Delays(Scalars):
    """Sums about the means: of the delays' `squares`, and of their `products` with the rewards.

    `ages` sums those of corrections. For each round, that is how many are on their way.
    """

    latest: int = 0
    count: float = 0.0
    average: float = 0.0
    squares: float = 0.0
    products: float = 0.0
    ages: float = 0.0


@kernels
class Lateness(NamedTuple):
    """If some rewards come sooner than others, each shift of play looks like a change of means."""

    v: _Delays

    def caution(self, turn: Turn, reward: float, scale: Scale) -> float:
        """Return by how much to discount the evidence of change. It is 1 for rewards in order."""
        v, seen, number = self.v, scale.v, turn.number
        v.ages += turn.age
        v.latest, v.count = max(v.latest, number), v.count + 1.0
        delay = v.latest - number if number >= 0 else 0
        if delay == 0 and v.squares == 0.0 and v.ages == 0.0:
            return 1.0
        change = delay - v.average
        v.average += change / v.count
        v.squares += change * (delay - v.average)
        v.products += change * (scale.confine(reward) - seen.average)
        explained = v.products / (v.squares + 1.0) * v.products / (seen.squares + 1e-200)
        return (
            1.0
            + v.ages / v.count
            + _CHOSEN.lateness * min(explained, 1.0) * math.sqrt(v.squares / v.count)
        )


@kernels
class Drifting(NamedTuple):
    """`apart` learns from the rewards, and `together` from the rewards less a shared level.

    `levels` are moving averages of the latter's errors, one for each gain, and `misses` their own
    squared errors. `met` is the level that an arm's estimate in `apart` reflects.
    """

    pulls: PerArm
    pulled: PerArm
    met: PerArm
    apart: Beliefs
    together: Beliefs
    levels: Floats
    misses: Floats
    v: _Tide
    lateness: Lateness
    scale: Scale
    menu: ArmMenu
    scores: Scratch

    def shared(self) -> float:
        """Return the chance that the arms move together."""
        evidence = self.v.evidence
        if self.v.gain == 0 or abs(evidence) > _CHOSEN.sure:
            return 1.0 * (self.v.gain > 0 and evidence > 0.0)
        return logistic(evidence)

    def estimate(self, turn: Turn) -> Floats:
        shared, level, scores = self.shared(), self.levels[self.v.gain], self.scores
        for arm in range(len(scores)):
            own = self.apart.shown(arm)
            scores[arm] = own + shared * (self.together.shown(arm) + level - own)
            scores[arm] = scores[arm] if self.scale.v.count else self.scale.usual()
        return scores

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        apart, together = self.apart, self.together
        if turn.age:
            self.scale.retract(turn.replaces)
        self.scale.observe(reward)  # For its counts. What it would pull in is learnt in full.
        t, caution = self.scale.v.count, self.lateness.caution(turn, reward, self.scale)
        if turn.age and self.pulls[arm] > 0.0:
            _correct(self, arm, reward - turn.replaces, turn.age, caution)
            return False
        wait, self.pulled[arm] = larger(t - self.pulled[arm], 1.0), t
        self.pulls[arm] += 1.0
        before, error = apart.estimates[arm], reward - together.estimates[arm]
        trails = wait > 2.0 and before < highest(apart.estimates)
        trails = trails and together.estimates[arm] < highest(together.estimates)
        variance = apart.observe(arm, reward, wait, caution)
        variance += together.observe(arm, reward - self.v.level, wait, caution)
        if self.pulls[arm] > 3.0:
            self.weigh(arm, reward - before, apart.estimates[arm] - before, trails / variance)
            self.follow(error, caution)
        return False

    def weigh(self, arm: int, error: float, move: float, precision: float) -> None:
        """Ask whether a trailing arm has moved as the level has, since it was last measured."""
        v, missed = self.v, self.levels[self.v.gain] - self.met[arm]
        self.met[arm] += missed * (min(larger(move / error, 0.0), 1.0) if error else 0.0)
        evidence = 2.0 * (error - _CHOSEN.share * missed) * precision * missed
        evidence = v.evidence + min(larger(evidence, -_CHOSEN.most_at_once), _CHOSEN.most_at_once)
        v.evidence = min(larger(evidence, -_CHOSEN.most), _CHOSEN.most)

    def gain(self, index: int, caution: float) -> float:
        return larger(_GAINS[index] / caution**2, 1.0 / self.scale.v.count)

    def follow(self, error: float, caution: float) -> None:
        """The level in use is a step quicker than the best predictor: lag biases, and noise not."""
        best = 0
        for i in range(len(_GAINS)):
            miss = error - self.levels[i]
            self.misses[i] = (1.0 - 1.0 / _CHOSEN.memory) * self.misses[i] + miss * miss
            self.levels[i] += self.gain(i, caution) * miss
            best = i if self.misses[i] < self.misses[best] else best
        self.v.gain, self.v.level = best, self.levels[min(max(best + 1, 2), len(_GAINS) - 1)]

    # The rest runs in Python.

    def is_sound(self) -> bool:
        return bool(0 <= self.v.gain < len(_GAINS))

    def rearrange(self, kept: Ints) -> None:
        self.pulled[self.pulls == 0] = self.scale.v.count
        if self.scale.v.count:
            for beliefs in (self.apart, self.together):
                _review(pin(beliefs))

    def report(self, truth: Floats | None) -> dict[str, float]:
        shared = self.shared()
        beliefs = self.together if shared > 0.5 else self.apart
        return {
            "noise": math.sqrt(beliefs.noise.v.variance) if self.scale.v.count else 0.0,
            "changes": float(beliefs.v.changes),
            "change_rate": float(beliefs.v.hazard),
            "shared_drift": float(shared),
        }


predicts.add(Drifting)
checks.add(Drifting)
rearranges.add(Drifting)
reports.add(Drifting)


@subroutine
def _correct(model: Drifting, arm: int, change: float, age: int, caution: float) -> None:
    since = (age - 1.0) * model.pulls[arm] / model.scale.v.count
    for beliefs in (model.apart, model.together):
        beliefs.correct(arm, change, since)
        beliefs.refresh(arm)
    for i in range(len(_GAINS)):
        model.levels[i] += model.gain(i, caution) * change


@entry
def _review(beliefs: Beliefs) -> None:
    review(beliefs)


def start_drifting(task: Task, outlook: Outlook) -> Drifting:
    arms, scale = task.space.size, task.scale()
    pulls, pulled, met, scores = (zeros(arms) for _ in range(4))
    apart, together = (start_beliefs(pulls, scale, outlook) for _ in range(2))
    tide = zeros(len(_GAINS)), zeros(len(_GAINS)), _Tide(), Lateness(_Delays())
    return Drifting(pulls, pulled, met, apart, together, *tide, scale, arm_menu(arms), scores)
