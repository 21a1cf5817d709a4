"""What a model class can offer: estimates, bounds, samples, or rivals for a game.

A rule asks for one of these, and works with any class that offers it. A started model is a named
tuple whose methods are kernels. Scores are scratch arrays with an entry for each action on the
menu, which the caller may overwrite.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

from regretless.base.arrays import Floats
from regretless.base.settings import Algorithm
from regretless.numerics.hooks import Hook
from regretless.numerics.scale import Scale
from regretless.numerics.state import Scratch, zeros
from regretless.spaces.menu import Menu
from regretless.spaces.space import Task, Turn


class Doubt(Protocol):
    """A rule's say in how sure a model may be of an arm that has had few pulls."""

    def widen(self, errors: Floats, pulls: Floats, scale: Scale, unit: float) -> None:
        """Raise standard errors, in place. `unit` turns rewards into the errors' units."""

    def try_first(self, scores: Floats, pulls: Floats, scale: Scale) -> Floats:
        """Raise the scores of arms that have had none, in place."""


@dataclass(frozen=True)
class Request:
    """What a rule asks of a model.

    `theory` asks for the textbook's oracle, and bounds that fail with chance `delta` over the
    `horizon`. `width` multiplies bounds. `shortlist` asks for a few actions that span a long menu.
    `plain` keeps estimates within the class, as `theory` does, and leaves the oracle as it is.
    """

    doubt: Doubt
    theory: bool = False
    delta: float = 0.05
    width: float = 1.0
    horizon: int | None = None
    shortlist: bool = False
    plain: bool = False


class Counts(NamedTuple):
    """Views of what a model's estimates rest on.

    `pulls` is empty where actions share what is learnt, and `own_pulls` wherever an estimate rests
    on more than those. `shortlist` marks the actions that span the others, and is empty where none
    was asked for or needed. `variation` is the noise over the mean, if the model has such a ratio.
    """

    pulls: Scratch = zeros(0)
    shortlist: Scratch = zeros(0)
    half_life: float = math.inf
    own_pulls: Scratch = zeros(0)
    variation: Scratch = zeros(0)


class Model(Protocol):
    @property
    def scale(self) -> Scale: ...

    @property
    def menu(self) -> Menu: ...

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        """Learn from a reward. Return whether a refit is due."""


class Predicts(Model, Protocol):
    def estimate(self, turn: Turn) -> Floats:
        """Return the predicted rewards."""


class Estimates(Predicts, Protocol):
    def noise(self) -> float:
        """Return the deviation of a reward, against which gaps are measured."""

    def counts(self) -> Counts:
        """Return views that stay current. Runs in Python."""


class Errors(Estimates, Protocol):
    def errors(self, turn: Turn) -> Floats:
        """Return the standard errors of the estimates just made, leaving those intact."""


class Bounds(Model, Protocol):
    def upper(self, turn: Turn) -> Floats:
        """Return upper confidence bounds."""


class Samples(Model, Protocol):
    def sample(self, turn: Turn) -> Floats:
        """Return the rewards under one draw from the posterior."""

    def odds(self, turn: Turn, out: Floats) -> None:
        """Write each allowed action's chance of being the best under `sample`."""


class Rivals(Model, Protocol):
    @property
    def rivals(self) -> Floats:
        """Room for the menu's rewards under several models, a row for each."""

    def draw_rivals(self, turn: Turn, count: int, with_mean: bool) -> Floats:
        """Fill the first rows with posterior draws, after the posterior's mean if asked for."""

    def noise(self) -> float:
        """As in `Estimates`."""

    def dimension(self) -> int:
        """Return the number of weights that the draws differ in."""


#: Models whose estimates are of a lasting menu, and so worth showing to users.
predicts = Hook[Predicts]()
gives_errors = Hook[Errors]()


class ModelClass(Algorithm):
    """A set of reward functions, with a way to estimate which of them is the truth.

    Each way to start one raises ValueError if the class does not suit the task.
    """

    def resolve(self, task: Task) -> Self:
        """Return the class with the settings that depend on the task filled in."""
        return self

    def reads_contexts(self) -> bool:
        return False

    def is_sparse(self) -> bool:
        """Return whether it reads a context's tokens, and knows actions by name, not by place."""
        return False

    def amends(self) -> bool:
        """Return whether `update` can take corrections, as `Turn` describes them."""
        return True

    def estimation_error(self, task: Task, request: Request) -> float:
        """Return the order of the oracle's total squared error, for rewards in [0, 1]."""
        raise ValueError(f"{self} has no guarantee to tune by; leave out tuning='theory'")


class OffersEstimates(ModelClass):
    def estimates(self, task: Task, request: Request) -> Estimates:
        raise NotImplementedError

    def shortlists(self, task: Task) -> bool:
        """Return whether a request for a shortlist would leave some actions out."""
        return False


class OffersBounds(ModelClass):
    def bounds(self, task: Task, request: Request) -> Bounds:
        raise NotImplementedError


class OffersSamples(ModelClass):
    def samples(self, task: Task, request: Request) -> Samples:
        raise NotImplementedError

    def samples_every_arm(self, task: Task) -> bool:
        """Return whether every action has a chance of being a sample's best."""
        return True


class OffersRivals(OffersEstimates):
    def rivals(self, task: Task, request: Request) -> Rivals | None:
        """Return None where the actions' rewards are unrelated, so that any vector is a rival."""
        return None
