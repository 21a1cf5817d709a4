"""The ledger of an agent that lives in memory."""

import threading
import time
from typing import Any

from regretless.base import limits
from regretless.live.decision import Decision, Open, Outcome
from regretless.live.learner import Learner

#: A repeated reward is recognised for at least this many later rewards.
WINDOW = 100_000


def conflict(id: int, first: float, second: float) -> ValueError:
    return ValueError(
        f"decision {id} already has the reward {first}, so it cannot also have {second}"
    )


def unknown_id(id: int) -> ValueError:
    return ValueError(f"this agent made no decision with the id {id}")


def check_same(given: Decision, made: Decision) -> None:
    """Refuse a decision that shares only its id with one of ours."""
    if str(given.action) != str(made.action):
        raise ValueError(
            f"decision {made.id} chose {made.action!r}, so this one is another agent's"
        )


class MemoryLedger:
    """Open decisions and recent rewards. Callers hold `guard`."""

    keeps_log = False

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.guard: Any = threading.Lock()
        self.next_id = self._oldest = 0
        self._open: dict[int, Open] = {}
        self._times: dict[int, float] = {}
        self._recent: dict[int, float] = {}
        self._older: dict[int, float] = {}
        self._timeout = learner.setup.timeout

    def add(self, record: Open) -> None:
        if self._timeout:
            self._times[self.next_id] = time.time()
        self._open[self.next_id] = record
        self.next_id += 1
        if len(self._open) > limits.OPEN_DECISIONS:
            self.expire()

    def expire(self) -> None:
        """Close the decisions that have timed out, or that there is no room for."""
        cutoff = time.time() - self._timeout if self._timeout else 0.0
        default = self.learner.setup.default_reward
        while self._oldest < self.next_id:
            id = self._oldest
            if id in self._open:
                if len(self._open) <= limits.OPEN_DECISIONS and self._times.get(id, 1.0) > cutoff:
                    return
                self._times.pop(id, None)
                record = self._open.pop(id)
                if default is not None:
                    self.learner.learn(record, default)
            self._oldest += 1

    def check(self, id: int, value: float, given: Decision | None) -> Outcome:
        """Return what `settle` would do, or raise what it would raise."""
        if id in self._open:
            if given is not None:
                check_same(given, self._open[id][0])
            return "learnt"
        if not 0 <= id < self.next_id:
            raise unknown_id(id)
        earlier = self._recent.get(id, self._older.get(id))
        if earlier is not None and earlier != value:
            raise conflict(id, earlier, value)
        return "expired" if earlier is None else "repeated"

    def settle(self, id: int, value: float, given: Decision | None) -> Outcome:
        record = self._open.get(id)
        if record is None:
            return self.check(id, value, given)
        if given is not record[0] and given is not None:
            check_same(given, record[0])
        self.learner.learn(record, value)
        del self._open[id]
        if self._timeout:
            del self._times[id]
        self._recent[id] = value
        if len(self._recent) >= WINDOW:
            self._older, self._recent = self._recent, {}
        return "learnt"

    def change(self, change: dict[str, Any]) -> None:
        self.learner.apply(change)

    def open_decisions(self) -> list[tuple[Open, float]]:
        return [(record, self._times.get(id, 0.0)) for id, record in self._open.items()]

    def recent_rewards(self) -> list[dict[int, float]]:
        return [self._older, self._recent]

    def restore(self, next_id: int, opened: list[tuple[Open, float]], recent: list[Any]) -> None:
        self.next_id = next_id
        self._open = {record[0].id: record for record, _ in opened}
        self._times = {record[0].id: at for record, at in opened} if self._timeout else {}
        self._oldest = min(self._open, default=next_id)
        self._older, self._recent = map(dict, recent)

    def close(self) -> None:
        """There is nothing to release."""
