"""Sparse weights with independent normal posteriors, and the priors that are learnt for them.

A site is one weight's evidence: a precision `MASS`, and that times a mean, `SUM`. An action's own
weight for a term is a deviation from the term's shared weight, its `PARENT`, whose evidence is the
sum of what its children have `SENT`. Sites hold no prior, and no noise, so either can be revised.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.models import drift
from regretless.numerics.hooks import checks
from regretless.numerics.jit import kernels, subroutine
from regretless.numerics.state import Fixed, Scalars, Scratch, Unsaved, zeros
from regretless.numerics.table import Table, start_table
from regretless.numerics.vectors import (
    copy,
    exp,
    fill,
    highest,
    larger,
    log,
    total,
)

MASS, SUM, CLOCK, SENT, TIME, USES, GROUP, PARENT, OWNER, SHADOWS = range(1, 11)
#: The kinds of group: what a key does to all actions, an action's features alone, and the two.
SHARED, MAIN, CROSS = range(3)
_VARIANCES = (1e-4, 0.004, 0.016, 0.06, 0.25, 1.0, 4.0, 16.0)
KIND, VARIANCE, BREADTH, SEEN, KNOWN, _EVIDENCE = range(1, 7)
DRIFT = _EVIDENCE + len(_VARIANCES)
_LINKS = (GROUP, PARENT, OWNER)


class _Constants(NamedTuple):
    null: float = 0.5  # The prior chance that a key does not matter to the choice.
    usual: tuple[float, float, float] = (2.5, 4.0, 2.5)  # Each kind's place among the variances.
    tilt: float = 0.5  # Each place further from that is this much less likely,
    largest: float = 0.1  # and the last by this too.
    keys: float = 20.0  # The prior over variances is worth so many keys.
    root: float = 10.0  # The prior variance of the intercept.


_CHOSEN = _Constants()


class _Review(Scalars):
    """`unit` scales all priors. `noise` is the pooled dispersion, or 0 where it is known to be 1.

    It is worth `pooling` rewards to each action. `repeated` counts the sites that have had two.
    """

    now: float = 0.0
    unit: float = 1.0
    noise: float = 0.0
    pooling: float = 0.0
    cursor: int = 0
    repeated: int = 0
    repeats: int = 0


@kernels
class Effects(NamedTuple):
    """A group is the sites of one key of the context with one key of the actions.

    Its prior has a posterior over a grid, under a prior that is learnt from all groups of the kind.
    Estimates use the square of its mean deviation, `VARIANCE`. Errors use its mean variance,
    `BREADTH`, in which the small chance that a key matters greatly still counts. A sweep gathers
    the evidence a few sites at a time.

    Links between rows are their numbers plus 1. A site's `OWNER` is a row with an action's squared
    errors and their count.
    """

    sites: Table
    groups: Table
    priors: Floats
    v: _Review
    first: Fixed
    grid: Fixed
    votes: Scratch
    moves: Unsaved[Ints]

    def group(self, code: int, kind: int) -> int:
        """Return a group's row, or -1 if there is no room."""
        row = self.groups.add(code)
        if row >= 0 and self.groups.rows[row, VARIANCE] == 0.0:
            self.groups.rows[row, KIND], self.groups.rows[row, VARIANCE] = kind, self.usual(kind)
        return row

    def usual(self, kind: int) -> float:
        return float(self.priors[kind, len(_VARIANCES)])

    def prior(self, group: int, kind: int) -> tuple[float, float]:
        """Return a group's prior variance, and its clock of change."""
        if group < 0:
            return self.v.unit * self.usual(kind), 0.0
        row = self.groups.rows[group]
        return self.v.unit * row[VARIANCE], drift.clock(row[DRIFT:], self.v.now)

    def precision(self, owner: int) -> float:
        """Return 1 over an action's dispersion, or over the pooled one."""
        noise = self.v.noise
        if noise == 0.0 or owner < 0:
            return 1.0 / (noise or 1.0)
        row, weight = self.sites.rows[owner], self.v.pooling
        return float((row[MASS] + weight) / (row[SUM] + weight * noise))

    def send(self, site: Floats, variance: float, precision: float) -> None:
        """Add a site's evidence to its parent's, which must not hold it already."""
        site[SENT] = precision / (1.0 + precision * site[MASS] * variance)
        self.pass_up(site, 1.0)

    def pass_up(self, site: Floats, sign: float) -> None:
        if site[PARENT]:
            parent = self.sites.rows[int(site[PARENT]) - 1]
            parent[MASS] = larger(parent[MASS] + sign * site[SENT] * site[MASS], 0.0)
            parent[SUM] += sign * site[SENT] * site[SUM]

    def age(self, site: Floats, clock: float, precision: float) -> None:
        """Take a site's evidence from its parent, and fade it by the change since its last use."""
        self.pass_up(site, -1.0)
        kept = 1.0 / (1.0 + precision * site[MASS] * larger(clock - site[CLOCK], 0.0))
        site[MASS] *= kept
        site[SUM] *= kept
        for i in range(SHADOWS, SHADOWS + drift.SHADOWS):
            site[i] *= kept * kept
        site[CLOCK] = clock

    def shared(self, parent: int, centre: float) -> tuple[float, float]:
        """Return a shared weight's mean and variance. The intercept's prior is about `centre`."""
        row = self.sites.rows[parent]
        prior = self.v.unit * _CHOSEN.root
        if row[GROUP]:
            prior, centre = self.prior(int(row[GROUP]) - 1, SHARED)[0], 0.0
        variance = prior / (1.0 + prior * row[MASS])
        return float((row[SUM] + centre / prior) * variance), float(variance)

    def sweep(self, count: int, centre: float) -> None:
        """Add some sites' evidence for each variance, and review the priors after the last."""
        v, rows = self.v, self.sites.rows
        for at in range(v.cursor, min(v.cursor + count, self.sites.v.used)):
            site = rows[at]
            v.repeats += site[USES] > 1.0
            if not site[GROUP]:
                continue
            group, mean, doubt = self.groups.rows[int(site[GROUP]) - 1], 0.0, 0.0
            precision = 1.0
            if group[KIND] != SHARED:
                variance, clock = self.prior(int(site[GROUP]) - 1, CROSS)
                precision = self.precision(int(site[OWNER]) - 1)
                self.age(site, clock, precision)
                if site[PARENT]:
                    mean, doubt = self.shared(int(site[PARENT]) - 1, centre)
                self.send(site, variance, precision)
            mass = precision * site[MASS]
            square = (precision * site[SUM] - mass * mean) ** 2
            for i in range(len(self.grid)):
                prior = v.unit * self.grid[i] + doubt
                growth = 1.0 + mass * prior
                group[_EVIDENCE + i] += 0.5 * (square * prior / growth - log(growth))
        v.cursor += count
        if v.cursor >= self.sites.v.used:
            _review(self)

    def clear(self) -> None:
        self.sites.clear()
        self.groups.clear()
        self.v.cursor = self.v.repeats = 0

    def is_sound(self) -> bool:
        """Runs in Python."""
        sites, kinds = self.sites.rows[: self.sites.v.used], self.groups.rows[:, KIND]
        most = np.array([self.groups.v.used, len(sites), len(sites)])
        links = sites[:, _LINKS]
        valid = ((links >= 0) & (links <= most)).all() and np.isin(kinds, range(3)).all()
        return bool(valid and self.v.cursor >= 0)


