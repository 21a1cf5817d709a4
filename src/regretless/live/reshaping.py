"""Choosers for more features or other actions. Each is built beside the old, which stays intact."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats
from regretless.base.packing import Content
from regretless.features.encoder import Context
from regretless.live.catalogue import as_listed, finite
from regretless.live.chooser import Chooser
from regretless.live.handover import Growth, Move
from regretless.live.runner import Runner
from regretless.models.recall import recall
from regretless.numerics.hooks import BACK, NEW, carry_over, record_of
from regretless.numerics.state import parts
from regretless.policies.structured.e2d_linear import SampledGame
from regretless.spaces.space import plain_turn

_MOST_RECALLED = 1000
_MOST_BENCHED = 10_000
#: What had been learnt of each arm that was removed, oldest first.
Bench = dict[object, dict[str, Floats]]


class Reshaped(NamedTuple):
    """A successor follows by the `move`. It cannot follow a model that starts `afresh`."""

    chooser: Chooser
    move: Move | Growth | None = None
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
    if not old.task.features and old.runner.model is not None and old.runner.effects is None:
        _recall(old.runner, runner, rewards)
        return Reshaped(chooser, afresh=True)
    if rewards:
        old.runner.moved(runner, None)
    return Reshaped(chooser, Move(runner.policy, runner.task, None))


def with_room(old: Chooser) -> Reshaped | None:
    """Give a sparse model more room, if it asks for it."""
    if old.runner.effects is None or not old.runner.effects.v.crowded:
        return None
    task = dataclasses.replace(old.task, room=2 * old.task.room)
    return Reshaped(Chooser(old.setup, old.runner.with_room(task), old.encoder), Growth(task))


def _recall(old: Runner, new: Runner, rewards: int) -> None:
    """Pass on what was learnt without contexts to a model of another shape."""
    if not rewards or old.model is None:
        return
    estimates, scale = old.estimate(), old.model.scale
    guards = old.guards + new.guards
    if len(guards) == 2:
        carry_over(guards[0], guards[1])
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


def _under(prefix: str, record: dict[str, Floats]) -> dict[str, Floats]:
    return {name: array for name, array in record.items() if name.startswith(prefix)}


def with_actions(old: Chooser, change: Content, bench: Bench) -> Reshaped:
    """Make a change from `catalogue`."""
    before, (names, features, guests) = finite(old.task), as_listed(old.task, change)
    space = before.listing(names, features, tidy=old.offers is not None)
    task, keys = dataclasses.replace(old.task, space=space, guests=guests), old.runner.keys
    if old.offers is not None:
        runner = Runner(old.policy, task, keys, shares=old.runner)
        return Reshaped(Chooser(old.setup, runner, old.encoder))
    # A refit moves what its weights mean, so only an arm's own record can wait for it. A sparse
    # model keeps that itself.
    separate = old.runner.refitted is None and not old.task.features
    benches, prefix = separate or old.runner.effects is not None, "" if separate else "reserve."
    bench = dict(bench)
    kept = np.array([before.arms.get(n, BACK if benches and n in bench else NEW) for n in names])
    records = [_under(prefix, bench.pop(names[arm])) for arm in np.flatnonzero(kept == BACK)]
    for arm in np.setdiff1d(range(before.size * benches), kept).astype(int):
        if learnt := _under(prefix, record_of(old.runner.state, arm)):
            bench[before.actions[arm]] = learnt
    for name in list(itertools.islice(bench, max(len(bench) - _MOST_BENCHED, 0))):
        del bench[name]
    runner = old.runner.moved(Runner(old.policy, task, keys), kept, records)
    chooser = Chooser(old.setup, runner, old.encoder)
    return Reshaped(chooser, Move(old.policy, task, kept, records), bench=bench)
