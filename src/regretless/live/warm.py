"""Turning an old log into rows that a learner can take."""

import functools
import hashlib
import itertools
from collections.abc import Callable

import numpy as np

from regretless.base import packing
from regretless.base.arrays import Bools
from regretless.base.packing import Content
from regretless.features.encoder import Encoder
from regretless.formats.log import Log
from regretless.live import receipts
from regretless.live.learner import Learner
from regretless.spaces.arms import Finite

_CHUNK = 20_000


def warm_changes(log: Log, learner: Learner, learnt: Callable[[Log], Bools]) -> list[Content]:
    """Check every row before any is learnt, and return them as changes for `Learner.apply`.

    Rows that are `learnt` already, and a log that has been given before, are left out.
    """
    if not isinstance(log, Log):
        raise TypeError(f"warm_start takes a log from rl.read_log, not a {type(log).__name__}")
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
    used &= ~learnt(log)
    low, high = chooser.setup.reward_range or (-np.inf, np.inf)
    if len(outside := np.flatnonzero(used & ((values < low) | (values > high)))):
        row = outside[0]
        raise ValueError(f"row {row + 1}: {values[row]} is outside reward_range {(low, high)}")
    probabilities = shares if log.probabilities is None else log.probabilities
    contexts = chooser.encoder.snapshots(log.each_context())
    columns = actions, probabilities.tolist(), contexts, values.tolist()
    every = list(zip(*columns, strict=True))
    rows = list(itertools.compress(every, used))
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
