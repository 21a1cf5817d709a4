"""Model classes that are regressions on features of the context, the action or both."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np

from regretless.base.arrays import as_floats
from regretless.base.settings import Positive
from regretless.models.model import ModelClass, Use
from regretless.models.per_arm import start_per_arm
from regretless.models.routes import start_routes
from regretless.models.shared import SHORTLIST_ABOVE, start_shared
from regretless.spaces.arms import Arms, Vectors
from regretless.spaces.box import Box
from regretless.spaces.paths import Paths
from regretless.spaces.space import Task


class FeatureModel(ModelClass):
    """What `Linear`, `GLM` and `Kernel` share.

    On a list of actions each has its own regression on the context. On `Vectors`, `Interval` and
    `Box` one regression on products of action and context features serves all actions. On `Paths`
    the features are the edges.

    `ridge` and the noise's deviation `sigma` are learnt unless given. With `half_life`, a reward's
    weight halves over that many rounds.
    """

    _: KW_ONLY
    ridge: Positive | None = None
    sigma: Positive | None = None
    half_life: Annotated[float, msgspec.Meta(ge=1, le=1e15)] | None = None

    def start(self, task: Task, use: Use) -> Any:
        bumps = getattr(self.resolve(task), "landmarks", 0)
        raw = not bumps and (use.theory or not self.is_standardised())
        if getattr(self, "basis", None) is not None and not isinstance(task.space, Box):
            raise ValueError("a basis applies to an Interval or a Box; for a list, use rl.Vectors")
        if isinstance(task.space, Arms):
            return start_per_arm(task, use, self, bumps if task.features else 0, raw)
        if isinstance(task.space, Paths) and isinstance(self, Linear):
            return start_routes(task, use, self)
        if isinstance(task.space, Vectors | Box):
            return start_shared(task, use, self, bumps, raw)
        raise ValueError(
            f"{type(self).__name__} does not work on {type(task.space).__name__}; "
            "paths take Linear, and convex bodies take the Scrible policy"
        )

    def is_standardised(self) -> bool:
        return getattr(self, "standardise", True) and self.has_intercept()

    def has_intercept(self) -> bool:
        return getattr(self, "intercept", True)

    def samples_every_arm(self, task: Task) -> bool:
        return isinstance(task.space, Arms)

    def offers_every_arm(self, task: Task) -> bool:
        if isinstance(task.space, Vectors):
            return task.space.size <= SHORTLIST_ABOVE or task.features > 0
        return not isinstance(task.space, Paths)

    def estimation_error(self, task: Task, horizon: int, delta: float) -> float:
        weights = self.start(task, Use("SquareCB", theory=True)).fit.weights.size
        return float(weights * math.log(horizon + 1))


class Parametric(FeatureModel):
    """`basis` gives the curve's shape on an `Interval` or a `Box`: a table of features with a row
    for each of some equal cells. For an interval it may be a function of the position from 0 to 1.

    With `standardise=False`, and under `tuning="theory"`, features and rewards are used as they
    come, with a constant feature added and a ridge of 1 unless given. `intercept=False` does the
    same without the constant, for rewards that are strictly linear.
    """

    _: KW_ONLY
    basis: Any = None
    standardise: bool = True
    intercept: bool = True

    def check(self) -> None:
        basis = self.basis
        if callable(basis):
            basis = [np.atleast_1d(basis((cell + 0.5) / 256)) for cell in range(256)]
        if basis is not None:
            self._set("basis", as_floats(basis, "the basis", 2))


class Linear(Parametric):
    """Rewards linear in the features, by exact online ridge regression."""

    _: KW_ONLY
    oracle: Literal["ridge", "vovk-azoury-warmuth"] = "ridge"


class GLM(Parametric):
    """Rewards that are a logistic function of a linear score, such as chances of a click."""

    link: Literal["logistic"] = "logistic"


class Kernel(FeatureModel):
    """Smooth rewards: a sparse Gaussian process that learns which features matter.

    `landmarks` is the number of basis functions. By default it suits the size of the task.
    """

    landmarks: Annotated[int, msgspec.Meta(ge=1, le=2000)] | None = None

    def resolve(self, task: Task) -> Self:
        if self.landmarks is not None:
            return self
        if isinstance(task.space, Arms):
            # Many arms each see few rounds, and cannot afford many weights.
            return self.replace(landmarks=int(np.clip(1600 / math.sqrt(task.space.size), 16, 160)))
        dimension = task.space.dimension or 4
        if task.features:
            return self.replace(landmarks=min(3 + 3 * dimension, 12))
        return self.replace(landmarks=min(32 * dimension, 128))
