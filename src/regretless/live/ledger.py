"""The rules for rewards that are late, repeated, conflicting or missing, over any event log."""

import _thread
import contextlib
import itertools
import os
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from regretless.base import limits
from regretless.base.packing import Content
from regretless.features.encoder import Context
from regretless.live import background, reshaping
from regretless.live.learner import Learner
from regretless.live.replica import Replica
from regretless.live.setup import Setup
from regretless.numerics import random
from regretless.storage.event_log import EventLog, Rewritten
from regretless.storage.records import CHANGE, REWARD, Decision, Entry, Event, Outcome, TimeOut

T = TypeVar("T")
#: An id, its reward, and the decision if the caller gave that.
Claim = tuple[int, float, Decision | None]
# A time this far ahead means that the clock has been set back.
_CLOCK_SLACK = 1.0
_MOST_AT_ONCE = 4096


def _fresh_salt() -> int:
    return int.from_bytes(os.urandom(7))


def _conflict(id: int, first: float, second: float) -> ValueError:
    return ValueError(
        f"decision {id} already has the reward {first}, so it cannot also have {second}"
    )


def _check_same(given: Decision, made: Decision) -> None:
    """Refuse a decision that shares only its id with one of ours."""
    vector = isinstance(made.action, np.ndarray) or isinstance(given.action, np.ndarray)
    if not (np.array_equal(given.action, made.action) if vector else given.action == made.action):
        raise ValueError(
            f"decision {made.id} chose {made.action!r}, so this one is another agent's"
        )


