"""From a context and an allowed set to a decision. Nothing here changes what has been learnt."""

import dataclasses
import zlib
from collections.abc import Sequence

from regretless.base.arrays import Floats
from regretless.features.encoder import Context, Encoder
from regretless.live.runner import Runner
from regretless.live.setup import Setup
from regretless.spaces.arms import Finite
from regretless.spaces.cells import CellMenu
from regretless.storage.records import Decision, Entry

_SPARE_COLUMNS = 8
#: Stands for no context at all, since None is one.
NOTHING: Context = {}


class Chooser:
    """A runner, with the encoder that fills its context. Replaced whole when either changes."""

    def __init__(self, setup: Setup, runner: Runner, encoder: Encoder) -> None:
        policy, task, space = runner.policy, runner.task, runner.task.space
        self.setup, self.runner, self.encoder, self.space = setup, runner, encoder, space
        self.policy, self.task, self.measure = policy, task, policy.measure(task)
        self.amends = policy.amends(task)
        self.reads = setup.policy.reads_contexts(task)
        self.arms = space.arms if isinstance(space, Finite) else None
        #: The context that the runner holds, if it needs no new column. It saves encoding it twice.
        self.loaded = NOTHING if task.features else None
        self._names = space.actions if isinstance(space, Finite) else None
        self._bytes = runner.context.data
        self._size, self._features = space.size, task.features
        self._exact = bool(task.floor)
        # The allowed set that the runner holds.
        self._posed: object = None
        self._covers = bool(task.floor) or policy.covers(task)
        self._wider: Runner | None = None
        #: Whether the form of contexts is known, or does not matter.
        self.settled = bool(encoder.width) or not self.reads

    def settle_on(self, contexts: list[Context]) -> None:
        """Hold later contexts to the form of these, which were the first to be decided on."""
        for context in contexts:
            if context is not None and not self.settled:
                self.encoder.expect(context)
                self.settled = True

    def load(self, context: Context) -> bool:
        """Put a context into the runner. Return False if it might need new columns."""
        self.loaded = NOTHING
        if not self.encoder.encode(context, self.runner.context):
            return False
        self.loaded = context
        return True

    def wider(self, width: int) -> Runner:
        """Return a fresh runner with room for so many features, or refuse them."""
        first = not self._features
        features = width + (0 if first else _SPARE_COLUMNS)
        if self._wider is None or self._wider.task.features != features:
            task = dataclasses.replace(self.task, features=features)
            policy = self.setup.policy.resolve(task) if first else self.policy
            self._wider = Runner(policy, task, self.runner.keys)
        return self._wider

    def take_wider(self, width: int) -> Runner:
        """Like `wider`, for a caller that will write to it."""
        runner, self._wider = self.wider(width), None
        return runner

    def check_room(self, context: Context) -> None:
        """Refuse a context that the model could not make room for."""
        width = self.encoder.width_with(context)
        if width > self._features and not (self._wider and width <= self._wider.task.features):
            self.wider(width)

    def pose(self, context: Context, allowed: object) -> tuple[object, ...] | None:
        """Load a context and an allowed set into the runner. Return the set, without repeats."""
        if self._features:
            self.load(context)
        return None if allowed is None else self._allow(allowed)

    def _allow(self, allowed: object) -> tuple[object, ...]:
        space = self.space
        if not isinstance(space, Finite):
            raise ValueError(f"allowed applies to a list of actions, not to {type(space).__name__}")
        arms = space.select(allowed)
        names = tuple(map(space.actions.__getitem__, arms))
        self._mark(arms, names)
        return names

    def recall_allowed(self, names: Sequence[object]) -> None:
        """Load an earlier decision's allowed set, of which some actions may be gone."""
        if names is not self._posed and self.arms is not None:
            self._mark([self.arms[name] for name in names if name in self.arms], names)

    def _mark(self, arms: list[int], names: object) -> None:
        self._posed = None
        self.runner.allowed[:] = False
        self.runner.allowed[arms] = True
        self._posed = names

    def decide(
        self, number: int, context: Context, allowed: object, exact: bool, salt: int
    ) -> Entry:
        """The id depends on the salt and on the decision, so no other decision can share it."""
        runner = self.runner
        if self._features or (context is not None and self.reads):
            if not self.load(context):
                self.check_room(context)
            salt ^= zlib.crc32(self._bytes)
        if allowed is None:
            names, restricted, choices = None, False, self._size
        else:
            names = self._allow(allowed)
            restricted, choices = True, len(names)
        arm, probability, id = (runner.choose or runner.bind_choose())(number, restricted, salt)
        if arm < 0:
            arm, probability, id = self._after_rescue(number, restricted, salt)
        if probability != probability and (exact or self._exact):
            probability = float(runner.spread(number, restricted)[arm])
            if isinstance(runner.menu, CellMenu):
                probability = runner.menu.density(arm, probability)
        decision = Decision(
            id,
            self.space.action(arm, runner.point) if self._names is None else self._names[arm],
            probability if probability == probability else None,
            self.measure,
            self._covers or abs(probability * choices - 1.0) < 1e-12,
            names,
        )
        return Entry(
            decision, number, context, runner.header and runner.header + runner.ticket_bytes
        )

    def _after_rescue(self, number: int, restricted: bool, salt: int) -> tuple[int, float, int]:
        choices = []

        def attempt() -> bool:
            choices.append(self.runner.bind_choose()(number, restricted, salt))
            return choices[-1][0] >= 0

        self.runner.rescued(attempt)
        return choices[-1]

    def chances(self, number: int, restricted: bool) -> Floats:
        """Return the chance of each entry of the menu, after `pose`."""
        if self.runner.menu is None and not self._size:
            raise TypeError(f"{self.policy} has no list of actions to give chances for")
        return self.runner.spread(number, restricted).copy()

    def labelled(self, values: Floats, restricted: bool) -> dict[object, float]:
        """Return a value for each entry of the menu, keyed as users know the entries."""
        if self.runner.menu is not None:
            return dict(zip(self.runner.menu.labels(self.space), values.tolist(), strict=False))
        pairs = zip(self._names or (), values.tolist(), self.runner.allowed, strict=True)
        return {name: value for name, value, allowed in pairs if allowed or not restricted}
