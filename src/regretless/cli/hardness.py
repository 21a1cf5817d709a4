"""`dec` and `eluder`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Generic, NamedTuple, TypedDict, TypeVar

from typer import Argument, Option

from regretless.cli import options
from regretless.cli.options import Columns, Json, Plot
from regretless.report.text import Text, number

if TYPE_CHECKING:
    from regretless.base.arrays import Floats

Models = Annotated[Path, Argument(help="A row for each model, a column for each action.")]
Horizon = Annotated[int, Option(min=1, help="Rounds for the regret bound.")]
Seconds = Annotated[float, Option(help="Seconds to search, over all values.")]
_DELTA = 0.05
T = TypeVar("T")


class _Row(NamedTuple, Generic[T]):
    """What was found `at` one gamma or epsilon."""

    at: float
    lower: float
    upper: float
    regret_bound: float
    evidence: T


class _Witness(TypedDict):
    actions: list[str]
    models: tuple[int, ...]
    threshold: float | None
    reference: list[float]


def _finish(rows: list[_Row[T]], name: str, what: str, plot: Path | None) -> _Row[T]:
    """Draw a sweep if asked, and return the row with the best bound."""
    if plot is not None:
        import numpy as np

        from regretless.report import plots

        at, lower, upper, bound = np.array([row[:4] for row in rows]).T

        def line(values: "Floats") -> "Floats":
            return np.column_stack([at, *[values] * 3])

        with plots.figure(plot, plots.panel_size(2)) as figure:
            left, right = plots.panels(figure, [what, "The regret bound that follows"])
            plots.sweep(left, {"upper bound": line(upper), "lower bound": line(lower)}, name, "")
            plots.sweep(right, {"from the upper bound": line(bound)}, name, "")
    return min(rows, key=lambda row: row.regret_bound)


def _data(best: _Row[T], rows: list[_Row[T]], name: str, evidence: str) -> dict[str, object]:
    keys = name, "lower", "upper", "regret_bound", evidence
    first, *sweep = (dict(zip(keys, row, strict=True)) for row in (best, *rows))
    return first | {"sweep": sweep}


def _table(title: str, rows: list[_Row[T]], name: str, notes: list[str]) -> Text:
    cells = [[str(x) if isinstance(x, int) else number(x) for x in row[:4]] for row in rows]
    return Text(title, [name, "lower", "upper", "regret bound"], cells, notes)


@options.reads_table
def dec(
    models: Models,
    *,
    gamma: Annotated[
        list[float] | None, Option(help="Repeatable. Left out, a range is swept.")
    ] = None,
    estimate: Annotated[
        str | None, Option(help="'mean', or a model's row from 0. Left out, the whole class.")
    ] = None,
    losses: options.Losses = False,
    horizon: Horizon = 10_000,
    time_limit: Seconds = 10.0,
    columns: Columns = None,
    plot: Plot = None,
    as_json: Json = False,
    reading: options.ReadingOptions,
) -> None:
    """Bound the decision-estimation coefficient of a class of models."""
    options.check_outputs([models], plot)

    from regretless import analysis

    names, table = options.read_arms(models, reading, columns)
    table = -table if losses else table
    span, point = float(table.max() - table.min()) or 1.0, None
    if estimate is not None:
        if estimate != "mean" and not (estimate.isdecimal() and int(estimate) < len(table)):
            raise ValueError(
                f"--estimate is 'mean' or a row from 0 to {len(table) - 1}, not {estimate!r}"
            )
        point = table.mean(axis=0) if estimate == "mean" else table[int(estimate)]
    gammas, rows = gamma or [2.0**power / span for power in range(11)], []
    error = 2 * span**2 * math.log(len(table) / _DELTA)
    for value in gammas:
        found = analysis.dec(table, value, point, time_limit / len(gammas))
        whole = found if point is None else analysis.dec(table, value, None, 1e-9)
        bound = horizon * max(whole.upper, 0.0) + value * error
        play = {
            name: p for name, p in zip(names, found.distribution.tolist(), strict=True) if p > 0
        }
        rows.append(_Row(value, found.lower, found.upper, bound, play))
    best = _finish(rows, "gamma", "Decision-estimation coefficient", plot)
    likeliest = sorted(best.evidence.items(), key=lambda item: -item[1])[:8]
    notes = [
        f"E2D's regret in {horizon:,} rounds is at most "
        f"T dec + 2 gamma range^2 ln(models / {_DELTA}), "
        "with the whole class's dec, if rewards stay within the table's range.",
        f"At gamma {number(best.at)} it plays mostly: "
        + ", ".join(f"{n} {p:.1%}" for n, p in likeliest),
    ]
    title = f"DEC of {len(table):,} models, " + (
        "over the whole class." if point is None else "at the estimate."
    )
    options.show(
        as_json,
        lambda: _data(best, rows, "gamma", "distribution"),
        lambda: _table(title, rows, "gamma", notes),
    )


@options.reads_table
def eluder(
    models: Models,
    *,
    epsilon: Annotated[
        list[float] | None, Option(help="Repeatable. Left out, a range is swept.")
    ] = None,
    reference: Annotated[
        int | None, Option(help="The true model's row, from 0. Left out, the worst.")
    ] = None,
    horizon: Horizon = 10_000,
    time_limit: Seconds = 10.0,
    columns: Columns = None,
    plot: Plot = None,
    as_json: Json = False,
    reading: options.ReadingOptions,
) -> None:
    """Find the eluder dimension of a class of models, with a witness."""
    options.check_outputs([models], plot)

    from regretless import analysis

    names, table = options.read_arms(models, reading, columns)
    span = float(table.max() - table.min()) or 1.0
    epsilons = epsilon or [span / 2**power for power in range(7, 0, -1)]
    rows = []
    for value in epsilons:
        found = analysis.eluder_dimension(table, value, reference, time_limit / len(epsilons))
        rate = (
            span * math.sqrt(found.upper * horizon * math.log(len(table) / _DELTA))
            + value * horizon
        )
        steps = found.witness
        witness: _Witness = {
            "actions": [names[action] for action in steps.actions],
            "models": steps.models,
            "threshold": steps.threshold if steps.actions else None,
            "reference": steps.reference.tolist(),
        }
        rows.append(_Row(value, found.lower, found.upper, rate, witness))
    best = _finish(rows, "epsilon", "Eluder dimension", plot)
    notes = [
        f"UCB's regret in {horizon:,} rounds is of order "
        f"range sqrt(dimension T ln(models / {_DELTA})) "
        "+ epsilon T. That is a rate: it leaves out constants.",
        f"A witness at epsilon {number(best.at)}: "
        + (", ".join(best.evidence["actions"][:40]) or "none needed"),
    ]
    if any(row.lower < row.upper for row in rows):
        notes.append("Where the bounds differ the search ran out of time; see --time-limit.")
    title = f"Eluder dimension of {len(table):,} models."
    options.show(
        as_json,
        lambda: _data(best, rows, "epsilon", "witness"),
        lambda: _table(title, rows, "epsilon", notes),
    )