class Ledger:
    """A call takes effect when its one write to the log does. All else follows from the log."""

    def __init__(
        self,
        log: EventLog,
        name: str,
        wanted: Setup | None,
        policy: object,
        learner: Learner | None = None,
    ) -> None:
        """With no `learner`, it comes from the log, whose settings must match any `wanted`."""
        self.log, self.lock, self._wanted = log, _thread.RLock(), wanted
        self._loads, self._opened = -1, False
        # Whether a call must begin with `refresh`, and whether every call must.
        self._alert = self._watchful = True
        with self.lock:
            self.replica = Replica(log, name, policy, learner)
            background.watch_forks(self)
            try:
                self.refresh(expire=False)
            except BaseException:
                self.replica.close()
                raise

    @property
    def learner(self) -> Learner:
        return self.replica.learner

    def _start_over(self) -> None:
        """Take up the settings of a learner that has just been loaded."""
        chooser, name = self.learner.chooser, self.replica.name
        setup, wanted = chooser.setup, self._wanted or chooser.setup
        if wanted.name != setup.name and (differences := wanted.differences(setup, chooser.space)):
            self.replica.stale = True
            how = "has been replaced by a store" if self._opened else "was created"
            raise ValueError(
                f"{name} {how} with other settings: {'; '.join(differences)}. "
                "Use the same settings, Agent.open, or a new store warm-started from this one"
            )
        self.setup = self._wanted = setup
        self._time_out = TimeOut(setup.timeout, setup.default_reward)
        self._watchful = self.log.shared or self.log.replays or setup.timeout is not None
        seeded = setup.seed is not None
        self._salt = random.stream(setup.key, 0, random.IDS) >> 8 if seeded else _fresh_salt()
        # No time-out is due while the cut-off lies between these, nor before this many decisions.
        self._quiet, self._roomy = (0.0, 0.0), 0
        self._loads, self._opened = self.replica.loads, True

    def refresh(self, expire: bool = True, wait: bool = True) -> None:
        """Catch up with the log, and close what has timed out. Callers hold `lock`."""
        replica = self.replica
        try:
            while True:
                replica.catch_up()
                if self._loads != replica.loads:
                    self._start_over()
                with contextlib.suppress(Rewritten):
                    if not (expire and self._expire(wait)):
                        break
        except BaseException:
            replica.unsure = self._alert = True
            raise
        self._alert = self._watchful or not expire

    def _expire(self, wait: bool) -> bool:
        """Close some decisions that have timed out, or that there is no room for. Return if any."""
        log, (seconds, reward), cutoff = self.log, self._time_out, self._time_out.cutoff()
        if log.decisions <= self._roomy and (
            not seconds or self._quiet[0] <= cutoff < self._quiet[1]
        ):
            return False
        excess, count = log.waiting() - limits.OPEN_DECISIONS, 2
        self._roomy = log.decisions - excess
        if not seconds and excess <= 0:
            return False
        while True:
            oldest = log.oldest(count)
            late = [place < excess or entry.time <= cutoff for place, entry in enumerate(oldest)]
            if not all(late) or len(oldest) < count or count >= _MOST_AT_ONCE:
                break
            count *= 8
        due = itertools.compress(oldest, itertools.takewhile(bool, late))
        events = [Event(self._time_out.kind, entry, reward) for entry in due]
        now = cutoff + (seconds or 0.0)
        try:
            if events:
                log.extend(events, 0, wait)
            elif (
                seconds
                and wait
                and max([log.latest, *(e.time for e in oldest)]) > now + _CLOCK_SLACK
            ):
                log.turn_back(now)
            else:
                self._quiet = cutoff, min([now, *(entry.time for entry in oldest)])
                return False
        except (BlockingIOError, PermissionError):
            if wait:
                raise
            return False
        return True

    def _run(self, work: Callable[[], T | None]) -> T:
        """Do some work on an up-to-date learner, again for as long as it gives None."""
        with self.lock:
            try:
                while True:
                    self.refresh()
                    with contextlib.suppress(Rewritten):
                        if (result := work()) is not None:
                            break
                self.replica.save_work()
            except BaseException:
                self.replica.unsure = self._alert = True
                raise
        return result

    def read(self, work: Callable[[Learner], T], expire: bool = False) -> T:
        """Look at an up-to-date learner. Time-outs are recorded only if that means no waiting."""
        with self.lock:
            self.refresh(expire, wait=False)
            self._alert = True
            return work(self.learner)

    def decide(self, context: object, allowed: object, exact: bool) -> Decision:
        log = self.log
        with self.lock:
            if self._alert:
                self.refresh()
            chooser, salt = self.replica.learner.chooser, self._salt
            if log.shared:
                exact, salt = True, _fresh_salt()
            copy = None if context is None else chooser.encoder.snapshot(context)
            entry = chooser.decide(log.decisions, copy, allowed, exact, salt)
            if entry.number >= self._roomy:
                self._alert = True
            if not log.add(entry):
                return self._decide_many([copy], allowed, exact)[0]
            if copy is not None and chooser.reads and not chooser.encoder.width:
                chooser.encoder.expect(copy)
            if entry.number >= self._roomy:
                self.refresh()
            return entry.decision

    def decide_many(self, contexts: object, allowed: object, exact: bool) -> list[Decision]:
        with self.lock:
            self.refresh()
            copies = self.learner.chooser.encoder.snapshots(contexts)
            limits.check(len(copies), limits.OPEN_DECISIONS, "decisions in a batch")
            return self._decide_many(copies, allowed, exact or self.log.shared)

    def _decide_many(self, contexts: list[Context], allowed: object, exact: bool) -> list[Decision]:
        def make(first: int) -> list[Entry]:
            decide, shared = self.learner.chooser.decide, self.log.shared
            return [
                decide(number, context, allowed, exact, _fresh_salt() if shared else self._salt)
                for number, context in enumerate(contexts, first)
            ]

        entries = self._run(lambda: self.log.add_all(make))
        chooser, given = self.learner.chooser, [c for c in contexts if c is not None]
        if given and chooser.reads and not chooser.encoder.width:
            chooser.encoder.expect(given[0])
        if self.log.decisions > self._roomy:
            self.refresh()
        return [entry.decision for entry in entries]

    def settle(self, id: int, value: float, given: Decision | None) -> Outcome:
        """The same as `settle_many` for one reward, only quicker when all goes plainly."""
        log, replica = self.log, self.replica
        with self.lock:
            if self._alert:
                self.refresh()
            entry = log.find(id)
            if entry is not None:
                if given is not entry.decision and given is not None:
                    _check_same(given, entry.decision)
                try:
                    event = Event(REWARD, entry, value)
                    if not log.replays:
                        log.append(event)
                        replica.learner.learn(entry, value)
                        return "learnt"
                    if self._commit([event]):
                        replica.save_work()
                        return "learnt"
                except Rewritten:
                    pass
                except BaseException:
                    replica.unsure = self._alert = True
                    raise
            return self.settle_many([(id, value, given)])[0]

    def settle_many(self, claims: list[Claim]) -> list[Outcome]:
        def work() -> list[Outcome] | None:
            events: dict[int, Event] = {}
            outcomes = [self._judge(claim, events) for claim in claims]
            return outcomes if not events or self._commit(list(events.values())) else None

        return self._run(work)

    def _judge(self, claim: Claim, events: dict[int, Event]) -> Outcome:
        """Return what becomes of a reward, and add its event if it has one."""
        id, value, given = claim
        if id not in events and (entry := self.log.find(id)) is not None:
            if given is not None:
                _check_same(given, entry.decision)
            events[id] = Event(REWARD, entry, value)
            return "learnt"
        try:
            earlier = events[id].reward if id in events else self.log.outcome(id)
        except KeyError:
            raise ValueError(f"this agent made no decision with the id {id}") from None
        if earlier is not None and earlier != value:
            raise _conflict(id, earlier, value)
        return "expired" if earlier is None else "repeated"

    def _commit(self, events: list[Event], reshaped: reshaping.Reshaped | None = None) -> bool:
        """Write events and learn from them. Return False if another writer got in first."""
        seen, first = self.learner.position, events[0]
        alone = len(events) == 1 and first.entry is not None
        position = self.log.append(first) if alone else self.log.extend(events, seen)
        if position == seen + len(events):
            for event in events:
                self.replica.apply(event, reshaped)
        elif position:
            self.refresh(expire=False)
        return bool(position)

    def change_actions(self, change: Content) -> None:
        def work() -> bool | None:
            reshaped = reshaping.with_actions(self.learner.chooser, change)
            return self._commit([Event(CHANGE, change=change)], reshaped) or None

        self._run(work)

    def import_rows(self, plan: Callable[[], list[Content]]) -> int:
        """Learn the rows in the changes that `plan` gives, and return how many there were."""

        def work() -> int | None:
            changes = plan()
            if changes and not self._commit([Event(CHANGE, change=change) for change in changes]):
                return None
            return sum(len(change["rows"]) for change in changes)

        return self._run(work)

    def open_entries(self) -> list[Entry]:
        """Return the decisions that have not timed out, on record or not. Callers hold `lock`."""
        cutoff = self._time_out.cutoff()
        return [entry for entry in self.log.oldest(self.log.decisions) if entry.time > cutoff]

    def close(self) -> None:
        with self.lock:
            self.replica.close()

    def before_fork(self) -> None:
        """Connections must not cross a fork, so both sides reopen theirs afterwards."""
        self.log.close()

    def in_child(self) -> None:
        """Copies of an agent with no seed go their own ways. A store keeps its workers apart."""
        if not self.log.shared and self.setup.seed is None:
            chooser = self.learner.chooser
            self.setup = chooser.setup = self.setup.replace(key=random.root(None))
            chooser.runner.keys[:], self._salt = self.setup.keys(), _fresh_salt()
