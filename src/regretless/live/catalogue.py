"""Changes to a list of actions, as the events that record them.

A change lists every action, with features only for those that are new or differ. Its last few may
be `guests`: actions that some call brought along, which are offered to no other call.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from regretless.base.arrays import as_floats
from regretless.base.flattening import flatten
from regretless.base.packing import Content
from regretless.spaces.arms import Arms, Finite, Vectors, as_name
from regretless.spaces.space import Task

# Guests stay while there are no more than this, or than so many times as a call offers.
_FEW_GUESTS, _OFFERS_KEPT = 64, 4


class Listing(NamedTuple):
    """Actions as a user gives them. Features are None where only the name is given."""

    names: Arms
    features: Sequence[object]


def as_listing(actions: object) -> Listing:
    if isinstance(actions, Finite):
        return Listing(Arms(actions.actions), [*map(actions.features_of, range(actions.size))])
    if isinstance(actions, Mapping):
        return Listing(Arms(list(actions)), list(actions.values()))
    names = Arms(actions)
    return Listing(names, [None] * names.size)


def finite(task: Task) -> Finite:
    if not isinstance(task.space, Finite):
        raise TypeError(f"the actions of {type(task.space).__name__} cannot be changed")
    return task.space


def _news(space: Finite, name: object, features: object) -> object:
    """Return features as plain data, or None if they are what the space has for that name."""
    if features is None or not isinstance(space, Vectors):
        return None if features == {} else copy.deepcopy(features)
    space.check_form(name, features)
    plain: object
    if isinstance(features, Mapping):
        plain = {key: v for key, v in flatten(features, "an action's").items() if v != 0}
    else:
        plain = as_floats(features, "the action's features", 1).tolist()
    return None if name in space.arms and plain == space.features_of(space.arms[name]) else plain


def _change(
    task: Task, names: Sequence[object], news: Mapping[object, object], guests: int
) -> Content:
    """Return nothing if nothing would change."""
    features = [news.get(name) for name in names]
    same = list(names) == list(finite(task).actions) and guests == task.guests
    if same and all(each is None for each in features):
        return {}
    return {"set": list(names), "features": features, "guests": guests}


def _all_news(task: Task, listing: Listing) -> dict[object, object]:
    pairs = zip(listing.names.actions, listing.features, strict=True)
    return {name: _news(finite(task), name, features) for name, features in pairs}


def _split(task: Task) -> tuple[list[object], list[object]]:
    names = list(finite(task).actions)
    return names[: len(names) - task.guests], names[len(names) - task.guests :]


def setting(task: Task, listing: Listing) -> Content:
    return _change(task, listing.names.actions, _all_news(task, listing), 0)


def adding(task: Task, name: object, features: object) -> Content:
    (standing, guests), news = _split(task), _news(finite(task), name, features)
    if name in standing:
        if news is not None and isinstance(task.space, Vectors):
            raise ValueError(f"{name!r} is there already, with other features; use set_actions")
        return _change(task, standing + guests, {name: news}, len(guests))
    guests = [guest for guest in guests if guest != name]
    return _change(task, [*standing, name, *guests], {name: news}, len(guests))


def removing(task: Task, name: object) -> Content:
    standing, guests = _split(task)
    del standing[Arms(standing).arm(name)]
    if not standing:
        raise ValueError(f"{name!r} is the last action, and cannot be removed")
    return _change(task, standing + guests, {}, len(guests))


def hosting(task: Task, listing: Listing) -> Content:
    """Return the change after which all the actions of one call have an arm."""
    space, news = finite(task), _all_news(task, listing)
    if all(name in space.arms and features is None for name, features in news.items()):
        return {}
    standing, guests = _split(task)
    if any(news.get(name) is not None for name in standing) and isinstance(space, Vectors):
        raise ValueError(
            "this policy cannot take other features for one call; use set_actions, or rl.Auto()"
        )
    # The longest unseen leave first, and keep their history on the bench.
    guests = [name for name in guests if name not in news]
    guests += [name for name in news if space.arms.get(name, space.size) >= len(standing)]
    guests = guests[-max(_FEW_GUESTS, _OFFERS_KEPT * len(news)) :]
    return _change(task, standing + guests, news, len(guests))


def as_listed(task: Task, change: Content) -> tuple[list[object], list[object], int]:
    """Return a change's names, features and guests. Version 1 stores add or remove one action."""
    if "add" in change:
        change = adding(task, as_name(change["add"]), change["features"])
    elif "remove" in change:
        change = removing(task, as_name(change["remove"]))
    return list(map(as_name, change["set"])), list(change["features"]), int(change["guests"])
