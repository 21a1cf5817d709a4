"""What a simulation found."""

import io
import json
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.base.files import PathLike, write_atomically
from regretless.base.version import __version__
from regretless.report.comparison import Comparison, Measure, standard_error
from regretless.report.text import Text
from regretless.simulation.block import Block
from regretless.spaces.arms import Finite
from regretless.spaces.space import Task

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Each dict maps a policy's name to an array with one row, or one number, for each run.

    `regret` is against the best fixed action in hindsight and `tracking_regret` against each
    round's best. `mean_reward` is per round, and minus the mean loss where `losses` is set.
    `curves` and `tracking_curves` hold the regrets after each of `rounds`. `shares` holds the
    share of each of `actions` between those rounds, over all runs.
    """

    BY_POLICY: ClassVar = ("curves", "tracking_curves", "mean_reward", "shares", "diagnostics")

    rounds: Ints
    curves: dict[str, Floats]
    tracking_curves: dict[str, Floats]
    mean_reward: dict[str, Floats]
    shares: dict[str, Floats]
    diagnostics: dict[str, dict[str, Floats]]
    actions: tuple[Hashable, ...]
    losses: bool
    settings: dict[str, Any]

    @classmethod
    def gather(
        cls, blocks: dict[str, list[Block]], rounds: Ints, task: Task, settings: dict[str, Any]
    ) -> "Result":
        actions = tuple(task.space.actions) if isinstance(task.space, Finite) else ()
        result = cls(rounds, {}, {}, {}, {}, {}, actions, task.losses, settings)
        for name, group in blocks.items():
            curves = np.concatenate([block.curves for block in group])
            result.curves[name], result.tracking_curves[name] = np.moveaxis(curves, 2, 0).copy()
            result.mean_reward[name] = np.concatenate([b.rewards for b in group]) / rounds[-1]
            pulls = np.sum([block.pulls for block in group], axis=0)
            result.shares[name] = pulls / (np.diff(rounds, prepend=0)[:, None] * len(curves))
            reports = [report for block in group for report in block.diagnostics]
            result.diagnostics[name] = {k: np.array([r[k] for r in reports]) for k in reports[0]}
        return result

    @classmethod
    def merge(cls, results: list["Result"]) -> "Result":
        """Join the results of different policies on the same problem and settings."""
        joined: dict[str, Any] = {
            name: {k: v for result in results for k, v in getattr(result, name).items()}
            for name in cls.BY_POLICY
        }
        policies = {k: v for result in results for k, v in result.settings["policies"].items()}
        return replace(results[0], **joined, settings=results[0].settings | {"policies": policies})

    @property
    def regret(self) -> dict[str, Floats]:
        return {name: curve[:, -1] for name, curve in self.curves.items()}

    @property
    def tracking_regret(self) -> dict[str, Floats]:
        return {name: curve[:, -1] for name, curve in self.tracking_curves.items()}

    def comparison(self) -> Comparison:
        return Comparison(
            self.rounds,
            self.curves,
            self.tracking_curves,
            self.mean_reward,
            self.shares,
            [str(action) for action in self.actions],
            self.losses,
        )

    def summary(self) -> Text:
        """Return a table of the policies, best first, and whether the lead exceeds the noise."""
        return self.comparison().summary()

    def plot(self, path: PathLike | None = None, measure: Measure | None = None) -> "Figure":
        """Draw regret over time. The path's ending picks PNG, SVG or PDF.

        `measure` is "regret" or "tracking_regret"; by default the latter where the two differ.
        """
        from regretless.report import plots

        with plots.figure(path) as figure:
            plots.regret_curves(figure.add_subplot(), self.comparison(), measure)
        return figure

    def report(self, path: PathLike, command: str | None = None) -> None:
        """Write one self-contained HTML page. `command` is shown as the way to reproduce it."""
        from regretless.report import page

        sections = {"": self.comparison()}
        write_atomically(path, page.render(sections, command, self.settings).encode())

    def to_dict(self) -> dict[str, Any]:
        """Return the means over runs, their standard errors and quantiles, as JSON-ready data."""
        policies: dict[str, dict[str, object]] = {name: {} for name in self.curves}
        for measure in ("regret", "tracking_regret", "mean_reward"):
            for name, values in getattr(self, measure).items():
                error = standard_error(values)
                quantiles = np.quantile(values, [0.05, 0.5, 0.95]).tolist()
                policies[name] |= {
                    measure: float(values.mean()),
                    f"{measure}_se": float(error) if len(values) > 1 else None,
                    f"{measure}_quantiles": dict(zip(("5%", "50%", "95%"), quantiles, strict=True)),
                }
        for name, found in self.diagnostics.items():
            policies[name] |= {key: float(values.mean()) for key, values in found.items()}
            policies[name]["settings"] = self.settings["policies"][name]
        comparison = self.comparison()
        return self.settings | {
            "version": __version__,
            "losses": self.losses,
            "winner": comparison.ranking()[0],
            "lead_exceeds_noise": comparison.lead_is_clear(),
            "policies": policies,
        }

    def to_frame(self) -> "pl.DataFrame":
        """Return a tidy Polars frame with a row for each policy and run."""
        import polars as pl

        shared = {key: self.settings[key] for key in ("horizon", "seed", "delay", "batch")}
        shared |= {
            "version": __version__,
            "reward_range": json.dumps(self.settings["reward_range"]),
            "problem_settings": json.dumps(self.settings["problem"]),
        }
        frames = [
            pl.DataFrame(
                {
                    "policy": name,
                    "run": np.arange(len(curve)),
                    "regret": curve[:, -1],
                    "tracking_regret": self.tracking_curves[name][:, -1],
                    "mean_reward": self.mean_reward[name],
                    **self.diagnostics[name],
                    **shared,
                    "policy_settings": json.dumps(self.settings["policies"][name]),
                }
            )
            for name, curve in self.curves.items()
        ]
        return pl.concat(frames, how="diagonal_relaxed")

    def save(self, path: PathLike) -> None:
        """Write `to_frame` as Parquet."""
        save_frame(self.to_frame(), path)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        from regretless.report import page

        return page.fragment(self.comparison())


def check_parquet(path: PathLike) -> None:
    if not str(path).lower().endswith(".parquet"):
        raise ValueError(f"results are saved as Parquet; name the file *.parquet, not {path}")


def save_frame(frame: "pl.DataFrame", path: PathLike) -> None:
    check_parquet(path)
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    write_atomically(path, buffer.getvalue())
