"""The decision-estimation game, solved with a certificate.

The learner picks a distribution p over actions and the adversary a model f. The learner pays
max f - f(a) - gamma (f(a) - estimate(a))^2. The full matrix is never built: a small game on the
current supports is solved, checked against the table, and grown by its worst rows and columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from regretless.base.arrays import Bools, Floats, Ints
from regretless.numerics.hooks import checks, in_range, rescues
from regretless.numerics.jit import entry, kernel, kernels, subroutine
from regretless.numerics.pin import pin
from regretless.numerics.state import Fixed, Scalars, Scratch, Unsaved, zeros
from regretless.numerics.tableau import optimise
from regretless.numerics.vectors import dot, fill, highest, larger, lowest, multiply, total

# Games with larger supports go to HiGHS.
_LARGEST = 2048
_FEWEST_ADDED = 8
# The posterior's weight in a leaning game, beside 1 for the adversary's own choice.
_LEAN = 20.0


class _Solution(Scalars):
    rivals: int
    gamma: float = 0.0
    lower: float = 0.0
    upper: float = 0.0
    rows: int = 0
    columns: int = 0
    stuck: int = 0
    rescued: int = 0


@kernels
class Game(NamedTuple):
    """The caller sets `estimate`, `v.gamma`, and the adversary's `v.rivals` rows in `rivals`.

    Columns with an estimate of -inf cannot be played. `best` is each row's highest playable entry,
    and `offsets` adds to a column's payoffs.
    After `solve`, `v.lower` <= value <= `v.upper`, both recomputed from the table for the
    adversary's `q` and the learner's `p`. `rows` and `columns` begin with their supports, whose
    sizes are `v.rows` and `v.columns`, and `q` follows `rows`.
    """

    table: Fixed
    transposed: Fixed
    best: Floats
    estimate: Floats
    offsets: Floats
    rivals: Ints
    p: Floats
    q: Floats
    rows: Ints
    columns: Ints
    v: _Solution
    row_values: Scratch
    column_values: Scratch
    marks: Unsaved[Bools]
    tableau: Scratch
    labels: Unsaved[Ints]

    def payoff(self, row: int, column: int) -> float:
        mean = self.table[row, column]
        return float(
            self.offsets[column]
            + self.best[row]
            - mean
            - self.v.gamma * (mean - self.estimate[column]) ** 2
        )

    def lean(self, rows: Ints, weights: Floats) -> None:
        """Make the adversary put most of its mass on a posterior, by setting `offsets`.

        Hedging fully against every plausible model costs more than it teaches.
        """
        fill(self.offsets, 0.0)
        gamma = self.v.gamma
        for i in range(len(rows)):
            means, best, weight = self.table[rows[i]], self.best[rows[i]], _LEAN * weights[i]
            for column in range(len(means)):
                error = means[column] - self.estimate[column]
                self.offsets[column] += weight * (best - means[column] - gamma * error * error)
        for column in range(len(self.offsets)):
            if self.estimate[column] == -math.inf:
                self.offsets[column] = 0.0

    def paid(self) -> float:
        """Return what a round of a leaning game may cost beyond what it teaches."""
        return float(max(self.v.upper, 0.0) / (1.0 + _LEAN))

    def solve(self, absolute: float, relative: float) -> bool:
        """Close the gap to within either tolerance, starting from the last solution.

        Returns False in the rare case that `rescue` must finish the job.
        """
        self.v.stuck = not _solve(self, absolute, relative)
        return not self.v.stuck

    def solve_afresh(self, absolute: float, relative: float) -> bool:
        """Solve without a warm start. After a False and `rescue`, call this again."""
        if self.v.rescued:
            self.v.rescued = 0
            return True
        self.v.rows = self.v.columns = 0
        return self.solve(absolute, relative)

    def is_sound(self) -> bool:
        v, (models, actions) = self.v, self.table.shape
        rows = in_range(models, self.rivals, self.rows, v.rivals - 1) and 0 <= v.rows <= models
        return rows and in_range(actions, self.columns) and bool(0 <= v.columns <= actions)

    def rescue(self) -> None:
        if self.v.stuck:
            self.solve_with_highs()
            self.v.stuck, self.v.rescued = 0, 1

    def solve_with_highs(self) -> None:
        """Solve the whole game as one LP, and certify the answer. Runs in Python."""
        from scipy.optimize import linprog

        rows, columns = self.rivals[: self.v.rivals], np.flatnonzero(self.estimate > -np.inf)
        means = self.table[np.ix_(rows, columns)]
        payoffs = (
            self.best[rows, None] - means - self.v.gamma * (means - self.estimate[columns]) ** 2
        )
        payoffs += self.offsets[columns]
        payoffs /= np.abs(payoffs).max() or 1.0
        solution: Any = linprog(
            np.append(np.zeros(len(columns)), 1.0),
            np.column_stack([payoffs, -np.ones(len(rows))]),
            np.zeros(len(rows)),
            [np.append(np.ones(len(columns)), 0.0)],
            [1.0],
            [(0, None)] * len(columns) + [(None, None)],
            options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
        )
        if not solution.success:
            raise ArithmeticError(f"the game could not be solved: {solution.message}")
        p, q = solution.x[:-1], -solution.ineqlin.marginals
        self.v.rows, self.v.columns = (q > 0).sum(), (p > 0).sum()
        self.rows[: self.v.rows], self.q[: self.v.rows] = rows[q > 0], q[q > 0] / q[q > 0].sum()
        self.columns[: self.v.columns] = columns[p > 0]
        self.p[:] = 0.0
        self.p[columns[p > 0]] = p[p > 0] / p[p > 0].sum()
        _certify_from_python(pin(self))


checks.add(Game)
rescues.add(Game)


@kernel
def growing_gamma(spent: float, budget: float, span: float) -> float:
    """Return a gamma that needs no horizon: it grows as the games' values use up the budget."""
    return 10.0 * (1.0 / span + spent / budget)


