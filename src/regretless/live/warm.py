"""Turning an old log into rows that a learner can take."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from regretless.base.arrays import Bools
from regretless.formats import packing
from regretless.formats.log import Log
from regretless.live import seen
from regretless.live.learner import Learner
from regretless.spaces.arms import Finite

_CHUNK = 20_000


def warm_changes(
    log: Log, learner: Learner, learnt: Callable[[Log], Bools]
) -> list[dict[str, Any]]:
    """Check every row before any is learnt, and return them as changes for `Learner.apply`.

    Rows that are `learnt` already, and a log that has been given before, are left out.
    """
    if not isinstance(log, Log):
        raise TypeError(f"warm_start takes a log from rl.read_log, not a {type(log).__name__}")
    space, values = learner.space, learner.task.sign * log.rewards
    used = np.ones(len(log), bool) if log.teachable is None else log.teachable.copy()
    if learner.task.losses and not log.losses:
        raise ValueError(
            "the agent takes losses, and the log has rewards; read it with losses=True"
        )
    actions = log.chosen
    if isinstance(space, Finite):
        arms = space.match(log.actions)[log.taken] if log.space.size else np.full(len(log), -1)
        used &= arms >= 0
        actions = [space.actions[arm] for arm in arms.tolist()]
        shares = np.bincount(arms + 1)[arms + 1] / len(log)
    else:
        for action in actions:
            space.locate(action)
        shares = np.ones(len(log))
    if not used.any():
        raise ValueError(f"no row of the log has one of the agent's actions; it has {log.space}")
    used &= ~learnt(log)
    low, high = learner.setup.reward_range or (-np.inf, np.inf)
    if len(outside := np.flatnonzero(used & ((values < low) | (values > high)))):
        row = outside[0]
        raise ValueError(f"row {row + 1}: {values[row]} is outside reward_range {(low, high)}")
    probabilities = shares if log.probabilities is None else log.probabilities
    contexts = learner.encoder.snapshots(log.each_context())
    columns = actions, probabilities.tolist(), contexts, values.tolist()
    rows = [row for row, wanted in zip(zip(*columns, strict=True), used, strict=True) if wanted]
    changes: list[dict[str, Any]] = [
        {"rows": rows[start : start + _CHUNK], "seen": []} for start in range(0, len(rows), _CHUNK)
    ]
    digest = hashlib.sha256(packing.to_bytes(rows)).hexdigest()
    if not rows or (log.ids is None and any(each["digest"] == digest for each in learner.seen)):
        return []
    changes[0]["seen"] = [seen.receipt(log, used) | {"digest": digest}]
    return changes
