"""A learner that follows an event log."""

import collections
import contextlib
import dataclasses
import math
import time
import warnings

from regretless.base import background, packing
from regretless.live import saving
from regretless.live.learner import Learner
from regretless.live.reshaping import Reshaped
from regretless.live.setup import Setup
from regretless.storage.event_log import EventLog, Origin, Rewritten
from regretless.storage.migrations.revisions import refuse_later, revisions_of
from regretless.storage.records import UPGRADE, Event

# A snapshot is taken when replaying the events since the last would take about this long.
REPLAY_SECONDS = 0.2
_READ_SECONDS = 1e-5
# Refits are further apart than this.
_FEW_EVENTS = 4


def current_revisions(setup: Setup) -> dict[str, int]:
    """Return the revisions of what an agent runs, with contexts or without."""
    tasks = [dataclasses.replace(setup.task(), features=features) for features in (0, 1)]
    return revisions_of(*map(setup.policy.resolve, tasks))


class Replica:
    """The log is the truth. Events are applied after they are committed, and outside any write.

    `policy` supplies a user's own objects, which no log holds. A call that fails sets `unsure`.
    """

    def __init__(self, log: EventLog, name: str, policy: object, learner: Learner | None) -> None:
        self.log, self.name, self._policy = log, name, policy
        self.stale, self.unsure, self.aside = learner is None, False, False
        #: How often the learner has been loaded.
        self.loads = 0
        self._loaded_at = self._snapshot_seen = 0
        self._debt, self._patience = 0.0, REPLAY_SECONDS
        self._failures: collections.Counter[int] = collections.Counter()
        self._owner = object()
        if learner is not None:
            self.learner, learner.owner, learner.still_open = learner, self._owner, log.still_open
            if learner.chooser.runner.in_python:  # It may be torn, and then must be rebuilt.
                self._snapshot()

    def catch_up(self) -> None:
        while True:
            try:
                if self.stale or self.learner.chooser.runner.torn:
                    self._load()
                if not self.stale:
                    self._follow(self.log.head())
            except Rewritten:
                self.stale = True
                self._failures.clear()
            if not (self.stale or self.learner.chooser.runner.torn):
                return

    def _follow(self, head: int) -> None:
        learner = self.learner
        if self.unsure:
            learner.attend()
            self.unsure = False
        if head - learner.position > _FEW_EVENTS and learner.position >= self._loaded_at:
            if learner.chooser.runner.refitted is not None and self.log.has_dropped_refits(
                learner.position
            ):
                self.stale = True
                return
        while learner.position < head:
            for event in self.log.events(learner.position):
                if event.kind == UPGRADE and learner.position >= self._loaded_at:
                    self.stale = True
                    return
                if not self._try(event):
                    return

    def _try(self, event: Event) -> bool:
        """Apply an event. One that fails twice is passed over, since no event may block the log."""
        learner, position = self.learner, self.learner.position
        if self._failures[position] >= 2:
            learner.skip()
            return True
        try:
            self.apply(event)
        except (OSError, MemoryError):  # These may pass, and must not cost a reward.
            raise
        except Exception as error:
            torn = learner.chooser.runner.torn
            refused = isinstance(error, ValueError | TypeError) and learner.position == position
            if not (refused or torn):
                raise
            self._failures[position] += 1
            if self._failures[position] == 2 or (torn and not self.log.replays):
                warnings.warn(f"an event taught {self.name} nothing: {error!r}", stacklevel=2)
            return not torn and self._try(event)
        return True

    def apply(self, event: Event, reshaped: Reshaped | None = None) -> None:
        """Apply the event that comes next in the log."""
        began = time.perf_counter()
        self.learner.apply(event, reshaped)
        self._debt += time.perf_counter() - began + _READ_SECONDS

    def _load(self) -> None:
        origin = self.log.origin()
        if origin.settings is None:
            self._mend(origin)
            return
        self.stale = True
        setup = saving.import_setup(origin.settings, self._policy, self.name)
        revisions = current_revisions(setup)
        if origin.revisions != revisions:
            refuse_later(origin.revisions or {}, revisions)
            if self.log.upgrade(revisions):
                return
        # The events hold everything, so a snapshot that will not load only costs a longer replay.
        self._take(self._from_snapshot(origin, setup) or Learner.fresh(setup), origin)

    def _mend(self, origin: Origin) -> None:
        """Rebuild a torn learner in memory. One with no usable snapshot carries on as it is."""
        chooser = self.learner.chooser
        if learner := self._from_snapshot(origin, chooser.setup):
            self._take(learner, origin)
        chooser.runner.torn = False

    def _from_snapshot(self, origin: Origin, setup: Setup) -> Learner | None:
        with contextlib.suppress(ValueError), saving.refusing_damage(self.name):
            content = packing.unpack(origin.snapshot, "the snapshot")
            return saving.import_learner(content, setup, setup.policy)
        return None

    def _take(self, learner: Learner, origin: Origin) -> None:
        learner.shelf, learner.still_open = self.log.refit_shelf, self.log.still_open
        learner.owner, learner.aside = self._owner, self.aside
        self._loaded_at, self._snapshot_seen = origin.head, self.log.snapshot_position()
        self.learner, self._debt, self.loads = learner, 0.0, self.loads + 1
        self.stale, self.unsure = False, True

    def save_work(self) -> None:
        """Take a snapshot, if replaying has become slow and no other process has just taken one."""
        if self._debt > self._patience and self.log.replays:
            if self.learner.handover is not None or background.is_running(self._owner):
                return
            seen, self._snapshot_seen = self._snapshot_seen, self.log.snapshot_position()
            self._debt = 0.0
            if seen == self._snapshot_seen:
                self._snapshot()

    def _snapshot(self) -> None:
        began, learner, runner = time.perf_counter(), self.learner, self.learner.chooser.runner
        if not (runner.in_python or runner.is_small) and (twin := self.log.twin()):
            # Even a copy would hold up the call, so a second replica writes it.
            helper = Replica(twin, self.name, self._policy, None)
            self._patience = math.inf
            background.start(lambda: self._snapshot_by(helper), self._owner)
            return
        body: packing.Pieces = []
        with contextlib.suppress(TypeError):  # A user's own state may be one that cannot be saved.
            content = saving.export_learner(learner)
            # A policy with no state may learn on itself, and must not be given events again.
            stateless = not self.log.shared and any(own is None for own in content["own"])
            if packing.comes_back(content["own"]) and not stateless:
                body = packing.copied(content)
        if not body:
            self._patience = math.inf
        shelf, position = self.log.shelf(), learner.position
        self._snapshot_seen, copying = position, time.perf_counter() - began

        def keep() -> None:
            began = time.perf_counter()
            with contextlib.closing(shelf):
                shelf.keep_snapshot(position, body and packing.sealed(body))
            if body:
                self._patience = max(REPLAY_SECONDS, 10 * (copying + time.perf_counter() - began))

        if self.log.shared and not self.aside:
            background.start(keep, self._owner)
        else:
            keep()

    def _snapshot_by(self, helper: "Replica") -> None:
        helper.aside, helper._owner = True, self._owner
        began, patience = time.perf_counter(), REPLAY_SECONDS
        try:
            with contextlib.closing(helper.log):
                helper.catch_up()
                began, learner = time.perf_counter(), helper.learner
                pieces = packing.sealed(packing.copied(saving.export_learner(learner)))
                with contextlib.closing(helper.log.shelf()) as shelf:
                    shelf.keep_snapshot(learner.position, pieces)
                self._snapshot_seen = learner.position
        finally:
            self._patience = max(patience, 10 * (time.perf_counter() - began))

    def close(self) -> None:
        background.wait(self._owner)
        self.log.close()
