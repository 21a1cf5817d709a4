"""What an agent has learnt: a function of its events, in order. It knows nothing of bookkeeping.

CPython raises an interrupt only at a call or at the end of a loop's body, and never inside a
compiled kernel. So each step here is prepared first, and then made in one run of statements whose
only call comes last. `position` is thus always true, and `attend` finishes what was cut short.
"""

import contextlib
import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regretless.base import background
from regretless.base.packing import Content
from regretless.features.encoder import Context, encoder_for
from regretless.live import reshaping
from regretless.live.catalogue import Listing, hosting
from regretless.live.chooser import Chooser, Hosted
from regretless.live.handover import Handover, Round, refit_once
from regretless.live.reshaping import Bench, Reshaped
from regretless.live.runner import Runner
from regretless.live.setup import Setup
from regretless.models.refits import RefitJob
from regretless.numerics.arrivals import Arrivals
from regretless.numerics.hooks import rescue
from regretless.policies.state import State
from regretless.spaces.arms import as_name
from regretless.storage.event_log import RefitShelf
from regretless.storage.records import CHANGE, UPGRADE, Decision, Entry, Event, ticket_header


class Presuming(NamedTuple):
    """Open decisions below the number `reached` are presumed. `amended` counts corrections.

    `next` runs ahead of `reached` while an event is being applied.
    """

    arrivals: Arrivals = Arrivals()
    reached: int = 0
    next: int = 0
    amended: int = 0


class _Step(NamedTuple):
    """A lesson for an agent with a default reward: what holds after it, and if it is presumed."""

    after: Presuming
    presumed: bool
    teaches: bool = True


