"""Plots. Names are always drawn as plain text."""

import contextlib
import io
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from regretless.base.arrays import Floats
from regretless.base.files import PathLike, write_atomically
from regretless.base.settings import unknown
from regretless.report.comparison import Comparison, Measure, margin
from regretless.report.text import number, plain

FORMATS = ("png", "svg", "pdf")
# Told apart under the common kinds of colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#999933")
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "regretless",
    "text.usetex": False,
}
_MOST_ACTIONS = 7


def label(text: str) -> str:
    text = plain(text)
    text = text if len(text) <= 60 else f"{text[:28]}…{text[-30:]}"
    # Matplotlib reads $ as mathematics, and hides legend entries that start with _.
    return " " * text.startswith("_") + text.replace("$", r"\$")


def file_format(path: PathLike) -> str:
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise unknown(f"picture format for {path}:", kind, FORMATS)
    return kind


@contextlib.contextmanager
def figure(
    target: PathLike | io.StringIO | None, size: tuple[float, float] = (8.5, 4.8)
) -> Iterator[Figure]:
    """Yield a figure, then write it to a path, or as SVG to a text buffer.

    With no target it belongs to pyplot, so that it can be shown.
    """
    kind = "svg" if target is None or isinstance(target, io.StringIO) else file_format(target)
    with matplotlib.rc_context(_STYLE):
        if target is None:
            from matplotlib import pyplot

            yield pyplot.figure(figsize=size, layout="constrained")
            return
        drawn = Figure(figsize=size, layout="constrained")
        yield drawn
        buffer = target if isinstance(target, io.StringIO) else io.BytesIO()
        drawn.savefig(buffer, format=kind, dpi=120)
    if isinstance(buffer, io.BytesIO) and not isinstance(target, io.StringIO):
        write_atomically(target, buffer.getvalue())


class _Style(TypedDict):
    linestyle: str
    color: str


def _styles(names: Sequence[str]) -> dict[str, _Style]:
    looks = itertools.cycle(itertools.product(("-", "--", ":"), _COLOURS))
    return {name: {"linestyle": s, "color": c} for name, (s, c) in zip(names, looks, strict=False)}


