"""Actions that come with a call, for a model that knows actions by their names and features.

It needs no arm for them. They are shown to a second runner, which shares what it has learnt.
"""

import copy
import dataclasses
from collections.abc import Sequence

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats
from regretless.features.offer import Offer, describe_features
from regretless.live.catalogue import Listing
from regretless.live.runner import Runner
from regretless.spaces.arms import Vectors
from regretless.storage.records import ticket_header

_MOST_DESCRIBED = 10_000
_MOST_RUNNERS = 64


def ticket_of(item: Floats) -> bytes:
    """Return a ticket that holds an action as it was offered, since it may change or leave."""
    return ticket_header({"item": item.size}) + item.tobytes()


class Offers:
    def __init__(self, runner: Runner, space: Vectors) -> None:
        self._runner, self._space = runner, space
        self._described: dict[object, tuple[object, Floats]] = {}
        self._sized: dict[tuple[int, int], Runner] = {}

    def standing(self, arm: int) -> Floats:
        return _offer_in(self._runner).item(arm)

    def describe(self, listing: Listing) -> list[Floats]:
        return list(map(self._item, listing.names.actions, listing.features))

    def _item(self, name: object, features: object) -> Floats:
        if features is None and name in self._space.arms:
            return self.standing(self._space.arms[name])
        known, item = self._described.get(name, (None, None))
        try:
            if item is not None and type(features) is dict and known == features:
                return item
        except (ValueError, TypeError):  # It holds arrays, which compare item by item.
            pass
        self._space.check_form(name, features)
        item = describe_features(name, features)
        if len(self._described) >= _MOST_DESCRIBED:
            self._described.clear()
        self._described[name] = copy.deepcopy(features), item
        return item

    def showing(self, items: Sequence[Floats]) -> Runner:
        """Return a runner whose arms are these items."""
        size, main = (len(items), max(map(len, items)).bit_length()), self._runner
        if size not in self._sized:
            if len(self._sized) >= _MOST_RUNNERS:
                self._sized.clear()
            room = Vectors(np.zeros((size[0], min(2 ** size[1], limits.FEATURES))))
            task = dataclasses.replace(main.task, space=room)
            self._sized[size] = Runner(main.policy, task, main.keys, shares=main)
        _offer_in(self._sized[size]).show(items)
        return self._sized[size]


def _offer_in(runner: Runner) -> Offer:
    assert runner.effects is not None
    return runner.effects.offer
