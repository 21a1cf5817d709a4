"""A sum of effects beside a kernel regression, each weighted by how well it has predicted."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.features.encoder import SPARSE_COLUMNS
from regretless.models.additive import Additive, SumOfEffects
from regretless.models.from_errors import OffersErrors
from regretless.models.linear import Kernel, landmarks_for
from regretless.models.link import LOGIT
from regretless.models.model import Counts, Request, gives_errors, predicts
from regretless.models.per_arm import ArmRegressions, start_per_arm
from regretless.numerics.hooks import rearranges
from regretless.numerics.jit import kernels, subroutine
from regretless.numerics.random import split, uniform
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scalars, Unsaved, zeros
from regretless.numerics.vectors import highest, larger
from regretless.spaces.arms import Arms
from regretless.spaces.menu import Menu
from regretless.spaces.space import Task, Turn


class _Constants(NamedTuple):
    recent: float = 0.25  # The kernel's share is judged on this part of the rounds,
    longest: float = 2000.0  # up to so many.
    usual: float = 0.9  # Its prior share, where the two differ by
    apart: float = 0.2  # this much of the squared error or more.
    weight: float = 25.0  # The prior's precision.
    least: float = 0.2  # Any smaller share is none.
    rough: float = 0.4  # Its greatest share in the errors, since its own miss new categories.
    proof: float = 3.0  # Standard errors by which it must help to keep twice that.
    nap: float = 0.125  # The part of the rounds that it learns from while it has none,
    awake: float = 1000.0  # after so many.
    worse: float = 1.6  # Once proved, its squared errors may exceed so many usual ones
    stale: float = 50.0  # by this much in all,
    kept: int = 100  # before it starts again from so many rounds.
    relearn: float = 100.0  # The most pulls that it is taken to need for an arm that is back.


_CHOSEN = _Constants()
# In the arms' covariances of the columns.
_MOST_ENTRIES = 1e7


class _Stacking(Scalars):
    """Sums for the regression of the effects' error on how far the kernel differs from them.

    `usual` is the kernel's own squared error, and `behind` how far it has run above that.
    """

    products: float = 0.0
    squares: float = 0.0
    doubt: float = 0.0
    misses: float = 0.0
    share: float = 0.0
    usual: float = 0.0
    behind: float = 0.0
    began: float = 0.0
    proved: int = 0


@kernels
class Blended(NamedTuple):
    """`missed` counts the pulls that the kernel forgot when an arm left, down as it relearns.

    Where rewards may be corrected, the kernel must learn from every round, and takes no `naps`.
    """

    effects: SumOfEffects
    kernel: ArmRegressions
    missed: PerArm
    v: _Stacking
    scale: Unsaved[Scale]
    menu: Unsaved[Menu]
    naps: bool

    def mix(self, values: Floats, others: Floats, most: float) -> None:
        for arm in range(len(values)):
            share = min(self.v.share, most) * (1.0 - self.missed[arm] / _CHOSEN.relearn)
            values[arm] += share * (others[arm] - values[arm])

    def estimate(self, turn: Turn) -> Floats:
        scores = self.effects.estimate(turn)
        if self.v.share:
            self.mix(scores, self.kernel.estimate(turn), 1.0)
        return scores

    def errors(self, turn: Turn) -> Floats:
        errors = self.effects.errors(turn)
        if self.v.share:
            others, link = self.kernel.errors(turn), self.effects.link
            # Where success is likely, logits are large and never precise, but need not be.
            middle = link.v.origin + 0.5 * link.v.span
            likely = link.v.kind == LOGIT and highest(self.effects.plain) > middle
            for arm in range(len(others)):  # The kernel takes all arms to be equally noisy.
                others[arm] *= larger(self.effects.noisiness(arm), 1.0)
                errors[arm] = min(errors[arm], others[arm]) if likely else errors[arm]
            self.mix(errors, others, _CHOSEN.rough)
        return errors

    def noise(self) -> float:
        return self.v.share * self.kernel.noise() + (1.0 - self.v.share) * self.effects.noise()

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        due = self.effects.update(turn, arm, reward)
        idle = self.naps and not self.v.share and self.scale.v.count - self.v.began > _CHOSEN.awake
        if idle and uniform(split(turn.key, -14)) > _CHOSEN.nap:
            return due
        self.kernel.update(turn, arm, reward)
        if self.missed[arm]:
            self.missed[arm] = larger(self.missed[arm] - 1.0, 0.0)
        else:
            _judge(self, self.scale.confine(reward), turn.replaces, turn.age > 0)
        return due or self.kernel.history.is_due()

    # The rest runs in Python.

    def counts(self) -> Counts:
        return Counts()

    def rearrange(self, kept: Ints) -> None:
        for arm in np.flatnonzero(kept < 0).tolist():
            self.missed[arm] = min(self.effects.pulls(arm), _CHOSEN.relearn)


predicts.add(Blended)
gives_errors.add(Blended)
rearranges.add(Blended)


@subroutine
def _judge(model: Blended, reward: float, old: float, corrects: bool) -> None:
    v, c, scale = model.v, _CHOSEN, model.scale
    guess, unit = scale.confine(model.effects.v.guess), scale.width()
    apart = (scale.confine(model.kernel.fit.latest[0]) - guess) / unit
    error = (reward - (old if corrects else guess)) / unit
    kept = 1.0 - (not corrects) / min(10.0 + c.recent * (scale.v.count - v.began), c.longest)
    v.products, v.doubt = kept * v.products + apart * error, kept * v.doubt + (apart * error) ** 2
    v.squares = kept * v.squares + apart * apart * (not corrects)
    v.misses = kept * v.misses + error * error
    # Where errors are few and large, as in a clear-cut task, they say little of which is better.
    differing = v.squares / (c.apart * v.misses + 1e-300)
    prior = c.usual * min(larger(differing - 0.25, 0.0) / 0.75, 1.0)
    weight = c.weight * v.doubt / (v.squares + 1e-300)
    share = (v.products + weight * prior) / (v.squares + weight + 1e-300)
    # Once play has settled, sums predict the arms played without telling them apart. So a kernel
    # that has proved itself keeps a share until it is shown to be of no use where the two differ.
    error_of_share = math.sqrt(v.doubt)
    v.proved |= v.products > c.proof * error_of_share
    if prior:
        v.proved &= v.products + 2.0 * error_of_share > c.least * v.squares
    v.share = larger(min(share, 1.0) if share > c.least else 0.0, 2.0 * c.least * v.proved)
    missed = (error - apart) ** 2
    excess = min(missed / (v.usual + 1e-300), 4.0) - c.worse
    v.usual += (1.0 - kept) * (missed - v.usual)
    v.behind = v.proved * larger(v.behind + (not corrects) * excess, 0.0)
    if v.behind > c.stale:  # What it knew no longer holds, and it has no other way to forget.
        model.kernel.history.forget(c.kept)
        v.proved, v.behind, v.products, v.squares, v.doubt = 0, 0.0, 0.0, 0.0, 0.0
        v.misses, v.began = 0.0, scale.v.count


class Blend(OffersErrors):
    """The default for contexts on a list of actions: `Additive`, and `Kernel` for what it misses.

    The kernel reads the first 128 columns, or fewer with over 600 arms. It has a say, and most of
    its cost, only as far as it improves the predictions.
    """

    def estimates(self, task: Task, request: Request) -> Blended:
        if not isinstance(task.space, Arms):
            raise ValueError("Blend works on a plain list of actions; for Vectors, use Additive")
        arms = task.first_arms or task.space.size
        columns = min(task.features, SPARSE_COLUMNS, 1 + int(math.sqrt(_MOST_ENTRIES / arms)))
        narrow = dataclasses.replace(task, features=columns)
        form = Kernel(landmarks_for(arms)).form(narrow, request)
        kernel = start_per_arm(narrow, request, form)
        effects, missed = Additive().estimates(task, request), zeros(task.space.size)
        naps = task.default_reward is None
        return Blended(effects, kernel, missed, _Stacking(), effects.scale, effects.menu, naps)
