"""Labelled tables played as bandits: only the chosen action's reward is revealed."""

import functools
import math
from dataclasses import KW_ONLY
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretless.base.arrays import ArraySetting, Floats, Ints, as_floats
from regretless.base.settings import Checked, Fraction
from regretless.features.encoder import encode_table
from regretless.numerics.jit import kernels
from regretless.numerics.random import Key, uniform
from regretless.numerics.state import Scalars
from regretless.problems.problem import Draw, Instance, Problem
from regretless.spaces.arms import Arms
from regretless.spaces.box import Interval
from regretless.spaces.space import Space, Task


class FromTable(Problem):
    """`features` is an array (NaN means missing), a data frame or a list of dicts."""

    features: Any
    shuffle = True  # Not annotated, since subclasses put this setting after their own.

    def check_features(self, rows: int) -> None:
        matrix, *tokens = encode_table(self.features, with_tokens=True)
        self._set("features", matrix)
        self._set("_tokens", tokens)
        if len(self.features) != rows or not self.features.size:
            raise ValueError(f"{rows} rows of features are needed, not shape {self.features.shape}")

    def task(self, space: Space, reward_range: tuple[float, float] | None = None) -> Task:
        tokens, vocabulary = vars(self)["_tokens"]
        columns = self.features.shape[1] - tokens
        return Task(space, columns, reward_range, tokens=tokens, vocabulary=vocabulary)

    @property
    def horizon(self) -> int:
        return len(self.features)

    @property
    def models(self) -> None:
        return None

    def order(self, rng: np.random.Generator) -> Ints:
        rows = len(self.features)
        return rng.permutation(rows) if self.shuffle else np.arange(rows)


class Classification(FromTable):
    """Guess each row's label, and learn only whether the guess was right.

    The reward is 1 for a right guess and 0 for a wrong one, reversed with chance `flip`.
    """

    labels: Checked[ArrayLike]
    shuffle: bool = True
    _: KW_ONLY
    flip: Fraction = 0.0

    def check(self) -> None:
        labels = np.asarray(self.labels)
        if labels.ndim != 1:
            raise ValueError(f"labels must be one column, not of shape {labels.shape}")
        if labels.dtype == object or labels.dtype.kind == "f":
            for row, label in enumerate(labels.tolist()):
                if label is None or not isinstance(label, str | int | float) or label != label:
                    raise ValueError(f"labels[{row}] is {label!r}; every row needs a label")
        self._set("labels", labels.astype(str) if labels.dtype == object else labels.copy())
        self.check_features(len(labels))

    @functools.cached_property
    def classes(self) -> tuple[Arms, Ints]:
        names, codes = np.unique(self.labels, return_inverse=True)
        return Arms(names), codes.astype(np.int64)

    def instances(self, horizon: int) -> Draw:
        self.refuse_beyond_data(horizon)
        space, codes = self.classes
        task = self.task(space, (0.0, 1.0))
        return lambda rng: Instance(
            task, Labels(self.features, codes, self.order(rng), _Position(), self.flip)
        )


class _Position(Scalars):
    row: int = 0


@kernels
class Labels(NamedTuple):
    features: Floats
    codes: Ints
    order: Ints
    v: _Position
    flip: float

    def begin(self, t: int, key: Key) -> Floats:
        self.v.row = self.order[t]
        context: Floats = self.features[self.v.row]
        return context

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        right = arm == self.codes[self.v.row]
        mean = 1.0 - self.flip if right else self.flip
        return 1.0 * (right != (uniform(key) < self.flip)), max(self.flip, 1.0 - self.flip) - mean

    def hindsight(self, rounds: int) -> float:
        return 0.0


class Regression(FromTable):
    """Guess each row's number, and learn only the reward -|guess - target|.

    Guesses lie between the smallest and the largest target, unless `bounds` says otherwise. The
    "lopsided" `shape` makes guessing too high cost three times as much, and "bell" pays a Gaussian
    of the error, a tenth of the interval wide.
    """

    targets: ArraySetting
    shuffle: bool = True
    _: KW_ONLY
    shape: Literal["distance", "lopsided", "bell"] = "distance"
    bounds: tuple[float, float] | None = None

    def check(self) -> None:
        self._set("targets", as_floats(self.targets, "targets", 1))
        self.check_features(len(self.targets))

    def instances(self, horizon: int) -> Draw:
        self.refuse_beyond_data(horizon)
        space = Interval(*(self.bounds or (self.targets.min(), self.targets.max())))
        task = self.task(space)
        over = 3.0 if self.shape == "lopsided" else 1.0
        bell = (space.high - space.low) / 10 if self.shape == "bell" else 0.0
        settings = (space.low, space.high, over, bell)
        return lambda rng: Instance(
            task, Targets(self.features, self.targets, self.order(rng), _Position(), *settings)
        )


@kernels
class Targets(NamedTuple):
    features: Floats
    targets: Floats
    order: Ints
    v: _Position
    low: float
    high: float
    over: float
    bell: float

    def reward(self, guess: float) -> float:
        error = guess - self.targets[self.v.row]
        if self.bell > 0.0:
            return math.exp(-0.5 * (error / self.bell) ** 2)
        return float(min(error, -self.over * error))

    def begin(self, t: int, key: Key) -> Floats:
        self.v.row = self.order[t]
        context: Floats = self.features[self.v.row]
        return context

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        reward = self.reward(point[0])
        return reward, self.reward(min(max(self.targets[self.v.row], self.low), self.high)) - reward

    def hindsight(self, rounds: int) -> float:
        return 0.0