def start_game(table: Floats, transposed: Floats) -> Game:
    """Return a game on all rows of a table, which is given in both orientations."""
    models, actions = table.shape
    tall = min(models, 4 * actions + 64, _LARGEST) + 2
    wide = min(actions, 4 * models + 64, _LARGEST) + 1
    return Game(
        table,
        transposed,
        best=table.max(axis=1),
        estimate=zeros(actions),
        offsets=zeros(actions),
        rivals=np.arange(models),
        p=zeros(actions),
        q=zeros(models),
        rows=zeros(models, dtype=np.int64),
        columns=zeros(actions, dtype=np.int64),
        v=_Solution(rivals=models),
        row_values=zeros(models),
        column_values=zeros(actions),
        marks=zeros(max(models, actions), dtype=np.bool_),
        tableau=zeros(tall, wide),
        labels=zeros(4, max(tall, wide), dtype=np.int64),
    )


@subroutine
def certify(game: Game) -> None:
    """Recompute both bounds from the table."""
    v, gamma = game.v, game.v.gamma
    rivals, values = game.rivals[: v.rivals], game.row_values[: v.rivals]
    shared = dot(game.p, game.offsets)
    for i in range(len(rivals)):
        values[i] = game.best[rivals[i]] + shared
    for column in game.columns[: v.columns]:
        means, weight, estimate = game.transposed[column], game.p[column], game.estimate[column]
        if len(rivals) == len(means):  # All rows, in order, so nothing need be gathered.
            for i in range(len(rivals)):
                values[i] -= weight * (means[i] + gamma * (means[i] - estimate) ** 2)
        else:
            for i in range(len(rivals)):
                values[i] -= weight * (
                    means[rivals[i]] + gamma * (means[rivals[i]] - estimate) ** 2
                )
    v.upper = highest(values)
    values = game.column_values
    fill(values, 0.0)
    for i in range(v.rows):
        for column in range(len(values)):
            values[column] += game.q[i] * game.payoff(game.rows[i], column)
    for column in range(len(values)):
        values[column] = values[column] if game.estimate[column] > -math.inf else math.inf
    v.lower = lowest(values)


@entry
def _certify_from_python(game: Game) -> None:
    certify(game)