checks.add(Effects)


@subroutine
def _review(effects: Effects) -> None:
    v, grid, votes, size = effects.v, effects.grid, effects.votes, len(effects.grid)
    for kind in range(len(votes)):
        for i in range(size):
            votes[kind, i] = _CHOSEN.keys * effects.first[kind, i]
    for row in range(effects.groups.v.used):
        group = effects.groups.rows[row]
        kind, chances = int(group[KIND]), group[_EVIDENCE:DRIFT]
        best = highest(chances)
        for i in range(size):
            chances[i] = effects.priors[kind, i] * exp(chances[i] - best)
        mass, group[VARIANCE], group[BREADTH] = total(chances), 0.0, 0.0
        for i in range(size):
            group[VARIANCE] += math.sqrt(grid[i]) * chances[i] / mass
            group[BREADTH] += grid[i] * chances[i] / mass
            votes[kind, i] += chances[i] / mass
            chances[i] = 0.0
        # Evidence that fades fast is too weak to show that a key matters.
        group[VARIANCE] = larger(
            group[VARIANCE] ** 2, min(drift.reach(group[DRIFT:]) / v.unit, 1.0)
        )
    for kind in range(len(votes)):
        mass, effects.priors[kind, size] = total(votes[kind]), 0.0
        for i in range(size):
            effects.priors[kind, i] = votes[kind, i] / mass
            effects.priors[kind, size] += grid[i] * votes[kind, i] / mass
    v.cursor, v.repeated, v.repeats = 0, v.repeats, 0


@subroutine
def make_room(effects: Effects) -> None:
    """Drop at least a quarter of the sites: those with the fewest uses for their idle time.

    A parent or an owner is used whenever its child is, so it outlives it.
    """
    rows, moves, used, now = effects.sites.rows, effects.moves, effects.sites.v.used, effects.v.now
    least, kept = 1.0 / (now + 1.0), used
    while 4 * kept > 3 * used:
        least, kept = 1.5 * least, 0
        for at in range(used):
            stays = rows[at, USES] >= least * (now + 1.0 - rows[at, TIME])
            kept += stays
            moves[at] = kept * stays
    for at in range(used):
        if moves[at]:
            copy(rows[moves[at] - 1], rows[at])
    for at in range(kept):
        for link in (PARENT, OWNER):
            rows[at, link] = moves[int(rows[at, link]) - 1] if rows[at, link] else 0.0
    for at in range(kept, used):
        fill(rows[at], 0.0)
    effects.sites.v.used, effects.v.cursor = kept, moves[min(effects.v.cursor, used - 1)]
    effects.sites.reindex()


def start_effects(room: int) -> Effects:
    c, grid, steps = _CHOSEN, np.array(_VARIANCES), np.arange(len(_VARIANCES))
    first = c.tilt ** np.abs(steps - np.array(c.usual)[:, None])
    first[:, -1] *= c.largest
    first[:, 0] = 0.0
    first /= first.sum(axis=1, keepdims=True)
    first[CROSS] = np.r_[c.null, (1 - c.null) * first[CROSS, 1:]]
    priors = zeros(3, len(grid) + 1)
    priors[:] = np.c_[first, first @ grid]
    tables = (
        start_table(room, SHADOWS + drift.SHADOWS),
        start_table(room // 4, DRIFT + drift.FIELDS),
    )
    scratch = zeros(3, len(grid)), zeros(room, dtype=np.int64)
    return Effects(*tables, priors, _Review(), first, grid, *scratch)
