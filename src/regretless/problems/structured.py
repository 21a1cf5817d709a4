"""Problems whose truth is a row of a known table."""

import functools
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from regretless.base import limits
from regretless.base.arrays import ArraySetting, Floats, Numbers, as_count, as_floats
from regretless.base.settings import ArmCount, Checked, NonNegative
from regretless.models import FiniteClass
from regretless.problems.arms import GAUSSIAN, table_instances
from regretless.problems.problem import Draw, Instance, Problem
from regretless.spaces.arms import Arms
from regretless.spaces.space import Task


class FromClass(Problem):
    """Subclasses have `table`, `truth` and `sigma`."""

    losses = False  # Not annotated, or it would be a setting of every subclass.

    if TYPE_CHECKING:

        @property
        def table(self) -> Floats: ...

        @property
        def truth(self) -> ArrayLike | None: ...

        @property
        def sigma(self) -> float: ...

    @functools.cached_property
    def models(self) -> FiniteClass:
        return FiniteClass(self.table, self.sigma or None)

    def instances(self, horizon: int) -> Draw:
        table, truth = self.models.table, self.truth
        task = Task(Arms(table.shape[1]), losses=self.losses)

        def draw(rng: np.random.Generator) -> Instance:
            row = rng.integers(len(table)) if truth is None else truth
            means = table[row] if isinstance(row, int | np.integer) else np.asarray(row, float)
            return table_instances(task, means, noise=GAUSSIAN, spread=self.sigma)(rng)

        return draw

    def check_truth(self, models: int, arms: int) -> None:
        limits.check(models * arms, limits.TABLE_CELLS, "cells in the table of models")
        truth = self.truth
        if truth is None:
            return
        if np.ndim(truth):
            means = as_floats(truth, "truth", 1)
            self._set("truth", means)
            if len(means) != arms:
                raise ValueError(f"truth has {len(means)} means, and the table {arms} actions")
        else:
            self._set("truth", as_count(truth, "truth (a row of the table)", 0, models - 1))


class Structured(FromClass):
    """Any table of models, with normal noise.

    `truth` is a row's index, None to draw a row for each run, or means that need not be a row.
    """

    table: ArraySetting
    truth: Checked[ArrayLike | None] = None
    sigma: NonNegative = 1.0
    _: KW_ONLY
    losses: bool = False

    def check(self) -> None:
        self._set("table", as_floats(self.table, "the table of models", 2))
        self.check_truth(*self.table.shape)


def _needles(arms: int) -> Floats:
    return 0.5 + 0.5 * np.eye(arms)


class Needle(FromClass):
    """One arm pays 1 and the others 1/2. No policy can do better than search."""

    arms: ArmCount = 64
    truth: Checked[ArrayLike | None] = None
    sigma: NonNegative = 1.0

    def check(self) -> None:
        self.check_truth(self.arms, self.arms)

    @property
    def table(self) -> Floats:
        return _needles(self.arms)


class CheatingCode(FromClass):
    """Main arms, plus poor arms whose rewards spell out the best one in binary.

    `arms` is a number of needle arms, or a table of main arms with values in [0, 1].
    """

    arms: Checked[Numbers] = 256
    truth: Checked[ArrayLike | None] = None
    sigma: NonNegative = 1.0

    def check(self) -> None:
        if np.asarray(self.arms).ndim:
            table = as_floats(self.arms, "the table of main arms", 2)
            self._set("arms", table)
            if table.min() < 0 or table.max() > 1:
                raise ValueError("the main arms' values must be between 0 and 1")
            models, main = table.shape
        else:
            models = main = as_count(self.arms, "arms", 2, limits.ARMS)
            self._set("arms", main)
        self.check_truth(models, main + (main - 1).bit_length())

    @property
    def table(self) -> Floats:
        main = _needles(self.arms) if isinstance(self.arms, int) else np.asarray(self.arms)
        places = np.arange((main.shape[1] - 1).bit_length())
        return np.hstack([main, 0.0 - (main.argmax(axis=1)[:, None] >> places & 1)])


class ReLU(FromClass):
    """One neuron, relu(u . x - 1/2), whose eluder dimension grows exponentially with dimension.

    Actions and weights are the same unit vectors, of signs, with inner products of at most 1/2:
    a lexicographic code. The table's last row is the zero function.
    """

    spelling = "relu"

    dimension: Annotated[int, msgspec.Meta(ge=2, le=20)] = 12
    truth: Checked[ArrayLike | None] = None
    sigma: NonNegative = 1.0

    def check(self) -> None:
        self.check_truth(len(self.vectors) + 1, len(self.vectors))

    @functools.cached_property
    def vectors(self) -> Floats:
        words = np.arange(2**self.dimension, dtype=np.uint32)
        code = []
        while len(words):
            code.append(int(words[0]))
            words = words[4 * np.bitwise_count(words ^ words[0]) >= self.dimension]
        bits = np.array(code)[:, None] >> np.arange(self.dimension) & 1
        signs: Floats = (1.0 - 2.0 * bits) / np.sqrt(self.dimension)
        return signs

    @property
    def table(self) -> Floats:
        products = np.round(self.vectors @ self.vectors.T, 12)
        return np.vstack([np.maximum(products - 0.5, 0.0), np.zeros(len(products))])
