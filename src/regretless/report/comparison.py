"""Which policy won, and by how much beside the noise."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.report.text import Text, number, with_error

Measure = Literal["regret", "tracking_regret"]


def standard_error(values: Floats) -> Floats | np.float64:
    """Return the standard error of the mean over the first axis; NaN for a single run."""
    if len(values) < 2:
        return np.full(values.shape[1:], math.nan)[()]
    deviation: Floats | np.float64 = values.std(axis=0, ddof=1)
    return deviation / math.sqrt(len(values))


def margin(values: Floats) -> Floats | np.float64:
    """Return the half-width of the 95% Student interval for the mean."""
    from scipy.special import stdtrit

    return stdtrit(max(len(values) - 1, 1), 0.975) * standard_error(values)


@dataclass(frozen=True)
class Comparison:
    """Policies that met the same luck, so that their runs can be compared in pairs."""

    rounds: Ints
    curves: dict[str, Floats]
    tracking_curves: dict[str, Floats]
    mean_reward: dict[str, Floats]
    shares: dict[str, Floats]
    actions: list[str]
    losses: bool

    def drifts(self) -> bool:
        """Return whether the best action changes, so that the two regrets differ."""
        name = next(iter(self.curves))
        return not np.allclose(self.curves[name][:, -1], self.tracking_curves[name][:, -1], atol=0)

    def ranking(self) -> list[str]:
        return sorted(self.curves, key=lambda name: self.curves[name][:, -1].mean())

    def behind(self, name: str) -> Floats:
        """Return each run's regret, less the winner's in the same run."""
        return self.curves[name][:, -1] - self.curves[self.ranking()[0]][:, -1]

    def close_rivals(self) -> list[str]:
        """Return the policies whose distance from the winner could be noise."""
        behind = {name: self.behind(name) for name in self.ranking()[1:]}
        return [name for name, gaps in behind.items() if not gaps.mean() > margin(gaps)]

    def lead_is_clear(self) -> bool:
        return len(self.curves) > 1 and not self.close_rivals()

    def verdict(self) -> str:
        ranking = self.ranking()
        if len(ranking) == 1:
            return ""
        lead = self.behind(ranking[1])
        start = f"{ranking[0]} won, with {number(lead.mean(), 3)} less regret than {ranking[1]}"
        if len(lead) == 1:
            return f"{start}. One run cannot tell that from noise."
        half = float(margin(lead))
        low, high = lead.mean() - half, lead.mean() + half
        start += f" (95% interval {number(low, 3)} to {number(high, 3)})."
        if self.lead_is_clear():
            return f"{start}\nThe lead exceeds the noise."
        rivals = ", ".join(self.close_rivals())
        return f"{start}\nIts lead over {rivals} is within the noise; more runs may settle it."

    def summary(self) -> Text:
        def mean(values: Floats) -> str:
            return with_error(values.mean(), float(standard_error(values)))

        drifts = self.drifts()
        header = [
            "policy",
            "mean loss" if self.losses else "mean reward",
            "regret",
            "5%",
            "50%",
            "95%",
        ]
        rows = []
        for name in self.ranking():
            regret = self.curves[name][:, -1]
            row = [name, mean(self.mean_reward[name] * (-1 if self.losses else 1)), mean(regret)]
            row += [number(value, 3) for value in np.quantile(regret, [0.05, 0.5, 0.95])]
            rows.append(row + [mean(self.tracking_curves[name][:, -1])] * drifts)
        title = f"{self.rounds[-1]:,} rounds, {len(regret):,} runs. Means ± one standard error, "
        notes = self.verdict().splitlines()
        if drifts:
            header.append("tracking regret")
            notes.append(
                "Regret is against the best single action; tracking regret, each round's best."
            )
        return Text(title + "and quantiles of regret.", header, rows, notes)
