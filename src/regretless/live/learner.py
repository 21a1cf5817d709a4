"""A policy at work: contexts in, decisions out, rewards back. It knows nothing of bookkeeping."""

import dataclasses
import math
from typing import Any

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.features.encoder import Encoder, Snapshot
from regretless.live.decision import Decision, Open
from regretless.live.desk import Desk
from regretless.live.setup import Setup
from regretless.numerics import random
from regretless.numerics.state import carry_over
from regretless.policies.policy import maintain
from regretless.spaces.arms import Finite, as_name
from regretless.spaces.box import Box
from regretless.spaces.space import Space, Task, Turn

_SPARE_COLUMNS = 8
_MOST_RECALLED = 1000
_NOTHING: Any = object()


class Learner:
    """Deciding changes nothing here. So any process that applies the same rewards in the same
    order holds the same learner.

    `policy` has its defaults filled in for the task as it now is.
    """

    def __init__(self, setup: Setup, task: Task | None = None, policy: Any = None) -> None:
        self.setup = setup
        self.encoder = Encoder()
        #: How many rewards have been learnt, and how many of those came from old logs.
        self.rewards = self.imported = 0
        #: A receipt for each of those logs.
        self.seen: list[dict[str, Any]] = []
        self._floor_key = random.stream(setup.key, 0, random.FLOOR)
        task = task or setup.task()
        self._reads = setup.policy.reads_contexts(task)
        self._untried = self._reads and not task.features
        self._install(policy or setup.policy.resolve(task), task)

    def _install(self, policy: Any, task: Task, desk: Desk | None = None) -> None:
        self.desk = desk or self._desk(policy, task)
        self.policy, self.task, self.space = policy, task, task.space
        self._names = task.space.actions if isinstance(task.space, Finite) else None
        self._arms = task.space.arms if isinstance(task.space, Finite) else None
        self._floor, self._sign, self._size = self.setup.floor, task.sign, task.space.size
        self._covers = bool(self._floor) or policy.covers(task)
        # The context that the desk holds, if it needs no new column. It saves encoding it twice.
        self._features, self._loaded = task.features, _NOTHING
        self.measure = policy.measure(task)
        self._ticket = self.desk.ticket.data.cast("B") if len(self.desk.ticket) else None

    def _desk(self, policy: Any, task: Task) -> Desk:
        self.setup.check_floor(task.space)
        return Desk(policy, task, random.stream(self.setup.key, 0, random.POLICY))

    def pose(self, context: Snapshot, allowed: Any) -> tuple[Any, ...] | None:
        """Load a context and an allowed set into the desk. Return the set, without repeats."""
        if self._features:
            self._loaded = context if self.encoder.encode(context, self.desk.context) else _NOTHING
        if allowed is None:
            return None
        space = self.space
        if not isinstance(space, Finite):
            raise ValueError(f"allowed applies to a list of actions, not to {type(space).__name__}")
        if isinstance(allowed, str | bytes) or not hasattr(allowed, "__iter__"):
            raise TypeError(f"allowed must be a list of actions, not {allowed!r}")
        arms = sorted(set(map(space.arm, allowed)))
        if not arms:
            raise ValueError("allowed is empty; allow at least one action")
        self.desk.allowed[:] = False
        self.desk.allowed[arms] = True
        return tuple(map(space.actions.__getitem__, arms))

    def decide(self, id: int, context: Snapshot, allowed: Any, exact: bool) -> Open:
        desk = self.desk
        if allowed is not None or self._features:
            allowed = self.pose(context, allowed)
        if context is not None and self._untried:
            self._widened(len(context))  # Refuses now what would fail when the reward comes.
            self._untried = False
            self.encoder.expect(context)
        arm, probability = desk.choose(id, allowed is not None)
        while arm < 0:
            maintain(desk.state)
            arm, probability = desk.choose(id, allowed is not None)
        choices = self._size if allowed is None else len(allowed)
        if self._floor or (exact and probability != probability):
            arm, probability = self._exactly(id, arm, probability, allowed is not None, choices)
        decision = Decision(
            id,
            self.space.action(arm, desk.point) if self._names is None else self._names[arm],
            probability if probability == probability else None,
            self.measure,
            self._covers or probability * choices == 1.0,
            allowed,
        )
        return decision, context, b"" if self._ticket is None else self._ticket.tobytes()

    def _exactly(
        self, id: int, arm: int, probability: float, restricted: bool, choices: int
    ) -> tuple[int, float]:
        """Apply the floor, and work out a probability that the policy left open."""
        desk, share = self.desk, self._floor * choices
        if share and (u := random.uniform(random.split(self._floor_key, id))) < share:
            place = min(int(u / self._floor), choices - 1)
            arm = int(np.flatnonzero(desk.allowed)[place]) if restricted else place
            probability = math.nan
        if probability != probability:
            probability = float(desk.spread(id, restricted)[arm])
            if isinstance(self.space, Box):
                probability /= float(desk.menu.volumes[arm] * desk.menu.volume)
        return arm, self._floor + (1.0 - share) * probability

    def chances(self, id: int, restricted: bool) -> Floats:
        """Return the chance of each entry of the menu, after `pose`."""
        if self.desk.menu is None and not self._size:
            raise TypeError(f"{self.policy} has no list of actions to give chances for")
        weights = self.desk.spread(id, restricted)
        if not self._floor:
            return weights.copy()
        allowed = self.desk.allowed | (not restricted)
        mixed: Floats = allowed * self._floor + (1.0 - self._floor * allowed.sum()) * weights
        return mixed

    def labelled(self, values: Floats, restricted: bool) -> dict[Any, float]:
        """Return a value for each entry of the menu, keyed as users know the entries."""
        if self._names is not None:
            pairs = zip(self._names, values.tolist(), self.desk.allowed, strict=True)
            return {name: value for name, value, allowed in pairs if allowed or not restricted}
        return dict(zip(self.desk.menu.labels(self.space), values.tolist(), strict=False))

    def learn(self, record: Open, value: float) -> None:
        """Learn from a reward or a loss, in the user's units."""
        decision, context, ticket = record
        arm = 0 if self._arms is None else self._arms.get(decision.action, -1)
        if arm < 0:
            return  # The action has been removed since.
        if context is not self._loaded and self._reads:
            if not self.encoder.encode(context, self.desk.context):
                self._admit(context)
            self._loaded = _NOTHING if self._features else None
        if self._ticket is not None:
            self._ticket[:] = ticket
        due = self.desk.learn(
            decision.id, arm, decision.probability or math.nan, self._sign * value
        )
        self.rewards += 1
        if due:
            maintain(self.desk.state)

    def learn_row(self, action: Any, probability: float, context: Snapshot, value: float) -> None:
        """Learn from a decision that another policy made."""
        ticket = b""
        if self._ticket is not None:
            numbers = np.full(len(self.desk.ticket), np.nan)
            numbers[: self.space.dimension] = self.space.locate(action)[1]
            ticket = numbers.tobytes()
        self.imported += 1
        self.learn((Decision(-1 - self.imported, action, probability), context, ticket), value)

    def _admit(self, context: Snapshot) -> None:
        """Give the model room for a context's new features."""
        columns, length = len(self.encoder.columns), self.encoder.length
        self.encoder.admit(context)
        if self.encoder.width > self.task.features:
            try:
                policy, task, desk = self._widened(self.encoder.width)
            except BaseException:
                self.encoder = Encoder(self.encoder.columns[:columns], length)
                raise
            if self.rewards and not self.task.features and hasattr(self.desk.state, "model"):
                self._recall(self.desk, desk)
            elif self.rewards:
                carry_over(self.desk.state, desk.state)
            self._install(policy, task, desk)
        self.encoder.encode(context, self.desk.context)

    def _widened(self, width: int) -> tuple[Any, Task, Desk]:
        first = not self.task.features
        task = dataclasses.replace(self.task, features=width + (0 if first else _SPARE_COLUMNS))
        policy = self.setup.policy.resolve(task) if first else self.policy
        return policy, task, self._desk(policy, task)

    def _recall(self, old: Desk, new: Desk) -> None:
        """Pass on what was learnt without contexts to a model of another shape, as examples."""
        estimates, scale = old.estimate(), old.state.model.scale
        assert estimates is not None
        for example in range(min(self.rewards, _MOST_RECALLED)):
            arm = example % len(estimates)
            new.ticket[:] = np.nan
            old.menu.serve(
                Turn(example, new.context, new.allowed, False, new.point, new.point), arm, 1.0
            )
            reward = estimates[arm] + scale.deviation() * (-1) ** (example // len(estimates)) / 2
            reward = min(max(reward, scale.v.low), scale.v.high)
            if new.learn(-1, arm if self._size else 0, 1.0, float(reward)):
                maintain(new.state)

    def change_actions(self, space: Space, kept: Ints) -> None:
        """Move to another list of actions. `kept` gives each one's old index, or -1."""
        task = dataclasses.replace(self.task, space=space)
        desk = self._desk(self.policy, task)
        carry_over(self.desk.state, desk.state, kept)
        self._install(self.policy, task, desk)

    def apply(self, change: dict[str, Any]) -> None:
        """Add an action, remove one, or learn from old rows, as a store's events describe."""
        if "rows" in change:
            for action, probability, context, value in change["rows"]:
                self.learn_row(as_name(action), probability, context, value)
            self.seen += change["seen"]
            return
        space, arms = self.space, np.arange(self._size)
        if not isinstance(space, Finite):
            raise TypeError(f"actions cannot be added to or removed from {type(space).__name__}")
        if "add" in change:
            self.change_actions(
                space.adding(as_name(change["add"]), change["features"]), np.append(arms, -1)
            )
        else:
            arm = space.arm(as_name(change["remove"]))
            if self._size == 1:
                raise ValueError(f"{change['remove']!r} is the last action, and cannot be removed")
            self.change_actions(space.removing(arm), np.delete(arms, arm))
