"""`Agent`: a policy that decides for real."""

import numbers
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from regretless.base import limits
from regretless.base.arrays import Bools
from regretless.base.files import PathLike, write_atomically
from regretless.base.settings import describe
from regretless.formats import database, packing
from regretless.formats.log import Log
from regretless.live import saving, seen
from regretless.live.decision import Decision, Outcome
from regretless.live.learner import Learner
from regretless.live.memory import MemoryLedger, conflict
from regretless.live.setup import Setup
from regretless.live.store import StoreLedger, stored_setup
from regretless.live.warm import warm_changes
from regretless.policies.policy import reporter
from regretless.spaces.arms import Finite, as_name


class Agent:
    """Makes decisions with a policy, and learns from their rewards whenever those arrive.

    Args:
        policy: Such as `rl.Adaptive()`.
        actions: A list of names, a count, a dict from names to features, or an action space.
        seed: Fixes every random choice. None draws fresh entropy.
        reward_range: (low, high), if known. A reward outside it is refused.
        losses: Whether the numbers given to `learn` are costs.
        floor: The least probability of each allowed action.
        timeout: Seconds after which a decision with no reward is dropped.
        default_reward: What such a decision learns instead of being dropped.
        store: An SQLite file that logs everything, survives crashes and can be shared.
        durable: Whether the store also survives a power cut. False is several times faster.

    An agent is safe to share between threads.
    """

    def __init__(
        self,
        policy: Any,
        actions: Any,
        *,
        seed: int | None = None,
        reward_range: tuple[float, float] | None = None,
        losses: bool = False,
        floor: float = 0.0,
        timeout: float | None = None,
        default_reward: float | None = None,
        store: PathLike | None = None,
        durable: bool = True,
    ) -> None:
        setup = Setup(policy, actions, seed, reward_range, losses, floor, timeout, default_reward)
        self._attach(
            MemoryLedger(Learner(setup)) if store is None else StoreLedger(store, setup, durable)
        )

    def _attach(self, ledger: MemoryLedger | StoreLedger) -> Self:
        setup = ledger.learner.setup
        self._ledger, self._guard, self._timed = ledger, ledger.guard, setup.timeout is not None
        bounds: tuple[float, float] = setup.reward_range or (-limits.MAGNITUDE, limits.MAGNITUDE)
        self._low, self._high = bounds
        return self

    def decide(
        self,
        context: Any = None,
        allowed: Iterable[Any] | None = None,
        with_probability: bool = False,
    ) -> Decision:
        """Choose an action.

        `context` is a dict of numbers, strings, booleans and missing values, a 1-D array or a
        data frame's row. `with_probability` asks for a probability that is costly to work out,
        as Thompson sampling's is; an agent with a store always does.
        """
        ledger = self._ledger
        with self._guard:
            if self._timed:
                ledger.expire()
            learner = ledger.learner
            if context is not None:
                context = learner.encoder.snapshot(context)
            record = learner.decide(
                ledger.next_id, context, allowed, with_probability or ledger.keeps_log
            )
            ledger.add(record)
        return record[0]

    def learn(self, decision: Decision | int | str, reward: float) -> Outcome:
        """Give a decision its reward. Returns "learnt", "repeated" or "expired".

        The last two change nothing. A second, different reward and an unknown id are errors.
        """
        if type(reward) is not float or not self._low <= reward <= self._high:
            reward = self._as_reward(reward)
        with self._guard:
            if self._timed:
                self._ledger.expire()
            if type(decision) is Decision:
                return self._ledger.settle(decision.id, reward, decision)
            return self._ledger.settle(_as_id(decision), reward, None)

    def _as_reward(self, reward: Any) -> float:
        if type(reward) is not int and type(reward) is not bool:
            if (
                isinstance(reward, str | bytes)
                or np.ndim(reward)
                or not hasattr(reward, "__float__")
            ):
                raise TypeError(f"a reward must be a number, not {reward!r}")
            reward = float(reward)
        if not self._low <= reward <= self._high:
            declared = self._ledger.learner.setup.reward_range
            rule = (
                f"within reward_range {declared}" if declared else f"finite, within ±{self._high:g}"
            )
            raise ValueError(f"the reward {reward} was refused: it must be {rule}")
        return float(reward)

    def decide_many(
        self, contexts: Any, allowed: Iterable[Any] | None = None, with_probability: bool = False
    ) -> list[Decision]:
        """Decide for each row of a list, array or data frame, or for a number of empty contexts.

        It equals so many calls of `decide`, but is all or nothing, and a store commits once.
        """
        if isinstance(contexts, numbers.Integral):
            limits.check(int(contexts), limits.OPEN_DECISIONS, "decisions in a batch")
            contexts = [None] * int(contexts)
        if isinstance(contexts, dict | str):
            raise TypeError("decide_many takes a list of contexts; for one, use decide")
        allowed = list(allowed) if hasattr(allowed, "__next__") else allowed  # type: ignore[arg-type]
        ledger = self._ledger
        with self._guard:
            if self._timed:
                ledger.expire()
            learner, exact = ledger.learner, with_probability or ledger.keeps_log
            records = [
                learner.decide(id, context, allowed, exact)
                for id, context in enumerate(learner.encoder.snapshots(contexts), ledger.next_id)
            ]
            for record in records:
                ledger.add(record)
        return [record[0] for record in records]

    def learn_many(self, decisions: Iterable[Any], rewards: Iterable[float]) -> list[Outcome]:
        """Give several decisions their rewards. If any is refused, none is learnt."""
        values = [self._as_reward(reward) for reward in rewards]
        decisions = list(decisions)
        if len(decisions) != len(values):
            raise ValueError(f"there are {len(decisions)} decisions, but {len(values)} rewards")
        calls = [
            (item.id, value, item) if type(item) is Decision else (_as_id(item), value, None)
            for item, value in zip(decisions, values, strict=True)
        ]
        with self._guard:
            if self._timed:
                self._ledger.expire()
            first: dict[int, float] = {}
            for id, value, given in calls:
                if self._ledger.check(id, value, given) == "learnt":
                    if first.setdefault(id, value) != value:
                        raise conflict(id, first[id], value)
            return [self._ledger.settle(*call) for call in calls]

    def probabilities(
        self, context: Any = None, allowed: Iterable[Any] | None = None
    ) -> dict[Any, float]:
        """Return the chances with which the next `decide` would draw, given these arguments.

        The keys are the allowed actions. On an interval or a box they are cells, as (low, high),
        within which the action is uniform.
        """
        with self._guard:
            if self._timed:
                self._ledger.expire()
            learner = self._ledger.learner
            restricted = learner.pose(learner.encoder.snapshot(context), allowed) is not None
            return learner.labelled(learner.chances(self._ledger.next_id, restricted), restricted)

    def estimates(self, context: Any = None) -> dict[Any, float] | None:
        """Return each action's predicted reward or loss, or None if the policy predicts none."""
        with self._guard:
            learner = self._ledger.learner
            learner.pose(learner.encoder.snapshot(context), None)
            values = learner.desk.estimate() if learner.rewards else None
            return None if values is None else learner.labelled(learner.task.sign * values, False)

    def diagnostics(self) -> dict[str, float]:
        """Return the counts of decisions and of rewards learnt, and what the policy reports."""
        with self._guard:
            learner = self._ledger.learner
            counts = {"decisions": self._ledger.next_id, "rewards": learner.rewards}
            return counts | reporter(learner.desk.state)(None)

    def open_decisions(self) -> list[Decision]:
        """Return the decisions that still await a reward, oldest first."""
        with self._guard:
            self._ledger.expire()
            return [record[0] for record, _ in self._ledger.open_decisions()]

    @property
    def actions(self) -> Any:
        """The current list of actions, or the continuous space."""
        with self._guard:
            space = self._ledger.learner.space
        return list(space.actions) if isinstance(space, Finite) else space

    @property
    def learner(self) -> Learner:
        """The policy at work, for the package's other drivers. Not a public interface."""
        return self._ledger.learner

    @property
    def policy(self) -> Any:
        """The policy, with the defaults that depend on actions and contexts filled in."""
        with self._guard:
            return self._ledger.learner.policy

    @property
    def settings(self) -> dict[str, Any]:
        """What the agent was created with, as plain data."""
        settings: dict[str, Any] = describe(self._ledger.learner.setup)
        settings["seed"] = settings["seed"] and int(settings["seed"])
        return {k: v for k, v in settings.items() if k not in ("type", "key", "name")}

    def add_action(self, action: Any, features: Any = None) -> None:
        """Add an action. Give its `features` if the others have them."""
        with self._guard:
            self._ledger.change({"add": as_name(action), "features": features})

    def remove_action(self, action: Any) -> None:
        """Remove an action. Rewards for its open decisions are accepted, and teach nothing."""
        with self._guard:
            self._ledger.change({"remove": as_name(action)})

    def warm_start(self, log: Log) -> int:
        """Learn from an old log, and return how many rows were used.

        Rows for actions that the agent lacks are skipped, and so are decisions and whole logs that
        it has learnt before. Without probabilities, each action's share of the log stands in.
        """
        with self._guard:
            changes = warm_changes(log, self._ledger.learner, self._learnt_by_id)
            for change in changes:
                self._ledger.change(change)
        return sum(len(change["rows"]) for change in changes)

    def _learnt_by_id(self, log: Log) -> Bools:
        ledger = self._ledger
        known = seen.known_by_id(log, ledger.learner.seen)
        if log.origins is not None and log.ids is not None:
            waiting = np.isin(log.ids, [record[0].id for record, _ in ledger.open_decisions()])
            own = (log.origins == ledger.learner.setup.name) & (log.ids < ledger.next_id)
            known |= own & ~waiting
        return known

    def has_learnt(self, log: Log) -> Bools:
        """Return which of a log's rows the agent knows that it has learnt from."""
        with self._guard:
            return self._learnt_by_id(log) | seen.known_by_content(log, self.learner.seen)

    def save(self, path: PathLike) -> None:
        """Write everything to one file, atomically. The file holds data only, never code."""
        if database.is_database(path):
            raise ValueError(
                f"{path} is a database, which saving would destroy; choose another file"
            )
        write_atomically(path, self._to_bytes())

    def _to_bytes(self) -> bytes:
        with self._guard:
            ledger = self._ledger
            opened = [
                [msgspec.structs.astuple(decision), context, ticket, time]
                for (decision, context, ticket), time in ledger.open_decisions()
            ]
            return packing.pack(
                {
                    "settings": saving.export_settings(ledger.learner.setup),
                    "learner": saving.export_learner(ledger.learner),
                    "next_id": ledger.next_id,
                    "open": opened,
                    "recent": ledger.recent_rewards(),
                }
            )

    @classmethod
    def load(cls, path: PathLike, policy: Any = None) -> Self:
        """Return the in-memory agent that `save` wrote, exactly as it was.

        If it ran your own policy or regressor, pass the same `policy` again. A regressor is
        retrained from the saved rounds.
        """
        if database.is_database(path):
            raise ValueError(f"{path} is a store, not a saved agent; use Agent.open")
        limits.check(Path(path).stat().st_size, limits.STATE_BYTES, "bytes in a saved agent")
        return cls._from_bytes(Path(path).read_bytes(), str(path), policy)

    @classmethod
    def _from_bytes(cls, data: bytes, name: str, policy: Any) -> Self:
        content = packing.unpack(data, name)
        with saving.refusing_damage(name):
            setup = saving.import_settings(content["settings"], policy)
            ledger = MemoryLedger(saving.import_learner(content["learner"], setup, policy))
            opened = []
            for (id, action, chance, measure, support, allowed), *rest, time in content["open"]:
                decision = Decision(id, as_name(action), chance, measure, support, as_name(allowed))
                opened.append(((decision, rest[0], rest[1]), float(time)))
            ledger.restore(int(content["next_id"]), opened, content["recent"])
        return cls.__new__(cls)._attach(ledger)

    @classmethod
    def open(cls, store: PathLike, policy: Any = None, durable: bool = True) -> Self:
        """Return the agent in an existing store, with the settings that it was created with."""
        with database.reading(store) as connection:
            setup = stored_setup(connection, store, policy)
        return cls.__new__(cls)._attach(StoreLedger(store, setup, durable))

    def copy(self) -> Self:
        """Return an identical agent in memory, which goes its own way from here."""
        return self._from_bytes(self._to_bytes(), "the agent", self._ledger.learner.setup.policy)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("an Agent is not pickled; use save and load, or share a store")

    def close(self) -> None:
        """Release the store's files. They are reopened if the agent is used again."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        learner = self._ledger.learner
        return f"<Agent {learner.policy} on {learner.space}, {learner.rewards:,} rewards learnt>"


def _as_id(id: Any) -> int:
    if isinstance(id, str) and id.isdecimal() and len(id) < 20:
        return int(id)
    if type(id) is int or isinstance(id, np.integer):
        return int(id)
    raise (ValueError if isinstance(id, str) else TypeError)(f"{id!r} is not a decision or its id")
