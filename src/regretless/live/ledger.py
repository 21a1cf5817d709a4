"""The rules for rewards that are late, repeated, conflicting or missing, over any event log."""

import _thread
import contextlib
import itertools
import os
import struct
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from regretless.base import background, limits
from regretless.base.packing import Content
from regretless.live import reshaping
from regretless.live.catalogue import Listing, hosting
from regretless.live.learner import Learner
from regretless.live.replica import Replica
from regretless.live.setup import Setup
from regretless.numerics import random
from regretless.spaces.space import Task
from regretless.storage.event_log import EventLog, Rewritten
from regretless.storage.records import CHANGE, REWARD, Decision, Entry, Event, Outcome, TimeOut

T = TypeVar("T")
#: An id, its reward, and the decision if the caller gave that.
Claim = tuple[int, float, Decision | None]
# A time this far ahead means that the clock has been set back.
_CLOCK_SLACK = 1.0
_MOST_AT_ONCE = 4096


def _salts(count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}q", os.urandom(8 * count))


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
        # Whether the next decision or reward must begin with `refresh`.
        self._alert = True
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
        if wanted.name != setup.name and (differences := wanted.differences(setup, chooser.listed)):
            self.replica.stale = True
            how = "has been replaced by a store" if self._opened else "was created"
            raise ValueError(
                f"{name} {how} with other settings: {'; '.join(differences)}. "
                "Use the same settings, Agent.open, or a new store warm-started from this one"
            )
        self.setup = self._wanted = setup
        self._time_out = TimeOut(setup.timeout, setup.default_reward)
        self._timed = setup.timeout is not None
        seeded = setup.seed is not None
        self._salt = random.stream(setup.key, 0, random.IDS) >> 1 if seeded else _salts(1)[0]
        # Nothing times out between these times, nor wants room before this many decisions.
        self._calm_from, self._calm_until, self._roomy = 0.0, 0.0, 0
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
            if expire and wait:
                replica.save_work()
        except BaseException:
            replica.unsure = self._alert = True
            raise
        self._alert = self.log.busy or not (expire and wait)

    def _expire(self, wait: bool) -> bool:
        """Close some decisions that have timed out, or that there is no room for. Return if any."""
        log, (seconds, reward), now = self.log, self._time_out, time.time()
        calm = not seconds or self._calm_from <= now < self._calm_until
        if calm and log.decisions <= self._roomy:
            return False
        cutoff = self._time_out.cutoff(now)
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
        try:
            if events:
                log.extend(events, 0, wait)
            elif seconds and max([log.latest, *(e.time for e in oldest)]) > now + _CLOCK_SLACK:
                log.turn_back(now, wait)
            else:
                first = min([now, *(entry.time for entry in oldest)])
                self._calm_from, self._calm_until = now, first + (seconds or 0.0)
                return False
        except (BlockingIOError, PermissionError):
            if wait:
                raise
            return False
        return True

    def _run(self, work: Callable[[], T | None], fresh: bool = False) -> T:
        """Do some work on an up-to-date learner, again for as long as it gives None."""
        with self.lock:
            try:
                while True:
                    if not fresh:
                        self.refresh()
                    fresh = False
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
            return work(self.learner)

    # `decide` and `settle` are shortcuts for the two batch calls, to which they leave anything out
    # of the ordinary. They trust that no other writer has been at work, since their write fails if
    # one has. And they take the lock by hand, because `with` would be a tenth of their cost.

    def decide(self, context: object, allowed: object, exact: bool) -> Decision:
        log = self.log
        try:
            self.lock.acquire()
            if self._alert or (
                self._timed and not self._calm_from <= time.time() < self._calm_until
            ):
                self.refresh()
            chooser, number = self.replica.learner.chooser, log.decisions
            if number < self._roomy and (context is None or chooser.settled):
                try:
                    copy = None if context is None else chooser.encoder.snapshot(context)
                    if log.shared:
                        entry = chooser.decide(number, copy, allowed, True, _salts(1)[0])
                    else:
                        entry = chooser.decide(number, copy, allowed, exact, self._salt)
                except ValueError:
                    if not log.shared:  # In a store, another process may have added the action.
                        raise
                else:
                    if log.add(entry):
                        return entry.decision
            return self.decide_many([context], allowed, exact)[0]
        except BaseException:
            self._alert = True
            raise
        finally:
            try:  # noqa: SIM105
                self.lock.release()
            except RuntimeError:  # The wait for it was interrupted.
                pass

    def decide_many(
        self, contexts: object, allowed: object, exact: bool, offer: Listing | None = None
    ) -> list[Decision]:
        log = self.log

        def make(first: int) -> list[Entry]:
            (chooser, among), count = self.learner.posing(offer, allowed), len(copies)
            salts = _salts(count) if log.shared else [self._salt] * count
            return [
                chooser.decide(first + row, copies[row], among, exact or log.shared, salts[row])
                for row in range(count)
            ]

        def work() -> list[Entry] | None:
            chooser = self.learner.chooser
            if offer and chooser.offers is None and (change := hosting(chooser.task, offer)):
                self._change(change)
                return None
            return log.add_all(make)

        with self.lock:
            self.refresh()
            if not self.learner.chooser.settled:  # Another process may have been first.
                self.learner.chooser.settle_on([entry.context for entry in log.oldest(16)])
            copies = self.learner.chooser.encoder.snapshots(contexts)
            limits.check(len(copies), limits.OPEN_DECISIONS, "decisions in a batch")
            entries = self._run(work, fresh=True)
            self.learner.chooser.settle_on(copies)
            if log.decisions > self._roomy:
                self._alert = True
                self.refresh()
        return [entry.decision for entry in entries]

    def settle(self, id: int, value: float, given: Decision | None) -> Outcome:
        log, replica = self.log, self.replica
        try:
            self.lock.acquire()
            if self._alert or (
                self._timed and not self._calm_from <= time.time() < self._calm_until
            ):
                self.refresh()
            try:
                entry = log.find(id)
            except Rewritten:
                entry = None
            if entry is not None:
                if given is not entry.decision and given is not None:
                    _check_same(given, entry.decision)
                if log.reward(entry, value):
                    if log.replays:
                        replica.apply(Event(REWARD, entry, value))
                        replica.save_work()
                    else:
                        replica.learner.learn(entry, value)
                    return "learnt"
            return self.settle_many([(id, value, given)])[0]
        except BaseException:
            replica.unsure = self._alert = True
            raise
        finally:
            try:  # noqa: SIM105
                self.lock.release()
            except RuntimeError:
                pass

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
        seen = self.learner.position
        position = self.log.extend(events, seen)
        if position == seen + len(events):
            for event in events:
                self.replica.apply(event, reshaped)
        elif position:
            self.refresh(expire=False)
        return bool(position)

    def _change(self, change: Content) -> bool:
        reshaped = reshaping.with_actions(self.learner.chooser, change, self.learner.bench)
        return self._commit([Event(CHANGE, change=change)], reshaped)

    def change_actions(self, plan: Callable[[Task], Content]) -> None:
        """Make the change that `plan` gives for the actions as they then are, if any."""

        def work() -> bool | None:
            change = plan(self.learner.chooser.task)
            return not change or self._change(change) or None

        self._run(work)

    def import_rows(self, plan: Callable[[], tuple[list[Content], list[Claim]]]) -> int:
        """Learn the rows and the open decisions' rewards that `plan` gives. Return how many."""

        def work() -> int | None:
            changes, claims = plan()
            rewards: dict[int, Event] = {}
            for claim in claims:
                self._judge(claim, rewards)
            events = [*(Event(CHANGE, change=change) for change in changes), *rewards.values()]
            if events and not self._commit(events):
                return None
            return sum(len(change["rows"]) for change in changes) + len(rewards)

        return self._run(work)

    def has_made(self, id: int) -> bool:
        try:
            self.log.outcome(id)
        except KeyError:
            return False
        return True

    def open_entries(self) -> list[Entry]:
        """Return the decisions that have not timed out, on record or not. Callers hold `lock`."""
        cutoff = self._time_out.cutoff(time.time())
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
            chooser.runner.keys[:], self._salt = self.setup.keys(), _salts(1)[0]