@kernel
def _keep_what_remains(game: Game) -> None:
    """Cut the earlier solution down to today's rows and columns, or start from one of each."""
    v, marks = game.v, game.marks
    for row in game.rivals[: v.rivals]:
        marks[row] = True
    kept = 0
    for i in range(min(v.rows, game.tableau.shape[0] - 2)):
        if marks[game.rows[i]]:
            game.rows[kept], game.q[kept] = game.rows[i], game.q[i] + 1e-300
            kept += 1
    for row in game.rivals[: v.rivals]:
        marks[row] = False
    if kept == 0:
        game.rows[0], game.q[0], kept = game.rivals[0], 1.0, 1
    v.rows = kept
    multiply(game.q[:kept], 1.0 / total(game.q[:kept]))
    if not 0 < v.columns < game.tableau.shape[1]:
        fill(game.p, 0.0)
        column = 0
        for other in range(len(game.p)):
            if game.estimate[other] > game.estimate[column]:
                column = other
        game.columns[0], game.p[column], v.columns = column, 1.0, 1


@subroutine
def _add_worst(
    values: Floats,
    names: Ints,
    bar: float,
    chosen: Ints,
    count: int,
    room: int,
    marks: Unsaved[Bools],
) -> int:
    """Append to `chosen` the names with the highest values above `bar`. No names means indices."""
    for name in chosen[:count]:
        marks[name] = True
    most = min(room, count + max(_FEWEST_ADDED, count // 2))
    while count < most:
        top = highest(values)
        if not top > bar:
            break
        for i in range(len(values)):
            if values[i] == top and count < most:
                values[i] = -math.inf
                name = names[i] if len(names) else i
                if not marks[name]:
                    chosen[count] = name
                    count += 1
    for name in chosen[:count]:
        marks[name] = False
    return count


@kernel
def _solve_small(game: Game, m: int, n: int, warm: bool) -> bool:
    """Solve the game on the first m rows and n columns, and move its supports to the front."""
    v, tableau = game.v, game.tableau
    basic, free, rows, columns = game.labels[0], game.labels[1], game.labels[2], game.labels[3]
    low, high = math.inf, -math.inf
    for i in range(m):
        for j in range(n):
            tableau[i, j] = game.payoff(game.rows[i], game.columns[j])
        low, high = min(low, lowest(tableau[i][:n])), max(high, highest(tableau[i][:n]))
    factor = 1.0 / (high - low) if high > low else 0.0
    for i in range(m):
        for j in range(n):
            tableau[i, j] = 1.0 + factor * (tableau[i, j] - low)
    if not optimise(tableau, m, n, basic, free, v.rows * warm, v.columns * warm):
        return False
    for i in range(m):
        rows[i] = game.rows[i]
    for j in range(n):
        columns[j] = game.columns[j]
        game.p[columns[j]] = 0.0
    v.rows = v.columns = 0
    mass = 0.0
    for i in range(m):
        if basic[i] >= 0:
            game.columns[v.columns] = columns[basic[i]]
            game.p[columns[basic[i]]] = larger(tableau[i, n], 0.0)
            mass += larger(tableau[i, n], 0.0)
            v.columns += 1
        else:
            game.rows[m - 1 - i + v.columns] = rows[~basic[i]]
    for j in range(n):
        if free[j] < 0:
            game.rows[v.rows], game.q[v.rows] = rows[~free[j]], larger(tableau[m, j], 0.0)
            v.rows += 1
        else:
            game.columns[n - 1 - j + v.rows] = columns[free[j]]
    for column in game.columns[: v.columns]:
        game.p[column] /= mass
    multiply(game.q[: v.rows], 1.0 / total(game.q[: v.rows]))
    return mass > 0.0


@subroutine
def _solve(game: Game, absolute: float, relative: float) -> bool:
    v = game.v
    _keep_what_remains(game)
    m, n = v.rows, v.columns
    stalls = 0
    for attempt in range(200):
        certify(game)
        if v.upper - v.lower <= max(absolute, relative * abs(v.upper)):
            return True
        if m + 2 == game.tableau.shape[0] < v.rivals + 2:  # Full, so keep only the support.
            m = v.rows
        if n + 1 == game.tableau.shape[1] < len(game.p) + 1:
            n = v.columns
        size = m + n
        room = game.tableau.shape
        rows, columns = game.row_values[: v.rivals], game.column_values
        m = _add_worst(rows, game.rivals, v.lower, game.rows, m, room[0] - 2, game.marks)
        multiply(columns, -1.0)
        n = _add_worst(columns, game.rivals[:0], -v.upper, game.columns, n, room[1] - 1, game.marks)
        stalls += attempt > 0 and m + n == size
        while stalls < 2 and not _solve_small(game, m, n, stalls == 0):
            stalls += 1
        if stalls >= 2:
            break
    return False
