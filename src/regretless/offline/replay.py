"""Running a trained agent, or a policy that learns as it goes, over a log."""

from typing import Any

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Bools, Floats
from regretless.formats.log import Log
from regretless.live import Agent
from regretless.live.chooser import Chooser, Hosted
from regretless.live.learner import Learner
from regretless.offline.targets import Target
from regretless.spaces.arms import Finite
from regretless.spaces.box import Box
from regretless.spaces.cells import CellMenu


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


def _check_measures(log: Log, chooser: Chooser) -> None:
    space = chooser.space
    if chooser.measure != log.measure:
        raise ValueError(
            f"the log's probabilities are a {log.measure} and the target's a {chooser.measure}, so "
            "they cannot be compared; for a log of densities, read it with actions=rl.Interval(...)"
        )
    if isinstance(space, Box) and space.dimension != log.space.dimension:
        raise ValueError(f"the target acts in {space}, and the log in {log.space}")


def play_along(log: Log, learner: Learner, learns: bool) -> Target:
    """Ask a learner for its distribution in each row.

    One that `learns` is taught a row with a chance in proportion to its importance weight, so
    that what it sees is close to what it would have seen live.
    """
    chooser = learner.chooser
    _check_measures(log, chooser)
    assert log.probabilities is not None
    rng, space, size = np.random.default_rng(0), chooser.space, log.space.size
    steady = not learns and log.allowed is None and not chooser.task.features
    if steady and isinstance(space, Finite) and chooser.policy.covers(chooser.task):
        padded = np.append(chooser.chances(0, chooser.pose(None, None) is not None), 0.0)
        return Target.of_rows(log, padded[space.match(log.actions)][None], None)
    limits.check(len(log) * size, limits.TABLE_CELLS, "rows times actions")
    table, chances = np.zeros((len(log), size or space.dimension)), np.zeros(len(log))
    arms: Any = space.match(log.actions) if isinstance(space, Finite) else None
    thinning = float(np.quantile(log.probabilities, 0.1))
    luck, actions = rng.random((len(log), 2)), log.chosen
    for row, context in enumerate(log.each_context()):
        chooser = learner.chooser
        context, allowed = chooser.encoder.snapshot(context), None
        if log.allowed is not None and isinstance(space, Finite):
            allowed = [space.actions[arm] for arm in arms[log.allowed[row]] if arm >= 0]
            if not allowed:
                continue
        weights = chooser.chances(
            row, chooser.pose(context, allowed and Hosted(allowed)) is not None
        )
        peak = 1.0
        if isinstance(menu := chooser.runner.menu, CellMenu):
            peak = (weights / menu.volumes).max() / menu.volume
            chances[row] = menu.density_at(weights, log.taken[row])
            table[row] = _draw(menu, weights, luck[row, 1], rng)
        elif arms is not None:
            table[row] = weights[arms] * (arms >= 0)
            chances[row] = table[row, log.taken[row]]
        else:
            listed = chooser.labelled(weights, False)
            table[row] = [listed.get(action, 0.0) for action in log.actions]
            chances[row] = table[row, log.taken[row]]
        if learns and luck[row, 0] * log.probabilities[row] * peak < chances[row] * thinning:
            if log.teachable is None or log.teachable[row]:
                value = log.rewards[row] * chooser.task.sign
                learner.learn_row(actions[row], chances[row], context, value, allowed)
    notes = (
        f"The policy learnt from {learner.rewards:,} rows; its value is averaged over that run.",
    )
    return Target(chances, table, np.arange(len(log)) if size else None, notes * learns)


def _draw(menu: CellMenu, weights: Floats, u: float, rng: np.random.Generator) -> Floats:
    cell = min(int(np.searchsorted(weights.cumsum(), u)), len(weights) - 1)
    unit: Floats = menu.centres[cell] + menu.widths[cell] * (rng.random(len(menu.sides)) - 0.5)
    return menu.corner + menu.sides * unit
