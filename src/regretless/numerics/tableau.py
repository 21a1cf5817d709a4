"""A dense simplex method for small zero-sum games, which can start from an earlier basis.

The game with payoffs B > 0 is the LP: maximise sum x subject to B x <= 1. A tableau has a row for
each of B's, then the costs and a spare cost row; its last column is the right-hand side. Labels
say which variable each row and column holds: j for the game's column j, ~i for row i's slack.
"""

import math

from regretless.base.arrays import Floats, Ints
from regretless.numerics.jit import kernel, subroutine
from regretless.numerics.vectors import add_scaled, multiply

_ZERO = 1e-12
_SMALLEST_PIVOT = 1e-10
_SMALLEST_OLD_PIVOT = 1e-7


@subroutine
def _pivot(tableau: Floats, m: int, n: int, basic: Ints, free: Ints, row: int, column: int) -> None:
    pivot_row = tableau[row][: n + 1]
    inverse = 1.0 / pivot_row[column]
    pivot_row[column] = 1.0
    multiply(pivot_row, inverse)
    for other in range(m + 2):
        factor = tableau[other, column]
        if other != row and factor != 0.0:
            tableau[other, column] = 0.0
            add_scaled(tableau[other][: n + 1], -factor, pivot_row)
    basic[row], free[column] = free[column], basic[row]


@kernel
def _select(lines: Floats, prices: Floats, limits: Floats, sign: float) -> tuple[int, int]:
    """Return the steepest line with a negative price, and its entry by the Harris ratio test.

    The primal method passes columns as lines, and the dual method rows with the sign reversed.
    """
    line, steepest = -1, 0.0
    for k in range(len(prices)):
        if prices[k] < -_ZERO:
            norm = 1.0
            for i in range(len(limits)):
                norm += lines[k, i] * lines[k, i]
            if prices[k] * prices[k] > steepest * norm:
                line, steepest = k, prices[k] * prices[k] / norm
    if line < 0:
        return -1, -1
    reach = math.inf
    for i in range(len(limits)):
        if sign * lines[line, i] > _SMALLEST_PIVOT:
            reach = min(reach, (max(limits[i], 0.0) + _ZERO) / (sign * lines[line, i]))
    entry, largest = -1, _SMALLEST_PIVOT
    for i in range(len(limits)):
        size = sign * lines[line, i]
        if size > largest and limits[i] <= reach * size:
            entry, largest = i, size
    return line, entry


@subroutine
def optimise(
    tableau: Floats, m: int, n: int, basic: Ints, free: Ints, rows: int, columns: int
) -> bool:
    """Solve the game in `tableau[:m, :n]`, whose leading rows and columns were the last basis."""
    for i in range(m):
        basic[i], tableau[i, n] = ~i, 1.0
    for j in range(n):
        free[j], tableau[m, j], tableau[m + 1, j] = j, -1.0, 0.0
    tableau[m, n] = tableau[m + 1, n] = 0.0
    for j in range(columns):
        row, largest = -1, _SMALLEST_OLD_PIVOT
        for i in range(rows):
            if basic[i] < 0 and abs(tableau[i, j]) > largest:
                row, largest = i, abs(tableau[i, j])
        if row >= 0:
            _pivot(tableau, m, n, basic, free, row, j)
    # With costs made positive the dual method can restore feasibility; the primal then finishes.
    for j in range(n):
        tableau[m + 1, j] = abs(tableau[m, j]) + 1e-9 * (1.0 + j / n)
    feasible = False
    for _ in range(50 + 10 * (m + n)):
        row = column = -1
        if not feasible:
            row, column = _select(tableau, tableau[:m, n], tableau[m + 1][:n], -1.0)
            feasible = row < 0
        if feasible:
            column, row = _select(tableau.T, tableau[m][:n], tableau[:m, n], 1.0)
            if column < 0:
                return True
        if row < 0 or column < 0:
            break
        _pivot(tableau, m, n, basic, free, row, column)
    return False
