"""Running a trained agent, or a policy that learns as it goes, over a log."""

from typing import Any

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Bools
from regretless.formats.log import Log
from regretless.live import Agent
from regretless.live.learner import Learner
from regretless.offline.targets import Target
from regretless.spaces.arms import Finite
from regretless.spaces.box import Box


def unseen_rows(log: Log, agent: Agent) -> tuple[Bools, tuple[str, ...]]:
    """Return which rows an agent has not learnt from, and what to tell the user."""
    fresh, notes = ~agent.has_learnt(log), []
    if log.ids is None and agent.learner.rewards > agent.learner.imported:
        notes.append(
            "The agent has learnt from its own decisions, and this log does not say whose its rows "
            "are. If any are that agent's, the estimates flatter it."
        )
    if not fresh.all():
        notes.append(f"{(~fresh).sum():,} rows that the agent learnt from were left out.")
    return fresh, tuple(notes)


def _check_measures(log: Log, learner: Learner) -> None:
    space = learner.space
    if learner.measure != log.measure:
        raise ValueError(
            f"the log's probabilities are a {log.measure} and the target's a {learner.measure}, so "
            "they cannot be compared; for a log of densities, read it with actions=rl.Interval(...)"
        )
    if isinstance(space, Box) and space.dimension != log.space.dimension:
        raise ValueError(f"the target acts in {space}, and the log in {log.space}")


def play_along(log: Log, learner: Learner, learns: bool) -> Target:
    """Ask a learner for its distribution in each row.

    One that `learns` is taught a row with a chance in proportion to its importance weight, so
    that what it sees is close to what it would have seen live.
    """
    _check_measures(log, learner)
    assert log.probabilities is not None
    rng, space, size = np.random.default_rng(0), learner.space, log.space.size
    steady = not learns and log.allowed is None and not learner.task.features
    if steady and isinstance(space, Finite) and learner.policy.covers(learner.task):
        learner.pose(None, None)
        padded = np.append(learner.chances(0, False), 0.0)
        return Target.of_rows(log, padded[space.match(log.actions)][None], None)
    limits.check(len(log) * size, limits.TABLE_CELLS, "rows times actions")
    table, chances = np.zeros((len(log), size or space.dimension)), np.zeros(len(log))
    arms: Any = space.match(log.actions) if isinstance(space, Finite) else None
    thinning = float(np.quantile(log.probabilities, 0.1))
    luck, actions = rng.random((len(log), 2)), log.chosen
    for row, context in enumerate(log.each_context()):
        context, allowed = learner.encoder.snapshot(context), None
        if log.allowed is not None and isinstance(space, Finite):
            allowed = [space.actions[arm] for arm in arms[log.allowed[row]] if arm >= 0]
            if not allowed:
                continue
        weights = learner.chances(row, learner.pose(context, allowed) is not None)
        peak = 1.0
        if isinstance(space, Box):
            peak = (weights / learner.desk.menu.volumes).max() / learner.desk.menu.volume
            chances[row], table[row] = _on_cells(
                learner, weights, log.taken[row], luck[row, 1], rng
            )
        elif arms is not None:
            table[row] = weights[arms] * (arms >= 0)
            chances[row] = table[row, log.taken[row]]
        else:
            listed = learner.labelled(weights, False)
            table[row] = [listed.get(action, 0.0) for action in log.actions]
            chances[row] = table[row, log.taken[row]]
        if learns and luck[row, 0] * log.probabilities[row] * peak < chances[row] * thinning:
            if log.teachable is None or log.teachable[row]:
                learner.learn_row(
                    actions[row], chances[row], context, log.rewards[row] * learner.task.sign
                )
    notes = (
        f"The policy learnt from {learner.rewards:,} rows; its value is averaged over that run.",
    )
    return Target(chances, table, np.arange(len(log)) if size else None, notes * learns)


def _on_cells(learner: Learner, weights: Any, point: Any, u: float, rng: Any) -> tuple[float, Any]:
    """Return the density at a point, and a draw."""
    menu = learner.desk.menu
    unit = (point - menu.corner) / menu.sides
    inside = (np.abs(unit - menu.centres) <= menu.widths / 2 + 1e-12).all(axis=1)
    cell = inside.argmax()
    drawn = min(int(np.searchsorted(weights.cumsum(), u)), len(weights) - 1)
    draw = menu.centres[drawn] + menu.widths[drawn] * (rng.random(len(point)) - 0.5)
    density = inside[cell] * weights[cell] / (menu.volumes[cell] * menu.volume)
    return float(density), menu.corner + menu.sides * draw
