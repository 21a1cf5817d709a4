"""What makes a table of losses easy or hard."""

import math
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Numbers, as_count, as_floats


@dataclass(frozen=True, eq=False)
class Bound:
    """A regret bound in the table's units. A rate leaves out constants and some logarithms."""

    policy: str
    formula: str
    value: float
    is_rate: bool


@dataclass(frozen=True, eq=False)
class LossSummary:
    """Measures of a table, in its own units. The best arm has the least total loss.

    `losses`, `variances` and `paths` hold each arm's total loss, its summed squared deviation from
    its mean, and its summed change from round to round, starting from 0. `total_path` adds up all
    arms' paths, and `max_path` each round's largest change. `gap` is the margin by which the best
    arm beats all others in every round, or 0. `tracking_loss` is the loss of each round's best.
    """

    rounds: int
    best_arm: int
    best_loss: float
    best_variance: float
    best_path: float
    total_path: float
    max_path: float
    gap: float
    tracking_loss: float
    losses: Floats
    variances: Floats
    paths: Floats
    #: The bounds for the table mapped to [0, 1] and back, the worst-case one first.
    bounds: tuple[Bound, ...]
    #: The policy to try, and why.
    advice: tuple[str, str]


class _Measures(TypedDict):
    rounds: int
    best_arm: int
    best_loss: float
    best_variance: float
    best_path: float
    total_path: float
    max_path: float
    gap: float
    tracking_loss: float
    losses: Floats
    variances: Floats
    paths: Floats


def _measure(table: Floats, hold: int) -> _Measures:
    losses = hold * table.sum(axis=0)
    best = int(losses.argmin())
    variances = hold * len(table) * table.var(axis=0)
    changes = np.abs(np.diff(table, axis=0, prepend=0.0))
    paths = changes.sum(axis=0)
    margins = np.delete(table, best, axis=1) - table[:, [best]]
    return {
        "rounds": hold * len(table),
        "best_arm": best,
        "best_loss": float(losses[best]),
        "best_variance": float(variances[best]),
        "best_path": float(paths[best]),
        "total_path": float(paths.sum()),
        "max_path": float(changes.max(axis=1).sum()),
        "gap": max(float(margins.min()), 0.0) if margins.size else 0.0,
        "tracking_loss": float(hold * table.min(axis=1).sum()),
        "losses": losses,
        "variances": variances,
        "paths": paths,
    }


def _bounds(table: Floats, hold: int) -> tuple[Bound, ...]:
    span = float(np.ptp(table))
    m = _measure((table - table.min()) / (span or 1.0), hold)
    k, t = table.shape[1], m["rounds"]
    log = math.log(t + 1)
    rates = [
        ("tsallis-inf", "sqrt(K T)", math.sqrt(k * t)),
        (
            "broad-omd(variance)",
            "sqrt(K Q* ln T) + K ln^2 T",
            math.sqrt(k * m["best_variance"] * log) + k * log**2,
        ),
        (
            "broad-omd(best-path)",
            "K sqrt(V* ln T) + K ln T",
            k * math.sqrt(m["best_path"] * log) + k * log,
        ),
        (
            "broad-omd(total-path)",
            "sqrt(K V1 ln T) + K ln T",
            math.sqrt(k * m["total_path"] * log) + k * log,
        ),
        (
            "broad-omd(small-loss)",
            "sqrt(K L* ln T) + K ln T",
            math.sqrt(k * m["best_loss"] * log) + k * log,
        ),
        ("recency-omd", "sqrt(K Vinf ln T) + K ln T", math.sqrt(k * m["max_path"] * log) + k * log),
        (
            "minority-omd",
            "(K V1)^(1/3) T^(1/6) sqrt(ln T) + K^2 ln T",
            (k * m["total_path"]) ** (1 / 3) * t ** (1 / 6) * math.sqrt(log) + k * k * log,
        ),
    ]
    if m["gap"] > 0:
        rates.append(("broad-omd(small-loss)", "K ln T / gap", k * log / m["gap"]))
    worst = Bound("exp3", "sqrt(2 K T ln K)", span * math.sqrt(2 * k * t * math.log(k)), False)
    return worst, *(Bound(name, formula, span * value, True) for name, formula, value in rates)


def _advise(table: Floats, hold: int) -> tuple[str, str]:
    """Ask whether following the recent leader would beat the best arm, after paying to look."""
    rows, arms = table.shape
    fixed = table[:, table.sum(axis=0).argmin()]
    cost = float(np.median(table - fixed[:, None])) * (arms - 1)
    gain = (fixed.mean() - table.min(axis=1).mean()) / 2 - cost / hold if hold > 1 else 0.0
    for length in 2 ** np.arange(int(math.log2(rows)) - 1):
        blocks = table[: rows // length * length].reshape(-1, length, arms).mean(axis=1)
        followed = blocks[np.arange(1, len(blocks)), blocks[:-1].argmin(axis=1)]
        saved = blocks[1:, table.sum(axis=0).argmin()] - followed
        noise = 2 * saved.std() / math.sqrt(len(saved))
        gain = max(gain, saved.mean() - noise - cost / (length * hold))
    if gain > 0:
        return "tracking", "the best arm changes, slowly enough that following it pays"
    return "adaptive", "following the recent leader would not beat the best single arm"


def describe_losses(losses: Numbers, hold: int = 1) -> LossSummary:
    """Measure a table with a row for each round and a column for each arm.

    With `hold`, each row lasts that many rounds.
    """
    table, hold = as_floats(losses, "losses", 2), as_count(hold, "hold", 1, limits.HORIZON)
    return LossSummary(
        **_measure(table, hold), bounds=_bounds(table, hold), advice=_advise(table, hold)
    )
