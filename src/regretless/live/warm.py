"""Turning an old log into rows that a learner can take, and has not had."""

import functools
import hashlib
import itertools
from typing import Any

import numpy as np

from regretless.base import packing
from regretless.base.arrays import Bools
from regretless.base.packing import Content
from regretless.features.encoder import Encoder
from regretless.formats.log import Log
from regretless.live import receipts
from regretless.live.learner import Learner
from regretless.live.ledger import Claim, Ledger
from regretless.spaces.arms import Finite
from regretless.storage.ids import number_of

_CHUNK = 20_000


def _own_rows(log: Log, ledger: Ledger) -> tuple[Bools, dict[int, int]]:
    """Return which rows are the agent's own decisions, and the ids of the open ones by row."""
    if log.origins is None or log.ids is None or log.numbers is None:
        return np.zeros(len(log), bool), {}
    made, still_open = ledger.log.decisions, {}
    own = (log.origins == ledger.setup.name) & (log.numbers < made)
    waiting = {e.number: e.decision.id for e in ledger.log.oldest(made)} if own.any() else {}
    for row in np.flatnonzero(own).tolist():
        id, number = int(log.ids[row]), int(log.numbers[row])
        # A restore reuses numbers. But a spreadsheet rounds ids, and then the number must do.
        intact = number in (id, number_of(id))
        if number in waiting and (waiting[number] == id or not intact):
            still_open[row] = waiting[number]
        elif intact:
            own[row] = ledger.has_made(id)
    return own, still_open


def learnt_rows(log: Log, ledger: Ledger) -> Bools:
    (own, still_open), kept = _own_rows(log, ledger), ledger.learner.receipts
    own[list(still_open)] = False
    return own | receipts.known_by_id(log, kept) | receipts.known_by_content(log, kept)


def warm_start_plan(log: Log, ledger: Ledger) -> tuple[list[Content], list[Claim]]:
    """Return a log's rows as changes, and as rewards for any of the agent's open decisions."""
    if not isinstance(log, Log):
        raise TypeError(f"warm_start takes a log from rl.read_log, not a {type(log).__name__}")
    learner, (own, still_open) = ledger.learner, _own_rows(log, ledger)
    changes = _changes(log, learner, own | receipts.known_by_id(log, learner.receipts))
    sign = learner.chooser.task.sign
    return changes, [(id, sign * float(log.rewards[row]), None) for row, id in still_open.items()]


def _changes(log: Log, learner: Learner, learnt: Bools) -> list[Content]:
    """Check every row before any is learnt. Leave out those `learnt`, and a log given before."""
    chooser = learner.chooser
    space, values = chooser.space, chooser.task.sign * log.rewards
    teachable = np.ones(len(log), bool) if log.teachable is None else log.teachable
    used = teachable.copy()
    if chooser.task.losses and not log.losses:
        raise ValueError(
            "the agent takes losses, and the log has rewards; read it with losses=True"
        )
    actions = log.chosen
    if isinstance(space, Finite):
        arms = space.match(log.actions)[log.taken] if log.space.size else np.full(len(log), -1)
        used &= arms >= 0
        actions = [
            name if arm < 0 else space.actions[arm]
            for name, arm in zip(actions, arms.tolist(), strict=True)
        ]
        shares = (
            np.bincount(log.taken)[log.taken] / len(log) if log.space.size else np.ones(len(log))
        )
    else:
        for action in actions:
            space.locate(action)
        shares = np.ones(len(log))
    if not used.any():
        raise ValueError(f"no row of the log has one of the agent's actions; it has {log.space}")
    used &= ~learnt
    low, high = chooser.setup.reward_range or (-np.inf, np.inf)
    if len(outside := np.flatnonzero(used & ((values < low) | (values > high)))):
        row = outside[0]
        raise ValueError(f"row {row + 1}: {values[row]} is outside reward_range {(low, high)}")
    probabilities = shares if log.probabilities is None else log.probabilities
    contexts = chooser.encoder.snapshots(log.each_context())
    columns = actions, probabilities.tolist(), contexts, values.tolist()
    every = list(zip(*columns, strict=True))
    rows: list[tuple[Any, ...]] = list(itertools.compress(every, used))
    if log.allowed is not None:
        sets = (list(itertools.compress(log.actions, mask)) for mask in log.allowed[used])
        rows = [
            (*row, None if len(s) == len(log.actions) else s)
            for row, s in zip(rows, sets, strict=True)
        ]
    changes: list[Content] = [
        {"rows": rows[start : start + _CHUNK], "receipts": []}
        for start in range(0, len(rows), _CHUNK)
    ]
    # Of the whole log, so that it is recognised after a change of actions too.
    digest = hashlib.sha256(
        packing.to_bytes(list(itertools.compress(every, teachable)))
    ).hexdigest()
    if not rows or (log.ids is None and any(each["digest"] == digest for each in learner.receipts)):
        return []
    if chooser.reads:
        widest = functools.reduce(Encoder.extended, (row[2] for row in rows), chooser.encoder)
        if widest.width > chooser.task.features:
            chooser.wider(widest.width)
    changes[0]["receipts"] = [receipts.receipt(log, used) | {"digest": digest}]
    return changes
