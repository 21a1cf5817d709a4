"""Running a study, and keeping each finished cell so that it never runs twice."""

import dataclasses
import hashlib
import json
import re
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from regretless.base import packing
from regretless.base.files import PathLike, write_atomically
from regretless.base.settings import describe
from regretless.numerics import fingerprint
from regretless.report.comparison import Comparison, margin
from regretless.simulation import Result
from regretless.simulation.driver import run_jobs
from regretless.simulation.result import check_parquet, save_frame
from regretless.spaces.arms import as_name
from regretless.studies.plan import Cell, Plan, read_study

if TYPE_CHECKING:
    import polars as pl
    from distributed import Client


@dataclass(frozen=True, repr=False)
class Study:
    """`results` has a `Result` for each problem and combination of settings.

    `reused` counts the cells that were found on disk.
    """

    plan: Plan
    cells: list[Result]
    reused: int

    @property
    def results(self) -> dict[str, Result]:
        groups: dict[str, list[Result]] = {}
        for cell, result in zip(self.plan.cells, self.cells, strict=True):
            groups.setdefault(cell.scenario, []).append(result)
        return {scenario: Result.merge(group) for scenario, group in groups.items()}

    def _comparisons(self) -> dict[str, Comparison]:
        return {scenario: result.comparison() for scenario, result in self.results.items()}

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each run of each cell, with a column for each axis of the grid."""
        import polars as pl

        frames = []
        for cell, result in zip(self.plan.cells, self.cells, strict=True):
            frame = result.to_frame()
            axes = {
                k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in cell.grid.items()
            }
            axes = {k: pl.lit(v) for k, v in axes.items() if k not in frame}
            frames.append(frame.select(pl.lit(cell.family).alias("problem"), pl.all(), **axes))
        return pl.concat(frames, how="diagonal_relaxed")

    def plot(self, path: PathLike) -> None:
        """Draw regret over time, or final regret against the study's `plot_against` axis."""
        from regretless.report import plots

        across = self.plan.plot_against
        if across is None:
            plots.curve_panels(path, self._comparisons())
            return
        lines: dict[str, dict[str, list[tuple[object, float, float, float]]]] = {}
        for cell, result in zip(self.plan.cells, self.cells, strict=True):
            panel, line = (_without(across, title) for title in (cell.scenario, cell.policy))
            regret = result.regret[cell.policy]
            mean, half = regret.mean(), np.nan_to_num(margin(regret))
            lines.setdefault(panel, {}).setdefault(line, []).append(
                (cell.grid[across], mean, mean - half, mean + half)
            )
        with plots.figure(path, plots.panel_size(len(lines))) as figure:
            for axes, group in zip(
                plots.panels(figure, list(lines), sharey=True), lines.values(), strict=True
            ):
                plots.sweep(
                    axes,
                    {name: np.array(rows) for name, rows in group.items()},
                    across,
                    "final regret",
                )

    def report(self, path: PathLike, command: str | None = None) -> None:
        from regretless.report import page

        write_atomically(path, page.render(self._comparisons(), command, self.plan.text).encode())

    def __repr__(self) -> str:
        from regretless.report.text import plain

        return "\n\n".join(f"== {plain(title)}\n{result}" for title, result in self.results.items())


def _without(axis: str, title: str) -> str:
    title = re.sub(rf"(?<=[\[ ]){re.escape(axis)}=[^,\]]*(, )?", "", title)
    return title.replace(", ]", "]").removesuffix(" []")


def _file(folder: Path, cell: Cell) -> Path:
    """Name a cell by all that decides its numbers, this package's code included."""
    settings = cell.job.settings()
    settings["policies"] = [describe(policy) for policy in cell.job.policies.values()]
    key = json.dumps([settings, fingerprint.FINGERPRINT], sort_keys=True)
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.cell"


def _load(file: Path, cell: Cell) -> Result | None:
    try:
        fields = packing.unpack(file.read_bytes(), str(file))
    except (FileNotFoundError, ValueError):
        return None
    for name in Result.BY_POLICY:  # The policy may have been renamed since.
        fields[name] = {cell.policy: next(iter(fields[name].values()))}
    fields.update(actions=as_name(fields["actions"]), settings=cell.job.settings())
    return Result(**fields)


def run_study(
    path: PathLike,
    *,
    output: PathLike | None = None,
    workers: int | None = None,
    executor: "Executor | Client | None" = None,
    progress: bool | None = None,
) -> Study:
    """Run a study file, write its Parquet table and any plot, and return the results.

    Finished cells are kept in a folder beside the table, so a study that was interrupted or
    changed runs only what is missing. With `output`, the plot goes to that table's folder too.
    """
    plan = read_study(path)
    if output is not None:
        plot = plan.plot and Path(output).with_name(plan.plot.name)
        plan = dataclasses.replace(plan, output=Path(output), plot=plot)
    check_parquet(plan.output)
    if plan.plot is not None:
        from regretless.report.plots import file_format

        file_format(plan.plot)
    folder = plan.output.with_suffix(".cells")
    folder.mkdir(parents=True, exist_ok=True)
    files = [_file(folder, cell) for cell in plan.cells]
    found = map(_load, files, plan.cells) if fingerprint.holds() else []
    results = {index: result for index, result in enumerate(found) if result is not None}
    missing = [index for index in range(len(files)) if index not in results]
    jobs = [plan.cells[index].job for index in missing]
    for index, result in zip(missing, run_jobs(jobs, workers, executor, progress), strict=True):
        results[index] = result
        if fingerprint.holds():  # Asked again, since running may import more.
            fields = {k: v for k, v in vars(result).items() if k != "settings"}
            write_atomically(files[index], packing.pack(fields))
    study = Study(plan, [results[index] for index in sorted(results)], len(files) - len(missing))
    save_frame(study.to_frame(), plan.output)
    if plan.plot is not None:
        study.plot(plan.plot)
    return study
