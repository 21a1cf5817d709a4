"""A study file, checked and expanded into cells."""

import itertools
import math
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regretless.base import limits
from regretless.base.files import PathLike
from regretless.base.settings import unknown
from regretless.simulation.driver import Job, prepare
from regretless.studies.specs import Call, build_policy, build_problem, parse

#: Settings of `simulate`. A list of values is an axis of the grid.
_AXES: dict[str, Any] = {
    "horizon": None,
    "runs": 20,
    "seed": 0,
    "delay": 0,
    "batch": 1,
    "floor": 0.0,
}
_KEYS = (*_AXES, "problems", "policies", "reward_range", "output", "plot", "plot_against")


@dataclass(frozen=True)
class Cell:
    """One policy on one problem. `grid` has the value of each axis, and `family` omits them."""

    family: str
    scenario: str
    policy: str
    grid: dict[str, Any]
    job: Job


@dataclass(frozen=True)
class Plan:
    text: str
    cells: list[Cell]
    output: Path
    plot: Path | None
    plot_against: str | None


def _combinations(grid: object) -> Iterator[dict[str, Any]]:
    if not isinstance(grid, dict) or not all(isinstance(v, list) and v for v in grid.values()):
        raise ValueError(f"a grid gives each setting a list of values, unlike {grid!r}")
    limits.check(math.prod(map(len, grid.values())), limits.STUDY_CELLS, "cells in a grid")
    return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))


def _titled(name: str, settings: dict[str, object]) -> str:
    return f"{name} [{', '.join(f'{k}={v}' for k, v in settings.items())}]" if settings else name


def _entries(study: dict[str, object], key: str) -> list[tuple[str, dict[str, object], Call]]:
    """Return each entry's name, grid point and call. It is a string, or a table with `type`."""
    items = study.get(key)
    if not isinstance(items, list) or not items:
        raise ValueError(f'the study needs a list of {key}, as in {key} = ["..."] or [[{key}]]')
    entries = []
    for item in items:
        table = dict(item) if isinstance(item, dict) else {"type": item}
        if not isinstance(table.get("type"), str):
            stray = [name for name in table if name not in ("type", "label", "grid")]
            raise (
                unknown(f"key in {key}:", stray[0], ["type"])
                if stray
                else ValueError(f"each of {key} needs a type")
            )
        for inner, value in table.items():
            if isinstance(value, dict) and inner != "grid":
                raise unknown(f"table in {key}:", inner, ["grid"])
        spelt, grid = table.pop("type"), table.pop("grid", {})
        call, name = parse(spelt), table.pop("label", None)
        for point in _combinations(grid):
            keywords = call.keywords | table | point
            entries.append(
                (
                    str(name or _titled(spelt, table)),
                    point,
                    Call(call.name, call.arguments, keywords),
                )
            )
    titles = [_titled(name, point) for name, point, _ in entries]
    if len(set(titles)) < len(titles):
        raise ValueError(f"two {key} have the same name; give one a label")
    return entries


def read_study(path: PathLike) -> Plan:
    """Everything is checked before anything runs. Paths are relative to the file."""
    path = Path(path)
    limits.check(path.stat().st_size, 10**7, "bytes in a study")
    try:
        text = path.read_text(encoding="utf-8-sig")
        study = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a TOML file: {error}") from None
    for key in study:
        if key not in _KEYS:
            raise unknown("key in the study:", key, _KEYS)
    axes = {key: study[key] for key in _AXES if isinstance(study.get(key), list)}
    fixed = {key: study.get(key, default) for key, default in _AXES.items()}
    problems, policies = _entries(study, "problems"), _entries(study, "policies")
    settings = list(_combinations(axes))
    limits.check(
        len(problems) * len(policies) * len(settings), limits.STUDY_CELLS, "cells in a study"
    )
    cells = []
    for family, point, call in problems:
        problem = build_problem(call, path.parent)
        named = {_titled(n, p): build_policy(c, problem, path.parent) for n, p, c in policies}
        for setting in settings:
            job = prepare(problem, named, reward_range=study.get("reward_range"), **fixed | setting)
            for (name, policy), (_, own, _) in zip(job.policies.items(), policies, strict=True):
                policy.start(job.first.task)
                scenario = _titled(family, point | setting)
                cells.append(Cell(family, scenario, name, own | point | setting, job.only(name)))
    against = study.get("plot_against")
    for cell in cells if against is not None else ():
        if not isinstance(cell.grid.get(str(against)), int | float):
            raise unknown("numeric axis for plot_against:", against, cell.grid)
    plot = path.parent / str(study["plot"]) if "plot" in study else None
    output = path.parent / str(study.get("output", f"{path.stem}.parquet"))
    return Plan(text, cells, output, plot, against)
