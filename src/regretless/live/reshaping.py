"""Choosers for more features or other actions. Each is built beside the old, which stays intact."""

import dataclasses
from typing import NamedTuple

import numpy as np

from regretless.base.packing import Content
from regretless.features.encoder import Context
from regretless.live.chooser import Chooser
from regretless.live.handover import Move
from regretless.live.runner import Runner
from regretless.spaces.arms import Finite, as_name
from regretless.spaces.space import Turn

_MOST_RECALLED = 1000


class Reshaped(NamedTuple):
    """A successor follows by the `move`. It cannot follow a model that starts `afresh`."""

    chooser: Chooser
    move: Move | None = None
    afresh: bool = False


def with_columns(old: Chooser, context: Context, rewards: int) -> Reshaped | None:
    """Give a context's new features their columns, if it has any and there is room."""
    encoder = old.encoder.extended(context)
    if encoder is old.encoder:
        return None
    if encoder.width <= old.task.features:
        return Reshaped(Chooser(old.setup, old.runner, encoder))
    try:
        runner = old.take_wider(encoder.width)
    except ValueError:  # There was room when it was decided, but other contexts have taken it.
        return None
    chooser = Chooser(old.setup, runner, encoder)
    if not old.task.features and old.runner.model is not None:
        _recall(old.runner, runner, rewards)
        return Reshaped(chooser, afresh=True)
    if rewards:
        old.runner.moved(runner, None)
    return Reshaped(chooser, Move(runner.policy, runner.task, None))


def _recall(old: Runner, new: Runner, rewards: int) -> None:
    """Pass on what was learnt without contexts to a model of another shape, as examples."""
    if not rewards or old.model is None:
        return
    estimates, scale = old.estimate(), old.model.scale
    for example in range(min(rewards, _MOST_RECALLED)):
        arm = example % len(estimates)
        new.ticket[:] = np.nan
        old.model.menu.serve(
            Turn(example, new.context, new.allowed, False, new.point, new.point), arm, 1.0
        )
        reward = estimates[arm] + scale.deviation() * (-1) ** (example // len(estimates)) / 2
        new.bind_learn()(-1, arm if new.task.space.size else 0, 1.0, scale.confine(reward))


def with_actions(old: Chooser, change: Content) -> Reshaped:
    """Add an action or remove one."""
    space, arms = old.space, np.arange(old.space.size)
    if not isinstance(space, Finite):
        raise TypeError(f"actions cannot be added to or removed from {type(space).__name__}")
    if "add" in change:
        space, kept = space.adding(as_name(change["add"]), change["features"]), np.append(arms, -1)
    else:
        arm = space.arm(as_name(change["remove"]))
        if space.size == 1:
            raise ValueError(f"{change['remove']!r} is the last action, and cannot be removed")
        space, kept = space.removing(arm), np.delete(arms, arm)
    task = dataclasses.replace(old.task, space=space)
    runner = old.runner.moved(Runner(old.policy, task, old.runner.keys), kept)
    return Reshaped(Chooser(old.setup, runner, old.encoder), Move(old.policy, task, kept))