class Learner:
    """Any process that applies the same events in the same order holds the same learner."""

    def __init__(self, chooser: Chooser) -> None:
        self.chooser = chooser
        #: The events applied, the calls of the policy's `learn`, and the rows from old logs.
        self.position = self.lessons = self.imported = 0
        #: The last of those counts as it was before the event that is being applied.
        self.imported_before = 0
        #: A receipt for each of those logs.
        self.receipts: list[Content] = []
        self.bench: Bench = {}
        self.presuming = Presuming()
        #: The open decisions that have been learnt as the default, each with its place in line.
        self.presumed: dict[int, int] = {}
        #: Gives the decisions between two numbers that the write of an event left open.
        self.still_open: Callable[[int, int, int], list[Entry]] = lambda *_: []
        self.handover: Handover | None = None
        #: Where refits are shared with other processes, and who waits for this learner's threads.
        self.shelf: Callable[[], RefitShelf | None] = lambda: None
        self.owner = object()
        #: Whether it runs on a thread that must not hold up the others.
        self.aside = False
        self._sign, self._default = chooser.task.sign, chooser.setup.default_reward
        self._spare: Runner | None = None

    @classmethod
    def fresh(cls, setup: Setup) -> "Learner":
        task = setup.task()
        runner = Runner(setup.policy.resolve(task), task, setup.keys())
        return cls(Chooser(setup, runner, encoder_for(setup.is_sparse())()))

    @property
    def state(self) -> State:
        return self.chooser.runner.state

    @property
    def rewards(self) -> int:
        return self.lessons - self.presuming.amended - len(self.presumed)

    def posing(self, offer: Listing | None, allowed: object) -> tuple[Chooser, object]:
        """Return the chooser and the allowed set for a call that may bring its own actions."""
        chooser = self.chooser
        if offer is None:
            return chooser, allowed
        if chooser.offers is not None:
            return chooser.offering(offer), allowed
        if change := hosting(chooser.task, offer):  # Only to look: a decision records it first.
            chooser = reshaping.with_actions(chooser, change, self.bench).chooser
        names = offer.names.actions
        arms = range(len(names)) if allowed is None else offer.names.select(allowed)
        return chooser, Hosted([names[arm] for arm in arms])

    def apply(self, event: Event, reshaped: Reshaped | None = None) -> None:
        """`reshaped` is the event's change of actions, if that has just been worked out."""
        change = event.change
        if event.entry is not None and event.reward is not None:
            self.learn(event.entry, event.reward)
        elif event.kind != CHANGE or change is None:
            for guard in self.chooser.runner.guards if event.kind == UPGRADE else ():
                guard.forgive()
            self.position += 1
        elif "rows" in change:
            for action, *row in change["rows"][self.imported - self.imported_before :]:
                self.learn_row(as_name(action), *row)
            self.receipts, self.imported_before = self.receipts + change["receipts"], self.imported
            self.position += 1
        else:
            self._become(reshaped or reshaping.with_actions(self.chooser, change, self.bench), 1)
            self.attend()

    def skip(self) -> None:
        """Pass over an event that cannot be applied."""
        self.position, self.imported_before = self.position + 1, self.imported

    def _close(self, entry: Entry, value: float, default: float) -> None:
        """Presume the default for the decisions that this one has overtaken, and learn from it."""
        arrivals, reached, first, amended = self.presuming
        number, chooser = entry.number, self.chooser
        stop = arrivals.reach(reached, number, default) if chooser.amends else reached
        for other in self.still_open(first, stop, self.position + 1) if stop > first else ():
            self.learn(other, default, _Step(self.presuming._replace(next=other.number + 1), True))
        reached = stop + (number == stop)
        after = Presuming(arrivals.after(number, value, default), reached, reached, amended)
        teaches = number not in self.presumed or value != default
        self.learn(entry, value, _Step(after, False, teaches))

    def learn(self, entry: Entry, value: float, step: _Step | None = None) -> None:
        """Learn from a reward or a loss, in the user's units."""
        chooser, decision, number = self.chooser, entry.decision, entry.number
        if self._default is not None and step is None and number >= 0:
            self._close(entry, value, self._default)
            return
        arm = 0 if chooser.arms is None else chooser.arms.get(decision.action, -1)
        known = arm >= 0 or (chooser.offers is not None and bool(entry.ticket))  # It may be gone.
        teaches = known and (step is None or step.teaches)
        if teaches:
            if entry.context is not chooser.loaded and chooser.reads:
                chooser = chooser if chooser.load(entry.context) else self._admit(entry.context)
            runner, handover = chooser.runner, self.handover
            if chooser.offers is not None and (other := chooser.as_offered(entry.ticket, arm)):
                other.context[:] = runner.context
                runner, arm = other, 0
            elif runner.header:
                runner.read_ticket(entry.ticket)
            learn = runner.learn or runner.bind_learn(self.aside)
            probability, reward = decision.probability or math.nan, self._sign * value
            if decision.allowed is not None and chooser.offers is None:
                chooser.recall_allowed(decision.allowed)
                runner.lesson[0] = True
            if step is not None:
                step = self._as_correction(runner, number, step)
            if handover is not None:
                given = runner.filled(), runner.ticket, runner.lesson, runner.allowed
                kept = [array.copy() for array in given]
                handover.backlog += [Round._make([(number, arm, probability, reward), *kept])]
        if step is not None:
            self.presuming = step.after
            if step.presumed and teaches:
                self.presumed[number] = self.lessons - step.after.amended
            elif number in self.presumed:
                del self.presumed[number]
        if number < 0:
            self.imported += 1
        elif step is None or not step.presumed:
            self.position += 1
        if teaches:
            self.lessons += 1
            runner.torn = runner.in_python
            due = learn(number, arm, probability, reward)
            runner.torn = False
            if due or handover is not None:
                self.attend()

    def _as_correction(self, runner: Runner, number: int, step: _Step) -> _Step:
        """Tell the runner if this lesson replaces a presumed one."""
        if number not in self.presumed or self._default is None:
            return step
        after, place = step.after, self.presumed[number]
        if self.chooser.amends:
            age = self.lessons - after.amended - place
            runner.lesson[1:] = age, self._sign * self._default
        return _Step(after._replace(amended=after.amended + 1), False)

    def learn_row(
        self,
        action: object,
        probability: float,
        context: Context,
        value: float,
        allowed: Sequence[object] | None = None,
    ) -> None:
        """Learn from a decision that another policy made."""
        space, ticket = self.chooser.space, b""
        if space.dimension:
            point = np.asarray(space.locate(action)[1], float)
            ticket = ticket_header({"point": len(point)}) + point.tobytes()
        names = None if allowed is None else tuple(map(as_name, allowed))
        decision = Decision(0, action, probability, allowed=names)
        self.learn(Entry(decision, -2 - self.imported, context, ticket), value)

    def _admit(self, context: Context) -> Chooser:
        if reshaped := reshaping.with_columns(self.chooser, context, self.lessons):
            self._become(reshaped, 0)
            self.chooser.load(context)
        return self.chooser

    def _become(self, reshaped: Reshaped, events: int) -> None:
        chooser, move, afresh, bench = reshaped
        if afresh:
            self.handover = None
        elif self.handover is not None and move is not None:
            self.handover.backlog += [move]
        self.chooser, self.bench = chooser, self.bench if bench is None else bench
        self.position += events

    def attend(self) -> None:
        """Do what the last step left for Python: install a refit, start one, or rescue a solver."""
        if reshaped := reshaping.with_room(self.chooser):
            self._become(reshaped, 0)
        if self.handover is not None:
            if self.lessons < self.handover.install:
                self.handover.keep_up(self.aside)
                return
            self._install()
        model = self.chooser.runner.refitted
        if model is None:
            rescue(self.state)
        if model is None or not model.refit_seconds():
            return
        job = RefitJob(self.state, model)
        handover = Handover(self.lessons + job.lag, self._refitter(job))
        self.handover, self._spare = handover, None
        background.start(handover.prepare, self.owner)

    def _refitter(self, job: RefitJob) -> Callable[[contextlib.ExitStack], Runner]:
        old = self.chooser.runner
        spare, due = self._spare, (self.position, self.lessons)
        shelf = self.shelf()

        def refitted(afterwards: contextlib.ExitStack) -> Runner:
            runner = (
                spare
                if spare and spare.task is old.task
                else Runner(old.policy, old.task, old.keys)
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
