"""Choosers for more features or other actions. Each is built beside the old, which stays intact."""

import dataclasses
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats
from regretless.base.packing import Content
from regretless.features.encoder import Context
from regretless.live.chooser import Chooser
from regretless.live.handover import Move
from regretless.live.runner import Runner
from regretless.models.recall import recall
from regretless.numerics.hooks import BACK, NEW, record_of
from regretless.numerics.state import parts
from regretless.policies.structured.e2d_linear import SampledGame
from regretless.spaces.arms import Finite, as_name
from regretless.spaces.space import plain_turn

_MOST_RECALLED = 1000
_MOST_BENCHED = 10_000
#: What had been learnt of each arm that was removed, oldest first.
Bench = dict[object, dict[str, Floats]]


class Reshaped(NamedTuple):
    """A successor follows by the `move`. It cannot follow a model that starts `afresh`."""

    chooser: Chooser
    move: Move | None = None
    afresh: bool = False
    bench: Bench | None = None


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
    """Pass on what was learnt without contexts to a model of another shape."""
    if not rewards or old.model is None:
        return
    estimates, scale = old.estimate(), old.model.scale
    if recall(old.model, estimates, new.model):
        games = [p for p in parts(old.state) + parts(new.state) if isinstance(p, SampledGame)]
        if games:  # Keep E2D's gamma, whose budget goes with the square of the dimension.
            before, after = games
            growth = after.model.dimension() / before.model.dimension()
            after.v.spent = before.v.spent * growth**2
        return
    # A model that keeps no history can only be shown examples.
    for example in range(min(rewards, _MOST_RECALLED)):
        arm = example % len(estimates)
        new.ticket[:] = np.nan
        old.model.menu.serve(
            plain_turn(example, new.context, new.allowed, False, new.point, new.point), arm, 1.0
        )
        reward = estimates[arm] + scale.deviation() * (-1) ** (example // len(estimates)) / 2
        new.bind_learn()(-1, arm if new.task.space.size else 0, 1.0, scale.confine(reward))


def with_actions(old: Chooser, change: Content, bench: Bench) -> Reshaped:
    """Add an action or remove one."""
    space, arms = old.space, np.arange(old.space.size)
    if not isinstance(space, Finite):
        raise TypeError(f"actions cannot be added to or removed from {type(space).__name__}")
    bench, record = dict(bench), None
    # A refit moves what its weights mean, so only an arm's own record can wait for it.
    separate = old.runner.refitted is None and not old.task.features
    if "add" in change:
        name = as_name(change["add"])
        space, record = space.adding(name, change["features"]), bench.pop(name, None)
        kept = np.append(arms, BACK if record and separate else NEW)
    else:
        arm = space.arm(as_name(change["remove"]))
        if space.size == 1:
            raise ValueError(f"{change['remove']!r} is the last action, and cannot be removed")
        if separate and (learnt := record_of(old.runner.state, arm)):
            bench[space.actions[arm]] = learnt
            if len(bench) > _MOST_BENCHED:
                del bench[next(iter(bench))]
        space, kept = space.removing(arm), np.delete(arms, arm)
    task = dataclasses.replace(old.task, space=space)
    runner = old.runner.moved(Runner(old.policy, task, old.runner.keys), kept, record)
    chooser = Chooser(old.setup, runner, old.encoder)
    return Reshaped(chooser, Move(old.policy, task, kept), bench=bench)
