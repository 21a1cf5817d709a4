"""Optimistic mirror descent over arms, composed from parts."""

import math
from typing import NamedTuple, cast

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.base.settings import Checked
from regretless.numerics.hooks import NEW, rearranges
from regretless.numerics.jit import kernels
from regretless.numerics.random import split, uniform
from regretless.numerics.scale import Scale
from regretless.numerics.state import Scalars, Scratch, full, zeros
from regretless.numerics.vectors import copy, draw, larger, multiply, total
from regretless.policies.guard import Guarded
from regretless.policies.mirror import estimators, predictors, regularisers, samplers, schedules
from regretless.policies.mirror.iterate import ROLES, Feedback, Iterate, Progress
from regretless.spaces.space import Task, Turn

_NOTES = "epoch", "explored", "share", "each"
_EPOCH, _EXPLORED, _SHARE, _EACH = range(len(_NOTES))
_USUAL_STEP = 0.02
_ROLES = {
    "regulariser": regularisers.Regulariser,
    "schedule": schedules.Schedule,
    "predictor": predictors.Predictor,
    "estimator": estimators.Estimator,
    "correction": estimators.Correction,
    "sampler": samplers.Sampler,
}


class Composed(Guarded):
    """A policy that is a `MirrorDescent` once its task is known."""

    def compose(self, task: Task) -> "MirrorDescent":
        raise NotImplementedError

    def start(self, task: Task) -> "Descent":
        self.needs_arms(task)
        return self.compose(task).start(task)

    def notes(self, task: Task) -> dict[str, int]:
        return self.compose(task).notes(task)

    def covers(self, task: Task) -> bool:
        return True


class MirrorDescent(Guarded):
    """Optimistic mirror descent from parts of your choice. Experimental."""

    regulariser: Checked[object]
    schedule: Checked[object]
    predictor: Checked[object] = predictors.NoPrediction()
    estimator: Checked[object] = estimators.AroundPrediction()
    correction: Checked[object] = estimators.NoCorrection()
    sampler: Checked[object] = samplers.Direct()

    def check(self) -> None:
        for name, role in _ROLES.items():
            given = getattr(self, name)
            if ROLES.get(type(given)) is not role:
                raise TypeError(f"{name} must be an instance of a {role.__name__} part: {given!r}")
        if isinstance(self.schedule, schedules.Increasing):
            if not isinstance(self.regulariser, regularisers.LogBarrier):
                raise ValueError("Increasing rates need the LogBarrier regulariser")
        if isinstance(self.predictor, predictors.Reservoir) and not self._withholds():
            raise ValueError("a Reservoir needs the ReservoirRounds sampler to fill it")

    def _withholds(self) -> bool:
        return cast(samplers.Sampler, self.sampler).withholds()

    def notes(self, task: Task) -> dict[str, int]:
        needed = isinstance(self.schedule, schedules.Doubling) or self._withholds()
        return dict.fromkeys(_NOTES, 1) if needed else {}

    def covers(self, task: Task) -> bool:
        return True

    def start(self, task: Task) -> "Descent":
        arms = self.needs_arms(task)
        predictor = cast(predictors.Predictor, self.predictor)
        first = predictor.initial()
        it = Iterate(
            dual=zeros(arms),
            prediction=full(arms, first),
            inverse_rates=zeros(arms),
            weights=full(arms, 1.0 / arms),
            pulls=zeros(arms),
            energy=zeros(arms),
            memory=np.full((arms, predictor.slots()), float(first)),
            minority=full(arms, 1.0),
            v=Progress(),
            costs=zeros(arms),
            tilted=zeros(arms),
        )
        started = [getattr(self, name).start(arms) for name in _ROLES]
        scale = task.scale()
        window = _Window(high=float(scale.v.high), width=float(scale.v.high - scale.v.low))
        return Descent(it, scale, window, zeros(arms), *started)


class _Window(Scalars):
    high: float
    width: float


