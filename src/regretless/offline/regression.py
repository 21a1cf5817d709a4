"""The reward model of the doubly robust estimate.

It is cross-fitted forwards: each row is predicted from earlier rows alone. Ordinary folds would
leak, because a bandit's later choices depend on this row's reward.
"""

import contextlib

import numpy as np

from regretless.base.arrays import Bools, Floats, Ints
from regretless.features.encoder import encode_table
from regretless.formats.log import Log
from regretless.models import Independent, Linear
from regretless.models.model import Predicts, Request
from regretless.models.refits import refits
from regretless.numerics.jit import entry
from regretless.numerics.pin import pin
from regretless.numerics.random import u64
from regretless.numerics.vectors import dot
from regretless.offline.targets import Target, of_arms
from regretless.policies.structured.fair_trial import FairTrial
from regretless.spaces.arms import Arms, Vectors
from regretless.spaces.box import Box
from regretless.spaces.space import Task, plain_turn

_CELLS = 64
_BUMPS = 8
# The commonest features of a sparse log are enough, since the model only reduces variance.
_MOST_FEATURES = 100


@entry
def _predict(
    model: Predicts,
    rows: tuple[Floats, Ints, Floats, Bools],
    table: Floats,
    which: Ints,
    out: Floats,
    start: int,
) -> int:
    """Predict the target's and the logged action's rewards, until a refit is due."""
    contexts, arms, rewards, nothing = rows
    for row in range(start, len(arms)):
        turn = plain_turn(u64(0), contexts[row], nothing, False, out[0][:0], out[0][:0])
        scores = model.estimate(turn)
        for arm in range(len(scores)):
            scores[arm] = model.scale.confine(scores[arm])
        out[row, 0], out[row, 1] = dot(scores, table[which[row]]), scores[arms[row]]
        if model.update(turn, arms[row], rewards[row]):
            return row + 1
    return len(arms)


def predictions(log: Log, target: Target) -> tuple[Floats, Floats]:
    """Return the predicted reward of the target, and of the logged action, in each row."""
    contexts = np.zeros((len(log), 0))
    # Contexts that change form, or are too many, only cost the model its precision.
    with contextlib.suppress(ValueError):
        contexts = contexts if log.contexts is None else encode_table(log.contexts).matrix
    if contexts.shape[1] > _MOST_FEATURES:
        contexts = contexts[:, np.sort(np.isnan(contexts).sum(axis=0).argsort()[:_MOST_FEATURES])]
    space, arms = log.space, log.taken
    if isinstance(space, Box):
        steps = max(2, round(_CELLS ** (1 / space.dimension)))
        points = (np.vstack([arms, target.table]) - space.corner) / space.sides
        cells, codes = np.unique(
            np.minimum(points * steps // 1, steps - 1), axis=0, return_inverse=True
        )
        marks = cells[np.linspace(0, len(cells) - 1, _BUMPS).astype(int)]
        distances = ((cells[:, None] - marks) ** 2).sum(axis=2) / steps**2
        space, arms = (
            Vectors(np.exp(-distances * _BUMPS ** (2 / space.dimension))),
            codes.ravel()[: len(log)],
        )
        target = of_arms(Log(space, arms, log.rewards, None), codes.ravel()[len(log) :])
    else:
        space = Arms(space.size)
    models = Linear() if contexts.shape[1] or isinstance(space, Vectors) else Independent()
    model = models.estimates(Task(space, contexts.shape[1]), Request(FairTrial()))
    which = np.zeros(len(log), np.int64) if target.which is None else target.which.astype(np.int64)
    rows = (
        np.ascontiguousarray(contexts),
        arms.astype(np.int64),
        log.rewards.copy(),
        np.zeros(0, bool),
    )
    out, row, pinned = np.empty((len(log), 2)), 0, pin(model)
    while row < len(log):
        row = _predict(pinned, rows, np.ascontiguousarray(target.table), which, out, row)
        for part in refits.within(model):  # Nothing waits on these, so they have no lag.
            if part.refit_seconds():
                part.refit()
    return out[:, 0], out[:, 1]
