"""A refit on its way from the thread that computes it to the position where it takes effect."""

import _thread
import contextlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from regretless.base import background, packing
from regretless.base.arrays import Bools, Floats, Ints
from regretless.live import statistics
from regretless.live.runner import Runner
from regretless.models.refits import RefitJob
from regretless.numerics.hooks import Record
from regretless.policies.policy import Policy
from regretless.spaces.space import Task
from regretless.storage.event_log import RefitShelf


class Round(NamedTuple):
    """A reward as the kernel took it."""

    arguments: tuple[int, int, float, float]
    context: Floats
    ticket: Floats
    lesson: Floats
    allowed: Bools


class Move(NamedTuple):
    """A change to more features or other arms."""

    policy: Policy
    task: Task
    kept: Ints | None
    records: Sequence[Record] = ()

    def applied(self, runner: Runner) -> Runner:
        return runner.moved(Runner(self.policy, self.task, runner.keys), self.kept, self.records)


class Growth(NamedTuple):
    """A change to more room."""

    task: Task

    def applied(self, runner: Runner) -> Runner:
        return runner.with_room(self.task)


class Handover:
    """Holds the successor of the runner in use, until `install` rewards have been learnt.

    The learner adds to `backlog` whatever it does meanwhile, and the successor does the same. A
    thread normally does the work, but nothing depends on it: `finish` does whatever is left.
    """

    def __init__(self, install: int, refitted: Callable[[contextlib.ExitStack], Runner]) -> None:
        """`refitted` may leave work on the stack, to be done once the successor is ready."""
        self.install, self._refitted = install, refitted
        self.backlog: list[Round | Move | Growth] = []
        self._successor: Runner | None = None
        self._done, self._ready = 0, False
        self._lock = _thread.allocate_lock()

    @classmethod
    def of(cls, install: int, successor: Runner) -> "Handover":
        """Return one whose work has been done."""
        handover = cls(install, lambda afterwards: successor)
        handover.prepare()
        return handover

    def prepare(self) -> None:
        with contextlib.ExitStack() as afterwards, self._lock:
            if self._successor is None:
                self._successor = self._refitted(afterwards)
            if not self._ready:
                self._catch_up(aside=True)
                self._ready = True

    def keep_up(self, aside: bool) -> None:
        """Take over from the thread once it has finished, so that little is left for the end."""
        if self._ready:
            self._catch_up(aside)

    def finish(self, aside: bool) -> Runner:
        time.sleep(0)  # Lets the thread begin, if the lag was too short for that.
        with self._lock:
            ready = self._ready
        if not ready:
            background.shielded(self.prepare)
        self._catch_up(aside)
        assert self._successor is not None
        return self._successor

    def _catch_up(self, aside: bool) -> None:
        while self._successor is not None and self._done < len(self.backlog):
            runner, step = self._successor, self.backlog[self._done]
            if not isinstance(step, Round):
                self._successor, self._done = step.applied(runner), self._done + 1
                continue
            runner.context[: len(step.context)], runner.ticket[:] = step.context, step.ticket
            runner.lesson[:], runner.allowed[:] = step.lesson, step.allowed
            learn, (number, arm, probability, reward) = runner.bind_learn(aside), step.arguments
            self._done += 1  # No interrupt can come between this and the kernel.
            learn(number, arm, probability, reward)


def refit_once(
    job: RefitJob,
    runner: Runner,
    shelf: RefitShelf,
    position: int,
    rewards: int,
    afterwards: contextlib.ExitStack,
) -> None:
    """Put a job's result into a runner: another process's if there is one, or else our own."""
    afterwards.callback(shelf.close)
    kept: bytes | memoryview = b""
    with contextlib.suppress(OSError):
        if not (kept := shelf.refit(rewards)):
            afterwards.enter_context(shelf.lease(rewards, 1 + 10 * job.seconds))
            kept = shelf.refit(rewards)
    if kept:
        with contextlib.suppress(ValueError, LookupError):  # Damage only costs the work.
            model = job.rewind(runner.state)
            model.postpone()
            content = packing.unpack(kept, "a refit")
            statistics.restore(runner.state, content, model.history.columns())
            return
    model = job.rewind(runner.state)
    model.refit()
    body = packing.copied(statistics.export(runner.state, model.history.columns()))

    def share() -> None:
        with contextlib.suppress(OSError):  # Others can do the work again.
            shelf.keep_refit(position, rewards, packing.sealed(body))

    afterwards.callback(share)
