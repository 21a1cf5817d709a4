"""`evaluate`: would another policy have done better on this log?"""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from regretless.base.arrays import Floats, as_range
from regretless.formats.log import Log
from regretless.live import Agent
from regretless.offline import regression, replay, targets
from regretless.offline.intervals import Estimate, Weighted
from regretless.policies import Policy, Uniform
from regretless.policies.own import is_policy
from regretless.report.text import Text, number

# Fewer effective rows than this say little, whatever the interval.
_FEWEST_ROWS = 30


class CannotEvaluate(ValueError):
    """The log holds no evidence about most of what the target would do."""


def evaluate(
    log: Log,
    target: object = None,
    *,
    reward_range: tuple[float, float] | None = None,
    bandwidth: float | None = None,
) -> "Evaluation":
    """Estimate the mean reward that a target would have earned.

    The target is one of:

    - a fixed rule: an action, a dict from actions to probabilities, a function from a context to
      either, or an array with an action or a row of probabilities for each row of the log. With
      continuous actions the rule plays uniformly within `bandwidth` of its action;
    - a trained `Agent`, which is not changed, and is scored only on rows it did not learn from;
    - a policy, which starts from nothing and learns as it replays the log;
    - None, for the actions that a VW `--eval` file names.

    The intervals take rewards to lie in `reward_range`, by default the range in the log.
    """
    if not isinstance(log, Log):
        raise TypeError(f"evaluate takes a log from rl.read_log, not a {type(log).__name__}")
    if log.probabilities is None:
        raise CannotEvaluate("the log has no probabilities; name their column with probability=")
    notes: tuple[str, ...] = ()
    if isinstance(target, Agent):
        agent = target.copy()
        fresh, notes = replay.unseen_rows(log, agent)
        if not fresh.any():
            raise CannotEvaluate(
                "the agent has learnt from every row of this log; evaluate it on later rows, or "
                "pass its policy, to be replayed from the start"
            )
        log = log if fresh.all() else log[fresh]
        plan = replay.play_along(log, agent.learner, learns=False)
    elif isinstance(target, Uniform):
        plan = targets.uniform(log)
    elif isinstance(target, Policy | type) or is_policy(target):
        agent = Agent(target, log.space, seed=0, losses=log.losses, reward_range=reward_range)
        plan = replay.play_along(log, agent.learner, learns=True)
    elif target is None:
        if log.evaluated is None:
            raise ValueError("give a target: a policy, an agent, an action or a rule")
        plan = targets.of_arms(log, log.evaluated)
    else:
        plan = targets.fixed(log, target, bandwidth)
    return Evaluation(log, plan, as_range(reward_range), notes)


