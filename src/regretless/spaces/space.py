"""What all action spaces share, and what a policy is told about its job and its round."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from regretless.base.arrays import Bools, Floats
from regretless.base.settings import Settings
from regretless.numerics.jit import kernel, kernels
from regretless.numerics.random import Key
from regretless.numerics.scale import Scale, start_scale


class Space(Settings):
    """A set of actions. Kernels name an action by an arm's index, or by a point's coordinates."""

    measure: ClassVar[Literal["mass", "density"]] = "mass"

    @property
    def size(self) -> int:
        """The number of arms, or 0 where actions are points."""
        return 0

    @property
    def dimension(self) -> int:
        """The number of coordinates of a point, or 0 where actions are arms."""
        return 0

    def action(self, arm: int, point: Floats) -> object:
        """Return an action as users see it."""
        raise NotImplementedError

    def locate(self, action: object) -> tuple[int, Floats]:
        """Invert `action`, refusing one that is not in the space."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Task:
    """What a policy is started on. `reward_range` and `default_reward` are in the user's units.

    A context is `features` numbers. For a policy that `is_sparse`, `tokens` more follow: a count,
    and so many tokens. They are of `vocabulary` kinds. Where nobody knows that, the driver gives
    the policy `room` for so many weights, and more when it asks. It stays sized for the
    `first_arms` that it had. The last `guests` arms are allowed only where a call names them.
    """

    space: Space
    features: int = 0
    reward_range: tuple[float, float] | None = None
    losses: bool = False
    floor: float = 0.0
    default_reward: float | None = None
    tokens: int = 0
    vocabulary: int = 0
    room: int = 0
    first_arms: int = 0
    guests: int = 0

    def __post_init__(self) -> None:
        space = self.space
        if self.floor and not space.size:
            raise ValueError(f"a floor needs a list of actions, not {type(space).__name__}")
        if self.floor * space.size > 1 + 1e-12:
            raise ValueError(
                f"a floor of {self.floor} is too high for {space.size} actions; "
                f"it can be at most {1 / space.size:.4g}"
            )

    @property
    def sign(self) -> float:
        """The factor that turns the user's numbers into rewards."""
        return -1.0 if self.losses else 1.0

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The declared range, as rewards."""
        if self.reward_range is None or not self.losses:
            return self.reward_range
        return -self.reward_range[1], -self.reward_range[0]

    @property
    def ends(self) -> tuple[float, float]:
        """The rewards that stand for failure and success: the declared range, or 0 and 1."""
        return self.bounds or ((-1.0, 0.0) if self.losses else (0.0, 1.0))

    def scale(self) -> Scale:
        return start_scale(self.bounds)


@kernels
class Turn(NamedTuple):
    """One decision. `choose` writes its ticket into `point` and `notes`; `learn` gets them back.

    `key` is this decision's randomness. `allowed` is read only when `restricted` is set.
    `learn` gets the decision's `number` in the count, which is negative for a row of an old log.

    An `age` makes a reward a correction, which only a policy that `amends` is given: the reward
    `replaces` one that was presumed for this decision, and was the `age`-th latest to be learnt.
    """

    key: Key
    context: Floats
    allowed: Bools
    restricted: bool
    point: Floats
    notes: Floats
    age: int
    replaces: float
    number: int

    def allows(self, arm: int) -> bool:
        return not self.restricted or bool(self.allowed[arm])

    def among(self, allowed: Bools, restricted: bool) -> "Turn":
        """Return the same decision, with another allowed set."""
        return plain_turn(self.key, self.context, allowed, restricted, self.point, self.notes)

    def replacing(self, reward: float) -> "Turn":
        """Return the same correction, of another reward."""
        key, context, allowed, restricted, point, notes, age, _, number = self
        return Turn(key, context, allowed, restricted, point, notes, age, reward, number)

    def choices(self, arms: int) -> int:
        """Return how many of the arms are allowed."""
        if not self.restricted:
            return arms
        count = 0
        for arm in range(arms):
            count += self.allowed[arm]
        return count

    def bar(self, scores: Floats) -> Floats:
        """Set the scores of the arms that are not allowed to -inf, in place."""
        if self.restricted:
            for arm in range(len(scores)):
                if not self.allowed[arm]:
                    scores[arm] = -math.inf
        return scores

    def any_arm(self, arms: int, u: float) -> int:
        """Return the allowed arm that a uniform draw picks."""
        skip = int(u * self.choices(arms))
        if self.restricted:
            for arm in range(arms):
                skip -= self.allowed[arm]
                if skip < 0:
                    return arm
        return skip

    def mix_uniform(self, share: float, weights: Floats) -> None:
        """Move a share of a distribution's mass to the uniform one over the allowed arms."""
        each = share / self.choices(len(weights))
        for arm in range(len(weights)):
            weights[arm] = (1.0 - share) * weights[arm] + each if self.allows(arm) else 0.0


@kernel
def plain_turn(
    key: Key, context: Floats, allowed: Bools, restricted: bool, point: Floats, notes: Floats
) -> Turn:
    """Return a turn with no number, that corrects nothing. Compiled code has no default fields."""
    return Turn(key, context, allowed, restricted, point, notes, 0, 0.0, -1)
