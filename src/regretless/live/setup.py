"""An agent's settings, which never change."""

import dataclasses
import uuid
from typing import cast

import numpy as np
from numpy.typing import NDArray

from regretless.base.arrays import as_floats, as_range
from regretless.base.settings import Checked, Fraction, Positive, Settings, describe
from regretless.numerics import random
from regretless.policies.own import as_policy
from regretless.policies.policy import Policy
from regretless.spaces.arms import Vectors, as_space
from regretless.spaces.space import Space, Task

_FIRST_ROOM = 1024


def _items(space: Space) -> dict[object, object]:
    """A catalogue's table depends on the order in which its categories came."""
    if not isinstance(space, Vectors):
        return {}
    return {name: space.features_of(arm) for arm, name in enumerate(space.actions)}


class Setup(Settings):
    """`actions` is the space at the start. `key` and `name` are drawn once, and then saved."""

    policy: Checked[Policy]
    actions: Checked[Space]
    seed: Checked[int | str | None] = None
    reward_range: Checked[tuple[float, float] | None] = None
    losses: bool = False
    floor: Fraction = 0.0
    timeout: Positive | None = None
    default_reward: float | None = None
    key: Checked[int] = 0
    name: str = ""

    def check(self) -> None:
        self._set("policy", as_policy(self.policy))
        self._set("actions", as_space(self.actions))
        self._set("reward_range", as_range(self.reward_range))
        if not self.name:
            self._set("key", random.root(cast(int | None, self.seed)))
            self._set("seed", None if self.seed is None else str(int(self.seed)))
            self._set("name", uuid.uuid4().hex)
        if self.default_reward is not None:
            as_floats(self.default_reward, "default_reward", 0)
            low, high = self.reward_range or (self.default_reward, self.default_reward)
            if not low <= self.default_reward <= high:
                raise ValueError(f"default_reward is outside reward_range {self.reward_range}")
            if self.timeout is None:
                raise ValueError(
                    "default_reward needs a timeout, in seconds, after which it applies"
                )

    def task(self) -> Task:
        settings = self.reward_range, self.losses, self.floor, self.default_reward
        return Task(self.actions, 0, *settings, room=_FIRST_ROOM)

    def is_sparse(self) -> bool:
        """Return whether the model that the first context brings is."""
        return self.policy.is_sparse(dataclasses.replace(self.task(), features=1))

    def keys(self) -> NDArray[np.uint64]:
        """Return the key of the agent's draws, in an array that a fork can overwrite."""
        return np.array([random.stream(self.key, 0, random.POLICY)], np.uint64)

    def differences(self, stored: "Setup", actions: Space) -> list[str]:
        """Return how these settings differ from a store's, whose actions are now `actions`."""
        skipped = {
            "key",
            "name",
            *["seed"] * (self.seed is None),
            *["actions"]
            * (self.actions == actions or _items(self.actions) == _items(actions) != {}),
        }
        return [
            f"{name} is {getattr(stored, name)} there, but {getattr(self, name)} here"
            for name in self.__dataclass_fields__
            if name not in skipped
            and describe(getattr(stored, name)) != describe(getattr(self, name))
        ]