class Evaluation:
    """Estimates of the target's mean reward. For a log of losses they are minus the mean loss.

    `ips` is unbiased, `snips` steadier, and `dr` steadier still where contexts predict rewards.
    `difference` is `snips` less `logged`, the log's own mean. `missing_support` is the share of
    the target's play that the log shows no sign of covering; the intervals widen to allow for it.
    `reliable` is False if that share is large or the rows are few, and `notes` then says so.
    """

    def __init__(
        self,
        log: Log,
        target: targets.Target,
        bounds: tuple[float, float] | None,
        notes: tuple[str, ...],
    ) -> None:
        assert log.probabilities is not None
        self._log, self._target, self.rows = log, target, len(log)
        self._probabilities = (
            log.probabilities if log.weights is None else log.probabilities / log.weights
        )
        count = float(len(log) if log.weights is None else log.weights.sum())
        if bounds is not None and log.losses:
            bounds = -bounds[1], -bounds[0]
        self._rows = rows = Weighted(
            target.chances, self._probabilities, log.rewards, count, bounds
        )
        if rows.sums.lowest < rows.low or rows.sums.highest > rows.high:
            raise ValueError("the log has rewards outside reward_range")
        if rows.sums.weight == 0:
            raise CannotEvaluate("no overlap: the target never takes the action that was logged")
        certain = target.missing(log)
        if certain > 0.5 or (certain > 1e-9 and log.probabilities.min() >= 1):
            raise CannotEvaluate(
                f"no overlap: {certain:.0%} of the target's choices had no chance in the log, as "
                "when logging is deterministic; log with a policy that explores, or with a floor"
            )
        self.missing_support = (
            max(certain, rows.shortfall / count)
            if certain > 1e-9 or rows.shortfall > 1e-9 * count
            else 0.0
        )
        rows.unseen = max(rows.unseen, certain * count)
        self.effective_sample_size = rows.sums.weight**2 / rows.sums.weight_squares
        self.ips, self.snips = rows.ips(), rows.snips()
        warnings = []
        if self.missing_support > 0.01:
            warnings.append(
                f"The log does not cover about {self.missing_support:.0%} of the target's choices."
            )
        if self.effective_sample_size < _FEWEST_ROWS:
            warnings.append(f"The estimates rest on about {self.effective_sample_size:.0f} rows.")
        self.reliable = not warnings
        if log.full_support is not None and not log.full_support.all():
            warnings.append(
                f"In {1 - log.full_support.mean():.0%} of rows, some action may have had no chance."
            )
        self.notes = (*log.notes, *notes, *target.notes, *warnings)

    @cached_property
    def logged(self) -> float:
        return float(np.average(self._log.rewards, weights=self._log.weights))

    def _parts(self) -> tuple[Floats, Floats | float]:
        """Return each row's importance weight, and how many rows it stands for."""
        copies = 1.0 if self._log.weights is None else self._log.weights
        return self._target.chances / self._probabilities, copies

    @cached_property
    def dr(self) -> Estimate:
        direct, fitted = regression.predictions(self._log, self._target)
        weights, copies = self._parts()
        terms = copies * direct + weights * (self._log.rewards - fitted)
        value = float(terms.sum()) / self._rows.count
        return self._rows.corrected(value, terms - copies * value, float(direct.mean()))

    @cached_property
    def difference(self) -> Estimate:
        (weights, copies), rewards, rows = self._parts(), self._log.rewards, self._rows
        own = weights * (rewards - self.snips.value) * rows.count / rows.sums.weight
        below, above = rows.around(own - copies * (rewards - self.logged), self.snips.value)
        value = self.snips.value - self.logged
        return Estimate(
            value,
            max(value - below, rows.low - rows.high),
            min(value + above, rows.high - rows.low),
        )

    def verdict(self) -> str:
        if not self.reliable:
            return "This log cannot answer with confidence."
        if self.difference.low > 0 or self.difference.high < 0:
            how = "better" if self.difference.low > 0 else "worse"
            return f"The target would have done {how} than the logging policy."
        return "The difference from the logging policy is within the noise."

    def summary(self) -> Text:
        sign = -1 if self._log.losses else 1
        named = {
            "IPS": self.ips,
            "SNIPS": self.snips,
            "doubly robust": self.dr,
            "SNIPS less the log's mean": self.difference,
        }
        rows = [
            [
                name,
                *(number(x, 5) for x in (sign * e.value, *sorted((sign * e.low, sign * e.high)))),
            ]
            for name, e in named.items()
        ]
        what = "mean loss" if self._log.losses else "mean reward"
        title = (
            f"{self.rows:,} rows with a {what} of {number(sign * self.logged, 5)}. "
            f"Effective sample size {self.effective_sample_size:,.1f}."
        )
        return Text(
            title, ["estimate", what, "95% from", "to"], rows, [self.verdict(), *self.notes]
        )

    def to_dict(self) -> dict[str, Any]:
        estimates = {
            n: dataclasses.asdict(getattr(self, n)) for n in ("ips", "snips", "dr", "difference")
        }
        others = "rows", "logged", "effective_sample_size", "missing_support", "reliable", "notes"
        return (
            estimates
            | {name: getattr(self, name) for name in others}
            | {"losses": self._log.losses}
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
