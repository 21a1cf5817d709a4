"""`Agent`: a policy that decides for real."""

import numbers
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn, Self, SupportsFloat

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Bools
from regretless.base.files import PathLike, write_atomically
from regretless.base.packing import Content
from regretless.base.settings import describe
from regretless.formats.log import Log
from regretless.live import catalogue, saving
from regretless.live.learner import Learner
from regretless.live.ledger import Claim, Ledger
from regretless.live.replica import current_revisions
from regretless.live.setup import Setup
from regretless.live.warm import learnt_rows, warm_start_plan
from regretless.numerics.hooks import reports
from regretless.policies.own import as_policy
from regretless.spaces.arms import Finite, as_name, as_space
from regretless.storage.connections import can_write, is_database, is_outdated
from regretless.storage.database import Database
from regretless.storage.event_log import Tally
from regretless.storage.memory import MemoryLog
from regretless.storage.records import Decision, Outcome
from regretless.storage.sqlite import SqliteLog

_COMMON_NUMBERS = (float, np.floating, np.integer, np.bool_)


class Agent:
    """Makes decisions with a policy, and learns from their rewards whenever those arrive.

    Args:
        policy: Such as `rl.Auto()`.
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
        policy: object,
        actions: object,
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
        settings = seed, reward_range, losses, floor, timeout, default_reward
        setup = Setup(as_policy(policy), as_space(actions), *settings)
        learner = Learner.fresh(setup)  # Refuses bad settings before a file exists.
        if store is None:
            self._in_memory(learner, None)
            return
        founding = saving.export_settings(setup), current_revisions(setup)
        try:
            self._on(Database(store, True, durable), str(store), setup, setup.policy, founding)
        except saving.NeedsPolicy as error:
            raise ValueError(f"{store} was created with another policy: {error}") from None

    def _in_memory(self, learner: Learner, tally: Tally | None) -> Self:
        setup = learner.chooser.setup
        log = MemoryLog(setup.timeout is not None, tally)
        return self._attach(Ledger(log, "the agent", setup, setup.policy, learner))

    def _attach(self, ledger: Ledger) -> Self:
        self._ledger = ledger
        self._low, self._high = ledger.setup.reward_range or (-limits.MAGNITUDE, limits.MAGNITUDE)
        return self

    def decide(
        self,
        context: object = None,
        allowed: Iterable[object] | None = None,
        with_probability: bool = False,
        *,
        actions: object = None,
    ) -> Decision:
        """Choose an action.

        `context` is a dict of numbers, strings, booleans and missing values, a 1-D array or a
        data frame's row. `allowed` is a list of actions, or a mask with a boolean for each.
        `with_probability` asks for a probability that is costly to work out, as Thompson
        sampling's is; an agent with a store always does. `actions` are offered in this call alone,
        in place of the agent's, in any form that `set_actions` takes.
        """
        if actions is not None:
            return self.decide_many([context], allowed, with_probability, actions=actions)[0]
        if allowed is not None:
            allowed = _reusable(allowed)
        return self._ledger.decide(context, allowed, with_probability)

    def learn(self, decision: Decision | int | str, reward: float) -> Outcome:
        """Give a decision its reward. Returns "learnt", "repeated" or "expired".

        The last two change nothing. A second, different reward and an unknown id are errors.
        """
        if type(reward) is not float or not self._low <= reward <= self._high:
            reward = self._as_reward(reward)
        if type(decision) is Decision:
            return self._ledger.settle(decision.id, reward, decision)
        return self._ledger.settle(_as_id(decision), reward, None)

    def _as_reward(self, given: object) -> float:
        if type(given) is int or type(given) is bool:
            reward: float = given
        elif isinstance(given, _COMMON_NUMBERS):  # Checking for the protocol takes microseconds.
            reward = float(given)
        elif (
            isinstance(given, str | bytes)
            or not isinstance(given, SupportsFloat)
            or getattr(given, "shape", None)
        ):
            raise TypeError(f"a reward must be a number, not {given!r}")
        else:
            reward = float(given)
        if not self._low <= reward <= self._high:
            declared = self._ledger.setup.reward_range
            rule = (
                f"within reward_range {declared}" if declared else f"finite, within ±{self._high:g}"
            )
            raise ValueError(f"the reward {reward} was refused: it must be {rule}")
        return float(reward)

    def decide_many(
        self,
        contexts: object,
        allowed: Iterable[object] | None = None,
        with_probability: bool = False,
        *,
        actions: object = None,
    ) -> list[Decision]:
        """Decide for each row of a list, array or data frame, or for a number of empty contexts.

        It equals so many calls of `decide`, but is all or nothing, and a store commits once.
        """
        if isinstance(contexts, numbers.Integral):
            limits.check(int(contexts), limits.OPEN_DECISIONS, "decisions in a batch")
            contexts = [None] * int(contexts)
        if isinstance(contexts, dict | str):
            raise TypeError("decide_many takes a list of contexts; for one, use decide")
        return self._ledger.decide_many(
            contexts, _reusable(allowed), with_probability, _offer(actions)
        )

    def learn_many(
        self, decisions: Iterable[Decision | int | str], rewards: Iterable[float]
    ) -> list[Outcome]:
        """Give several decisions their rewards. If any is refused, none is learnt."""
        values = [self._as_reward(reward) for reward in rewards]
        decisions = list(decisions)
        if len(decisions) != len(values):
            raise ValueError(f"there are {len(decisions)} decisions, but {len(values)} rewards")
        calls: list[Claim] = [
            (item.id, value, item) if type(item) is Decision else (_as_id(item), value, None)
            for item, value in zip(decisions, values, strict=True)
        ]
        return self._ledger.settle_many(calls)

    def probabilities(
        self,
        context: object = None,
        allowed: Iterable[object] | None = None,
        *,
        actions: object = None,
    ) -> dict[Any, float]:
        """Return the chances with which the next `decide` would draw, given these arguments.

        The keys are the allowed actions. On an interval or a box they are cells, as (low, high),
        within which the action is uniform.
        """

        def chances(learner: Learner) -> dict[object, float]:
            chooser, among = learner.posing(_offer(actions), allowed)
            number = self._ledger.log.decisions
            restricted = chooser.pose(chooser.encoder.snapshot(context), among) is not None
            return chooser.labelled(chooser.chances(number, restricted), restricted)

        return self._ledger.read(chances, expire=True)

    def estimates(
        self, context: object = None, *, actions: object = None
    ) -> dict[Any, float] | None:
        """Return each action's predicted reward or loss, or None if the policy predicts none."""

        def predictions(learner: Learner) -> dict[object, float] | None:
            chooser, among = learner.posing(_offer(actions), None)
            restricted = chooser.pose(chooser.encoder.snapshot(context), among) is not None
            if chooser.runner.model is None:
                return None
            return chooser.labelled(chooser.task.sign * chooser.runner.shown() + 0.0, restricted)

        return self._ledger.read(predictions)

    def diagnostics(self) -> dict[str, float]:
        """Return the counts of decisions and of rewards learnt, and what the policy reports."""

        def figures(learner: Learner) -> dict[str, float]:
            found: dict[str, float] = {
                "decisions": self._ledger.log.decisions,
                "rewards": learner.rewards,
            }
            for part in reports.within(learner.state):
                found |= part.report(None)
            return found

        return self._ledger.read(figures)

    def open_decisions(self) -> list[Decision]:
        """Return the decisions that still await a reward, oldest first."""
        entries = self._ledger.read(lambda _: self._ledger.open_entries(), expire=True)
        return [entry.decision for entry in entries]

    @property
    def actions(self) -> Any:
        """The current list of actions, or the continuous space."""
        space = self._ledger.read(lambda learner: learner.chooser.listed)
        return list(space.actions) if isinstance(space, Finite) else space

    @property
    def learner(self) -> Learner:
        """The policy at work, for the package's other drivers. Not a public interface."""
        return self._ledger.read(lambda learner: learner)

    @property
    def policy(self) -> Any:
        """The policy, with the defaults that depend on actions and contexts filled in."""
        return self._ledger.read(lambda learner: learner.chooser.policy)

    @property
    def settings(self) -> dict[str, Any]:
        """What the agent was created with, as plain data."""
        setup = self._ledger.setup
        names = [name for name in setup.__dataclass_fields__ if name not in ("key", "name")]
        seed = {"seed": None if setup.seed is None else int(setup.seed)}
        return {name: describe(getattr(setup, name)) for name in names} | seed

    def set_actions(self, actions: object) -> None:
        """Make these the actions: a list of names, or a dict from names to features.

        One that stays or returns keeps its history, and a name alone keeps its features too. If
        nothing differs nothing is written, so every worker may call this as often as it likes.
        """
        listing = catalogue.as_listing(actions)
        self._ledger.change_actions(lambda task: catalogue.setting(task, listing))

    def add_action(self, action: object, features: object = None) -> None:
        """Add an action, unless it is there. Give its `features` if the others have them."""
        (name,) = catalogue.as_listing([action]).names.actions
        self._ledger.change_actions(lambda task: catalogue.adding(task, name, features))

    def remove_action(self, action: object) -> None:
        """Remove an action."""
        self._ledger.change_actions(lambda task: catalogue.removing(task, as_name(action)))

    def warm_start(self, log: Log) -> int:
        """Learn from an old log, and return how many rows were used.

        Rows for actions that the agent lacks are skipped, and so are decisions and whole logs that
        it has learnt before. Without probabilities, each action's share of the log stands in.
        """
        return self._ledger.import_rows(lambda: warm_start_plan(log, self._ledger))

    def has_learnt(self, log: Log) -> Bools:
        """Return which of a log's rows the agent knows that it has learnt from."""
        return self._ledger.read(lambda _: learnt_rows(log, self._ledger))

    def save(self, path: PathLike) -> None:
        """Write everything to one file, atomically. The file holds data only, never code."""
        if is_database(path):
            raise ValueError(
                f"{path} is a database, which saving would destroy; choose another file"
            )
        write_atomically(path, self._to_bytes(), private=True)

    def _to_bytes(self) -> bytes:
        ledger = self._ledger
        return ledger.read(lambda learner: saving.export_agent(learner, ledger.log.tally()))

    @classmethod
    def load(cls, path: PathLike, policy: object = None) -> Self:
        """Return the in-memory agent that `save` wrote, exactly as it was.

        If it ran your own policy or regressor, pass the same `policy` again. A regressor is
        retrained from the saved rounds.
        """
        if is_database(path):
            raise ValueError(f"{path} is a store, not a saved agent; use Agent.open")
        limits.check(Path(path).stat().st_size, limits.STATE_BYTES, "bytes in a saved agent")
        return cls._from_bytes(Path(path).read_bytes(), str(path), policy)

    @classmethod
    def _from_bytes(cls, data: bytes, name: str, policy: object) -> Self:
        return cls.__new__(cls)._in_memory(*saving.import_agent(data, name, policy))

    @classmethod
    def open(cls, store: PathLike, policy: object = None, durable: bool = True) -> Self:
        """Return the agent in an existing store, with the settings that it was created with."""
        database = Database(store, can_write(store), durable)
        return cls.__new__(cls)._on(database, str(store), None, policy)

    def _on(
        self,
        database: Database,
        name: str,
        wanted: Setup | None,
        policy: object,
        founding: tuple[Content, dict[str, int]] | None = None,
    ) -> Self:
        if database.writable and is_outdated(database.path):
            # A migration stops the old workers, so whatever would refuse this agent comes first.
            Ledger(SqliteLog(Database(database.path, writable=False)), name, wanted, policy).close()
        return self._attach(Ledger(SqliteLog(database, founding=founding), name, wanted, policy))

    def copy(self) -> Self:
        """Return an identical agent in memory, which goes its own way from here."""
        return self._from_bytes(self._to_bytes(), "the agent", self._ledger.setup.policy)

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> NoReturn:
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
        chooser, rewards = learner.chooser, learner.rewards
        return f"<Agent {chooser.policy} on {chooser.space}, {rewards:,} rewards learnt>"


def view_store(store: PathLike) -> Agent:
    """Return the agent in a store as it is now, without writing to the store or migrating it."""
    return Agent.__new__(Agent)._on(Database(store, writable=False), str(store), None, None)


def _offer(actions: object) -> catalogue.Listing | None:
    return None if actions is None else catalogue.as_listing(actions)


def _reusable(allowed: Iterable[object] | None) -> Iterable[object] | None:
    return list(allowed) if isinstance(allowed, Iterator) else allowed


def _as_id(id: object) -> int:
    if isinstance(id, str) and id.isdecimal() and len(id) < 20:
        return int(id)
    if type(id) is int or isinstance(id, np.integer):
        return int(id)
    raise (ValueError if isinstance(id, str) else TypeError)(f"{id!r} is not a decision or its id")