def _tidy(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(
            FuncFormatter(lambda x, _: f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.4g}")
        )
        axis.set_minor_formatter(NullFormatter())


def regret_curves(axes: Axes, comparison: Comparison, measure: Measure | None = None) -> None:
    """Draw mean regret with its 95% band. The scale leaves out a curve that dwarfs the rest."""
    if measure not in (None, "regret", "tracking_regret"):
        raise unknown("measure", measure, ["regret", "tracking_regret"])
    tracking = comparison.drifts() if measure is None else measure == "tracking_regret"
    curves = comparison.tracking_curves if tracking else comparison.curves
    styles, rounds = _styles(list(curves)), np.append(0, comparison.rounds)
    ends = {name: curves[name][:, -1].mean() for name in comparison.ranking()[::-1]}
    for name, end in ends.items():
        mean = np.append(0, curves[name].mean(axis=0))
        half = np.append(0, np.nan_to_num(margin(curves[name])))
        axes.plot(rounds, mean, label=f"{label(name)}: {number(end, 3)}", **styles[name])
        axes.fill_between(
            rounds, mean - half, mean + half, color=styles[name]["color"], alpha=0.15, lw=0
        )
    worst = sorted(ends.values())[::-1]
    if len(worst) > 3 and worst[0] > 2.5 * worst[1] > 0:
        lowest = min(curve.mean(axis=0).min() for curve in curves.values())
        axes.set_ylim(min(1.1 * lowest, 0), 1.35 * worst[1])
    against = "each round's best action" if tracking else "the best action"
    axes.set(xlabel="round", ylabel=f"regret against {against}", xlim=(0, rounds[-1]))
    axes.legend(loc="upper left", frameon=True, edgecolor="none", framealpha=0.8)
    _tidy(axes.xaxis, axes.yaxis)


def panels(
    drawn: Figure, titles: Sequence[str], columns: int = 2, sharey: bool = False
) -> list[Axes]:
    columns = min(columns, len(titles))
    grid = drawn.subplots(
        math.ceil(len(titles) / columns), columns, squeeze=False, sharey=sharey
    ).ravel()
    for axes, title in itertools.zip_longest(grid, titles):
        axes.remove() if title is None else axes.set_title(label(title))
    return list(grid[: len(titles)])


def panel_size(count: int) -> tuple[float, float]:
    return (8.5, 4.8) if count == 1 else (11.5, 4.3 * math.ceil(count / 2))


def curve_panels(target: PathLike, comparisons: Mapping[str, Comparison]) -> None:
    with figure(target, panel_size(len(comparisons))) as drawn:
        for axes, comparison in zip(
            panels(drawn, list(comparisons)), comparisons.values(), strict=True
        ):
            regret_curves(axes, comparison)


def sweep(axes: Axes, lines: Mapping[str, Floats], across: str, up: str) -> None:
    """Draw lines whose rows are (x, y, low, high), on logarithmic axes where the values allow."""
    styles = _styles(list(lines))
    for name, rows in lines.items():
        x, y, low, high = rows[rows[:, 0].argsort()].T
        axes.plot(x, y, marker="o", markersize=4, label=label(name), **styles[name])
        axes.fill_between(
            x,
            np.maximum(low, y / 10 if y.min() > 0 else low),
            high,
            color=styles[name]["color"],
            alpha=0.15,
            lw=0,
        )
    values = np.vstack(list(lines.values()))
    wide = [v.min() > 0 and v.max() > 8 * v.min() for v in values.T[:2]]
    axes.set(xscale="log" if wide[0] else "linear", yscale="log" if wide[1] else "linear")
    axes.set(xlabel=label(across), ylabel=up)
    if len(ticks := np.unique(values[:, 0])) <= 8:
        axes.set_xticks(ticks)
    axes.legend()
    _tidy(axes.xaxis, axes.yaxis)


def final_spread(axes: Axes, comparison: Comparison) -> None:
    names, styles = comparison.ranking()[::-1], _styles(list(comparison.curves))
    for row, name in enumerate(names):
        values = comparison.curves[name][:, -1]
        shown = values[:300]
        axes.scatter(
            shown,
            row + np.linspace(-0.25, 0.25, len(shown)),
            9,
            styles[name]["color"],
            alpha=0.5,
            lw=0,
        )
        axes.plot([np.median(values)] * 2, [row - 0.35, row + 0.35], color="black", lw=1)
    axes.set_yticks(range(len(names)), list(map(label, names)))
    axes.set_xlabel("final regret of each run, and the median")
    _tidy(axes.xaxis)


def paired_differences(axes: Axes, comparison: Comparison) -> None:
    names, styles = comparison.ranking()[::-1], _styles(list(comparison.curves))
    for row, name in enumerate(names):
        behind = comparison.behind(name)
        half = np.nan_to_num(margin(behind))
        axes.errorbar(
            behind.mean(), row, xerr=half, fmt="o", capsize=3, color=styles[name]["color"]
        )
    axes.axvline(0, color="black", lw=0.8)
    axes.set_yticks(range(len(names)), list(map(label, names)))
    axes.set_xlabel("regret above the winner's in the same run, with 95% interval")
    _tidy(axes.xaxis)


def action_shares(drawn: Figure, comparison: Comparison) -> None:
    """Stack the most played actions' shares over time, in a panel for each policy."""
    names, spans = comparison.ranking(), np.diff(comparison.rounds, prepend=0)
    played = np.sum([spans @ shares for shares in comparison.shares.values()], axis=0)
    top = played.argsort()[::-1][:_MOST_ACTIONS]
    titles = [*(label(comparison.actions[arm]) for arm in top), "others"][: len(played)]
    for axes, name in zip(panels(drawn, names, 3, sharey=True), names, strict=True):
        shares = comparison.shares[name][:, top].T
        layers = [*shares, 1 - shares.sum(axis=0)][: len(titles)]
        stack = axes.stackplot(
            comparison.rounds,
            layers,
            colors=[*_COLOURS[:_MOST_ACTIONS], "#dddddd"],
            lw=0,
            step="pre",
        )
        axes.set(xlim=(0, comparison.rounds[-1]), ylim=(0, 1))
        axes.locator_params(axis="x", nbins=3)
        _tidy(axes.xaxis)
    drawn.legend(stack, titles, loc="outside lower center", ncols=4)
