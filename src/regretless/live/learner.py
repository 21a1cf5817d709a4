"""What an agent has learnt: a function of its events, in order. It knows nothing of bookkeeping.

CPython raises an interrupt only at a call or at the end of a loop's body, and never inside a
compiled kernel. So each step here is prepared first, and then made in one run of statements whose
only call comes last. `position` is thus always true, and `attend` finishes what was cut short.
"""

import contextlib
import math
import warnings
from collections.abc import Callable

import numpy as np

from regretless.base import background
from regretless.base.packing import Content
from regretless.features.encoder import Context, Encoder
from regretless.live import reshaping
from regretless.live.chooser import Chooser
from regretless.live.handover import Handover, Round, refit_once
from regretless.live.reshaping import Reshaped
from regretless.live.runner import Runner
from regretless.live.setup import Setup
from regretless.models.refits import RefitJob
from regretless.numerics.hooks import rescue
from regretless.policies.policy import State
from regretless.spaces.arms import as_name
from regretless.storage.event_log import RefitShelf
from regretless.storage.records import CHANGE, Decision, Entry, Event, ticket_header


class Learner:
    """Any process that applies the same events in the same order holds the same learner."""

    def __init__(self, chooser: Chooser) -> None:
        self.chooser = chooser
        #: The events applied, the rewards learnt, and the rows taken from old logs.
        self.position = self.rewards = self.imported = 0
        #: The last of those counts as it was before the event that is being applied.
        self.imported_before = 0
        #: A receipt for each of those logs.
        self.receipts: list[Content] = []
        self.handover: Handover | None = None
        #: Where refits are shared with other processes, and who waits for this learner's threads.
        self.shelf: Callable[[], RefitShelf | None] = lambda: None
        self.owner = object()
        #: Whether it runs on a thread that must not hold up the others.
        self.aside = False
        self._sign = chooser.task.sign
        self._spare: Runner | None = None

    @classmethod
    def fresh(cls, setup: Setup) -> "Learner":
        task = setup.task()
        return cls(
            Chooser(setup, Runner(setup.policy.resolve(task), task, setup.keys()), Encoder())
        )

    @property
    def state(self) -> State:
        return self.chooser.runner.state

    def apply(self, event: Event, reshaped: Reshaped | None = None) -> None:
        """`reshaped` is the event's change of actions, if that has just been worked out."""
        change = event.change
        if event.entry is not None and event.reward is not None:
            self.learn(event.entry, event.reward)
        elif event.kind != CHANGE or change is None:
            self.position += 1
        elif "rows" in change:
            for action, *row in change["rows"][self.imported - self.imported_before :]:
                self.learn_row(as_name(action), *row)
            self.receipts, self.imported_before = self.receipts + change["receipts"], self.imported
            self.position += 1
        else:
            self._become(reshaped or reshaping.with_actions(self.chooser, change), 1)
            self.attend()

    def skip(self) -> None:
        """Pass over an event that cannot be applied."""
        self.position, self.imported_before = self.position + 1, self.imported

    def learn(self, entry: Entry, value: float) -> None:
        """Learn from a reward or a loss, in the user's units."""
        chooser, decision, number = self.chooser, entry.decision, entry.number
        arm = 0 if chooser.arms is None else chooser.arms.get(decision.action, -1)
        if arm < 0:  # The action has been removed since.
            self.position, self.imported = (
                self.position + (number >= 0),
                self.imported + (number < 0),
            )
            return
        if (
            entry.context is not chooser.loaded
            and chooser.reads
            and not chooser.load(entry.context)
        ):
            chooser = self._admit(entry.context)
        runner, handover = chooser.runner, self.handover
        if runner.header:
            runner.read_ticket(entry.ticket)
        learn = runner.learn or runner.bind_learn(self.aside)
        probability, reward = decision.probability or math.nan, self._sign * value
        if handover is not None:
            arguments = number, arm, probability, reward
            handover.backlog += [Round(arguments, runner.context.copy(), runner.ticket.copy())]
        if number < 0:
            self.imported += 1
        else:
            self.position += 1
        self.rewards += 1
        runner.torn = runner.in_python
        due = learn(number, arm, probability, reward)
        runner.torn = False
        if due or handover is not None:
            self.attend()

    def learn_row(self, action: object, probability: float, context: Context, value: float) -> None:
        """Learn from a decision that another policy made."""
        space, ticket = self.chooser.space, b""
        if space.dimension:
            point = np.asarray(space.locate(action)[1], float)
            ticket = ticket_header({"point": len(point)}) + point.tobytes()
        self.learn(
            Entry(Decision(0, action, probability), -2 - self.imported, context, ticket), value
        )

    def _admit(self, context: Context) -> Chooser:
        if reshaped := reshaping.with_columns(self.chooser, context, self.rewards):
            self._become(reshaped, 0)
            self.chooser.load(context)
        return self.chooser

    def _become(self, reshaped: Reshaped, events: int) -> None:
        chooser, move, afresh = reshaped
        if afresh:
            self.handover = None
        elif self.handover is not None and move is not None:
            self.handover.backlog += [move]
        self.chooser = chooser
        self.position += events

    def attend(self) -> None:
        """Do what the last step left for Python: install a refit, start one, or rescue a solver."""
        if self.handover is not None:
            if self.rewards < self.handover.install:
                self.handover.keep_up(self.aside)
                return
            self._install()
        model = self.chooser.runner.refitted
        if model is None:
            rescue(self.state)
        if model is None or not model.refit_seconds():
            return
        job = RefitJob(self.state, model)
        handover = Handover(self.rewards + job.lag, self._refitter(job))
        self.handover, self._spare = handover, None
        background.start(handover.prepare, self.owner)

    def _refitter(self, job: RefitJob) -> Callable[[contextlib.ExitStack], Runner]:
        old = self.chooser.runner
        spare, due = self._spare, (self.position, self.rewards)
        shelf = self.shelf()

        def refitted(afterwards: contextlib.ExitStack) -> Runner:
            runner = (
                spare
                if spare and spare.task is old.task
                else Runner(old.policy, old.task, old.keys, old)
            )
            if shelf is None:
                job.run(runner.state)
            else:
                refit_once(job, runner, shelf, *due, afterwards)
            return runner

        return refitted

    def successor(self) -> Runner | None:
        """Return the runner that the refit in hand gives, waiting for it. None if it fails."""
        try:
            return None if self.handover is None else self.handover.finish(self.aside)
        except (ArithmeticError, ValueError, IndexError, MemoryError) as error:
            # The rewards are on record by now, so raising would fail every later call too.
            warnings.warn(f"a refit failed, and the last fit stands: {error!r}", stacklevel=2)
            return None

    def _install(self) -> None:
        old, runner = self.chooser, self.successor()
        if runner is None:
            if old.runner.refitted is not None:
                old.runner.refitted.postpone()
            self.handover = None
            return
        # The retired runner saves starting one for the next refit, but must not keep erased rows.
        erased = runner.refitted is not None and runner.refitted.history.v.rows < 0
        spare = old.runner if old.runner.is_small and not erased else None
        chooser = Chooser(old.setup, runner, old.encoder)
        self.chooser, self.handover, self._spare = chooser, None, spare
