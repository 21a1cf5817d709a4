"""Model classes that are regressions on features of the context, the action or both."""

import math
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np

from regretless.base.arrays import as_floats
from regretless.base.settings import Positive
from regretless.models.fit import Form
from regretless.models.joint import SHORTLIST_ABOVE, JointRegression, start_joint
from regretless.models.model import (
    Bounds,
    Estimates,
    ModelClass,
    OffersBounds,
    OffersRivals,
    OffersSamples,
    Request,
    Rivals,
    Samples,
)
from regretless.models.per_arm import ArmRegressions, start_per_arm
from regretless.models.routes import EdgeRegression, start_routes
from regretless.spaces.arms import Arms, Vectors
from regretless.spaces.box import Box
from regretless.spaces.paths import Paths
from regretless.spaces.space import Task


class Refitted(ModelClass):
    """`ridge` and the noise's deviation `sigma` are learnt unless given. With `half_life`, a
    reward's weight halves over that many rounds.
    """

    revision = 2

    _: KW_ONLY
    ridge: Positive | None = None
    sigma: Positive | None = None
    half_life: Annotated[float, msgspec.Meta(ge=1, le=1e15)] | None = None

    def reads_contexts(self) -> bool:
        return True

    def form(self, task: Task, request: Request) -> Form:
        return Form(self.ridge, self.sigma, self.half_life)


class FeatureModel(Refitted, OffersRivals, OffersBounds, OffersSamples):
    """What `Linear`, `GLM` and `Kernel` share.

    On a list of actions each has its own regression on the context. On `Vectors`, `Interval` and
    `Box` one regression on products of action and context features serves all actions. On `Paths`
    the features are the edges.
    """

    def _start(
        self, task: Task, request: Request, draws: bool
    ) -> ArmRegressions | JointRegression | EdgeRegression:
        form = self.resolve(task).form(task, request)
        if form.basis is not None and not isinstance(task.space, Box):
            raise ValueError("a basis applies to an Interval or a Box; for a list, use rl.Vectors")
        if isinstance(task.space, Arms):
            return start_per_arm(task, request, form)
        if isinstance(task.space, Paths) and isinstance(self, Linear):
            return start_routes(task.space, task, request, form)
        if isinstance(task.space, Vectors | Box):
            shortlists = request.shortlist and self.shortlists(task)
            return start_joint(task.space, task, request, form, draws, shortlists)
        raise ValueError(
            f"{type(self).__name__} does not work on {type(task.space).__name__}; "
            "paths take Linear, and convex bodies take the Scrible policy"
        )

    def estimates(self, task: Task, request: Request) -> Estimates:
        return self._start(task, request, draws=False)

    def bounds(self, task: Task, request: Request) -> Bounds:
        return self._start(task, request, draws=False)

    def samples(self, task: Task, request: Request) -> Samples:
        return self._start(task, request, draws=True)

    def rivals(self, task: Task, request: Request) -> Rivals | None:
        # Given the context, separate regressions leave the arms' means unrelated.
        model = self._start(task, request, draws=True)
        return None if isinstance(model, ArmRegressions) else model

    def samples_every_arm(self, task: Task) -> bool:
        return isinstance(task.space, Arms)

    def shortlists(self, task: Task) -> bool:
        if isinstance(task.space, Vectors):
            return task.space.size > SHORTLIST_ABOVE and not task.features
        return isinstance(task.space, Paths)

    def estimation_error(self, task: Task, request: Request) -> float:
        weights = self._start(task, request, draws=False).fit.weights.size
        return weights * math.log((request.horizon or 1) + 1)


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

    def form(self, task: Task, request: Request) -> Form:
        raw = request.theory or not (self.standardise and self.intercept)
        form = super().form(task, request)
        return replace(form, raw=raw, intercept=self.intercept, basis=self.basis)


class Linear(Parametric):
    """Rewards linear in the features, by exact online ridge regression."""

    _: KW_ONLY
    oracle: Literal["ridge", "vovk-azoury-warmuth"] = "ridge"

    def form(self, task: Task, request: Request) -> Form:
        return replace(super().form(task, request), shrinks=self.oracle != "ridge")


class GLM(Parametric):
    """Rewards that are a logistic function of a linear score, such as chances of a click."""

    link: Literal["logistic"] = "logistic"

    def form(self, task: Task, request: Request) -> Form:
        return replace(super().form(task, request), logistic=True)


def landmarks_for(arms: int) -> int:
    """Many arms each see few rounds, and cannot afford many weights."""
    return int(np.clip(1600 / math.sqrt(arms), 16, 160))


class Kernel(FeatureModel):
    """Smooth rewards: a sparse Gaussian process that learns which features matter.

    `landmarks` is the number of basis functions. By default it suits the size of the task.
    """

    landmarks: Annotated[int, msgspec.Meta(ge=1, le=2000)] | None = None

    def form(self, task: Task, request: Request) -> Form:
        return replace(super().form(task, request), landmarks=self.landmarks or 0)

    def resolve(self, task: Task) -> Self:
        if self.landmarks is not None:
            return self
        if isinstance(task.space, Arms):
            return self.replace(landmarks=landmarks_for(task.space.size))
        dimension = task.space.dimension or 4
        if task.features:
            return self.replace(landmarks=min(3 + 3 * dimension, 12))
        return self.replace(landmarks=min(32 * dimension, 128))