@kernels
class Descent(NamedTuple):
    """`window` is the reward window in which losses are measured."""

    it: Iterate
    scale: Scale
    window: _Window
    subset: Scratch
    regulariser: regularisers.Regulariser
    schedule: schedules.Schedule
    predictor: predictors.Predictor
    estimator: estimators.Estimator
    correction: estimators.Correction
    sampler: samplers.Sampler

    def weights(self, turn: Turn) -> Floats:
        it = self.it
        weights = it.weights
        if turn.restricted and it.v.rate > 0.0:
            # Solved afresh: renormalising would not favour the best of the allowed arms enough.
            for arm in range(len(weights)):
                it.costs[arm] = it.dual[arm] + it.prediction[arm] if turn.allows(arm) else math.inf
            copy(self.subset, weights)
            self.regulariser.solve(it, self.subset)
            weights = self.subset
        elif turn.restricted:
            turn.mix_uniform(1.0, self.subset)
            weights = self.subset
        return self.sampler.tilt(it, weights)

    def choose(self, turn: Turn) -> tuple[int, float]:
        weights = self.weights(turn)
        arm, probability = draw(weights, turn.key)
        share = self.sampler.exploration(self.it)
        each = 0.0
        explored = False
        if share > 0.0:
            each = share / turn.choices(len(weights))
            explored = uniform(split(turn.key, 0)) < share
            if explored:
                arm = turn.any_arm(len(weights), uniform(split(turn.key, 1)))
                probability = weights[arm] / total(weights)
            probability = (1.0 - share) * probability + each
        if len(turn.notes):
            turn.notes[_EPOCH], turn.notes[_EXPLORED] = self.it.v.epoch, explored
            turn.notes[_SHARE], turn.notes[_EACH] = share, each
        return arm, probability

    def spread(self, turn: Turn, out: Floats) -> bool:
        copy(out, self.weights(turn))
        multiply(out, 1.0 / total(out))
        turn.mix_uniform(self.sampler.exploration(self.it), out)
        return True

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        it = self.it
        moved = it.v.rate == 0.0
        if not self.scale.declared:
            if turn.age:
                self.scale.retract(turn.replaces)
            reward = self.scale.observe(reward)
            moved |= self.follow_window()
        loss = self.scale.as_loss(reward)
        if moved:
            self.schedule.apply(it)
        explored = stale = False
        if len(turn.notes):
            stale = turn.notes[_EPOCH] < it.v.epoch
            if self.sampler.withholds() and turn.notes[_SHARE] > 0.0:
                explored = turn.notes[_EXPLORED] == 1.0
                if not explored:
                    rest = larger(probability - turn.notes[_EACH], 0.01 * probability)
                    probability = rest / (1.0 - turn.notes[_SHARE])
        baseline = self.estimator.baseline(it, arm)
        error = loss - (self.scale.as_loss(turn.replaces) if turn.age else baseline)
        feedback = Feedback(arm, loss, error, probability, explored, turn.key)
        self.sampler.record(it, feedback)
        step = 0.0
        if not (explored or stale):
            step = error / probability + self.correction.penalty(it, feedback)
            common = self.estimator.common() or turn.age > 0
            if not common or turn.restricted:
                # A barred arm has the learner's own loss, and so neither gains nor falls back. A
                # round that left no choice can only be compared with the usual one.
                barred = loss if turn.choices(len(it.dual)) > 1 else it.v.usual
                barred = barred - (loss - error) if common else barred
                for other in range(len(it.dual)):
                    own = 0.0 if common else self.estimator.baseline(it, other)
                    it.dual[other] += own if turn.allows(other) else barred
            it.dual[arm] += step
            self.schedule.record(it, feedback)
        if it.minority[arm]:
            it.v.anchor, it.v.anchor_loss = arm, min(larger(loss, 0.0), 1.0)
        self.predictor.observe(it, feedback)
        it.v.rounds += turn.age == 0
        it.v.usual += _USUAL_STEP * (loss - it.v.usual)
        moved |= self.schedule.apply(it) or self.predictor.active() or not self.estimator.common()
        if moved or turn.restricted or not self.regulariser.nudge(it, arm, step):
            self.solve()
        return False

    def solve(self) -> None:
        it = self.it
        shift = it.v.shift
        for arm in range(len(it.dual)):
            it.dual[arm] += shift  # Keeps the leaders' duals small, and so precise.
            it.costs[arm] = it.dual[arm] + it.prediction[arm]
        it.v.shift = self.regulariser.solve(it, it.weights)

    def follow_window(self) -> bool:
        """Re-express what was learnt in the scale's window, if that has moved."""
        it, window = self.it, self.window
        high, width = self.scale.v.high, self.scale.v.high - self.scale.v.low
        if high == window.high and width == window.width:
            return False
        if width > 0.0:
            stretch, offset = window.width / width, (high - window.high) / width
            kept = 0.0 if self.scale.has_shrunk(window.width) else stretch
            multiply(it.dual, kept)
            multiply(it.energy, kept**2)
            it.v.total_energy *= kept**2
            it.v.shift *= kept
            it.v.anchor_loss = min(max(offset + stretch * it.v.anchor_loss, 0.0), 1.0)
            it.v.usual = min(max(offset + stretch * it.v.usual, 0.0), 1.0)
            if self.predictor.active():
                for arm in range(len(it.dual)):
                    it.prediction[arm] = min(max(offset + stretch * it.prediction[arm], 0.0), 1.0)
                    for slot in range(it.memory.shape[1]):
                        remembered = offset + stretch * it.memory[arm, slot]
                        it.memory[arm, slot] = min(max(remembered, 0.0), 1.0)
        window.high, window.width = high, width
        return True

    def rearrange(self, kept: Ints) -> None:
        """Start an added arm level with the leader. Runs in Python."""
        it, added = self.it, kept == NEW
        leader = np.where(added, np.inf, it.dual + it.prediction).argmin()
        for statistic in (it.dual, it.prediction, it.memory, it.weights):
            statistic[added] = statistic[leader]
        it.v.anchor = np.append(np.flatnonzero(kept == it.v.anchor), -1)[0]
        it.v.rate = 0.0
        self.schedule.apply(it)
        self.solve()


rearranges.add(Descent)
