"""The actions on offer, as terms."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints, as_floats
from regretless.base.flattening import flatten
from regretless.features.terms import (
    TERMS_A_NUMBER,
    Sketches,
    Terms,
    start_sketches,
    start_terms,
)
from regretless.features.tokens import category_token, key_token, tokens_of
from regretless.numerics.jit import entry, kernels, subroutine
from regretless.numerics.pin import pin
from regretless.numerics.state import Fixed, Scalars, Unsaved, zeros
from regretless.numerics.table import Table, coded, start_table
from regretless.spaces.arms import Finite, Vectors

#: In place of a number, where a token is a category.
CATEGORY = math.inf
_PURPOSE = 1


def describe_item(name: object, features: Iterable[tuple[str, float | str]]) -> Floats:
    """Return rows of a token and a number. The first is the action's name."""
    name = int(name) if isinstance(name, float) and name.is_integer() else name
    pairs = []
    for key, value in features:
        if isinstance(value, str):
            pairs += [(token, CATEGORY) for token in tokens_of(key, value)]
        else:
            pairs.append((key_token(key), value))
    limits.check(len(pairs), limits.FEATURES, "features and words of an action")
    return np.array([(category_token("", repr(name)), CATEGORY), *sorted(pairs)], float)


def describe_features(name: object, features: object) -> Floats:
    """Take a dict or a vector. In a dict, as in `Vectors`, a missing number is 0."""
    if isinstance(features, Mapping):
        flat = flatten(features, "an action's")
        return describe_item(name, (pair for pair in flat.items() if pair[1] != 0))
    vector = as_floats(features, "the action's features", 1).tolist()
    return describe_item(name, ((str(place), value) for place, value in enumerate(vector)))


def describe_all(space: Finite) -> list[Floats]:
    if not isinstance(space, Vectors):
        return [describe_item(name, ()) for name in space.actions]
    return [
        describe_features(name, space.features_of(arm)) for arm, name in enumerate(space.actions)
    ]


class _Arranged(Scalars):
    moves: int = -1


@kernels
class Offer(NamedTuple):
    """Action a has the `cells` from `starts[a]`, and its terms end at `ends[a]`.

    A term that many actions have is looked up once: `which` gives its row in `distinct`, whose
    second column is its key's row in `keys`. Numbers have a sketch, in their row of `numbers`.
    """

    numbers: Table
    sketches: Sketches
    cells: Fixed
    starts: Unsaved[Ints]
    terms: Terms
    ends: Unsaved[Ints]
    which: Unsaved[Ints]
    distinct: Unsaved[Table]
    keys: Unsaved[Table]
    v: Unsaved[_Arranged]

    def refresh(self) -> None:
        if self.v.moves != self.sketches.v.moves:
            _arrange(self)

    def first(self, arm: int) -> int:
        """Return where an action's terms begin, with that of its name."""
        return int(self.ends[arm - 1]) if arm else 0

    def observe(self, arm: int) -> None:
        crowd, cells = 0.0, self.item(arm)
        for cell in range(len(cells)):
            crowd += cells[cell, 1] != CATEGORY
        for cell in range(len(cells) if crowd else 0):
            if cells[cell, 1] != CATEGORY:
                row = self.numbers.add(coded(int(cells[cell, 0]), _PURPOSE))
                if row >= 0:
                    self.sketches.observe(row, cells[cell, 1], crowd)

    def item(self, arm: int) -> Floats:
        return self.cells[self.starts[arm] : self.starts[arm + 1]]

    def show(self, items: Sequence[Floats]) -> None:
        """Offer as many other items, which must be no larger. Runs in Python."""
        self.v.moves = -1
        np.cumsum([len(item) for item in items], out=self.starts[1:])
        np.concatenate(items, out=self.cells[: self.starts[-1]])


@subroutine
def _arrange(offer: Offer) -> None:
    terms, cells = offer.terms, offer.cells
    terms.v.count = 0
    for arm in range(len(offer.ends)):
        for cell in range(offer.starts[arm], offer.starts[arm + 1]):
            token, value = cells[cell, 0], cells[cell, 1]
            if value == CATEGORY:
                terms.add_category(token)
            else:
                sketch = offer.numbers.find(coded(int(token), _PURPOSE))
                if sketch >= 0:
                    terms.add_number(int(token), offer.sketches.knots[sketch], value)
        offer.ends[arm] = terms.v.count
    offer.distinct.clear()
    offer.keys.clear()
    for term in range(terms.v.count):
        row = offer.distinct.add(terms.codes[term])
        offer.which[term], offer.distinct.rows[row, 1] = row, offer.keys.add(terms.keys[term])
    offer.v.moves = offer.sketches.v.moves


@entry
def _observe_all(offer: Offer, order: Ints) -> None:
    for arm in order:
        offer.observe(arm)


def start_offer(items: Sequence[Floats], numbers: int) -> Offer:
    """`numbers` is how many keys may be numbers."""
    cells = sum(map(len, items))
    size = cells * (TERMS_A_NUMBER if numbers else 1)
    offer = Offer(
        start_table(numbers or 1, 1),
        start_sketches(numbers or 1),
        zeros(cells, 2),
        zeros(len(items) + 1, dtype=np.int64),
        start_terms(size, _PURPOSE),
        zeros(len(items), dtype=np.int64),
        zeros(size, dtype=np.int64),
        start_table(size, 2),
        start_table(size, 1),
        _Arranged(),
    )
    offer.show(items)
    if numbers:  # The first knots are those of the whole catalogue, whatever is played.
        _observe_all(pin(offer), np.resize(np.random.default_rng(0).permutation(len(items)), 64))
    return offer
