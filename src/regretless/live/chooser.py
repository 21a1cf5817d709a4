"""From a context and an allowed set to a decision. Nothing here changes what has been learnt."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats
from regretless.features.encoder import Context, Encoder
from regretless.features.tokens import MOST_TOKENS
from regretless.live.catalogue import Listing
from regretless.live.offers import Offers, ticket_of
from regretless.live.runner import Runner
from regretless.live.setup import Setup
from regretless.models.regressor import OwnRegression
from regretless.spaces.arms import Arms, Finite, Vectors
from regretless.spaces.cells import CellMenu
from regretless.storage.records import Decision, Entry, ticket_fields

_SPARE_COLUMNS = 8
_ROOM_A_COLUMN = 16
#: Stands for no context at all, since None is one.
NOTHING: Context = {}


class Hosted(NamedTuple):
    """In place of an allowed set: actions that are known to have arms, guests among them."""

    names: Sequence[object]


class _Shown(NamedTuple):
    """The actions of one call, and their items."""

    names: Arms
    items: list[Floats]


class Chooser:
    """A runner, with the encoder that fills its context. Replaced whole when either changes."""

    def __init__(
        self, setup: Setup, runner: Runner, encoder: Encoder, shown: _Shown | None = None
    ) -> None:
        policy, task = runner.policy, runner.task
        space = shown.names if shown else task.space
        self.setup, self.runner, self.encoder, self.space = setup, runner, encoder, space
        self.policy, self.task, self.measure = policy, task, policy.measure(task)
        self.amends = policy.amends(task)
        self.reads = setup.policy.reads_contexts(task)
        self.arms = space.arms if isinstance(space, Finite) else None
        #: The context that the runner holds, if it needs no new column. It saves encoding it twice.
        self.loaded = NOTHING if task.features else None
        self._names = space.actions if isinstance(space, Finite) else None
        self._columns, self._tokens = np.split(runner.context, [task.features])
        self._bytes, self._tokenises = self._columns.data, task.tokens and not encoder.length
        #: The actions that are offered unless a call says otherwise.
        self.listed, self.standing = space, None
        if self._names is not None and task.guests:
            self.listed = Arms(self._names[: -task.guests])
            self.standing = Hosted(self.listed.actions)
        self._given = runner.model.given if isinstance(runner.model, OwnRegression) else []
        self._given[:] = [{}] * len(self._given)
        self.offers: Offers | None = None
        if isinstance(task.space, Vectors) and policy.is_sparse(task):
            self.offers = Offers(runner, task.space)
        self._items = shown.items if shown else []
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
        if self._given:
            self._given[0] = None if isinstance(context, np.ndarray) else context or {}
        if self._tokenises:
            count = self.encoder.tokenise(context, self._tokens)
            self._bytes = self.runner.context.data[: self._features + 1 + count]
        if not self.encoder.encode(context, self._columns):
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
            if policy.is_sparse(task):
                room = max(task.room, _ROOM_A_COLUMN << (features - 1).bit_length())
                task = dataclasses.replace(task, tokens=1 + MOST_TOKENS, room=room)
                task = dataclasses.replace(task, first_arms=task.first_arms or self._size)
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
        if self._features or self._given:
            self.load(context)
        allowed = self.standing if allowed is None else allowed
        return None if allowed is None else self._allow(allowed)

    def offering(self, listing: Listing) -> "Chooser":
        """Return a chooser among other actions, by the same statistics, for one call."""
        assert self.offers is not None
        items = self.offers.describe(listing)
        shown = _Shown(listing.names, items)
        return Chooser(self.setup, self.offers.showing(items), self.encoder, shown)

    def item(self, arm: int) -> Floats:
        assert self.offers is not None
        return self._items[arm] if self._items else self.offers.standing(arm)

    def as_offered(self, ticket: bytes, arm: int) -> Runner | None:
        """Return a runner whose one arm is a ticket's action, unless `arm` is still just that."""
        if self.offers is None or not ticket or (arm >= 0 and ticket == ticket_of(self.item(arm))):
            return None
        return self.offers.showing([np.frombuffer(ticket_fields(ticket)["item"]).reshape(-1, 2)])

    def _allow(self, allowed: object) -> tuple[object, ...]:
        space = self.listed
        if type(allowed) is Hosted:
            self.recall_allowed(allowed.names)
            return tuple(allowed.names)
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
            if not self.load(context) and self.offers is None:
                self.check_room(context)
            salt ^= zlib.crc32(self._bytes)
        if allowed is None and self.standing is None:
            names, restricted, choices = None, False, self._size
            if self._items:
                names = tuple(self._names or ())
        else:
            names = self._allow(self.standing if allowed is None else allowed)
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
            self._covers or (abs(probability * choices - 1.0) < 1e-12 and self._is_unguarded()),
            names,
        )
        if self.offers is not None:
            return Entry(decision, number, context, ticket_of(self.item(arm)))
        return Entry(
            decision, number, context, runner.header and runner.header + runner.ticket_bytes
        )

    def _is_unguarded(self) -> bool:
        """Only then does an even chance show that all the arms are tied."""
        return not any(guard.v.mass for guard in self.runner.guards)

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
