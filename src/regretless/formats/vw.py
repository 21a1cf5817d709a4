"""Vowpal Wabbit's text format and DSJSON. Their labels are costs."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from regretless.base import limits
from regretless.formats.log import Log, check_rows
from regretless.spaces.arms import Arms, Finite, Vectors
from regretless.spaces.box import Box
from regretless.spaces.space import Space

# Actions are known by their features while there are this few kinds, and else by position.
_MOST_NAMED = 1000


@dataclass
class _Row:
    """`offered` lists the allowed actions if the line does. `by_place` makes `action` index it."""

    line: int
    action: Any
    cost: float
    probability: float
    context: Mapping[str, object]
    offered: list[Any] | None = None
    by_place: bool = False
    evaluated: int | None = None
    weight: float = 1.0
    teachable: bool = True
    is_density: bool = False


def _split(line: str) -> tuple[list[str], str]:
    """Return a line's label words, without the tag, and its features."""
    head, bar, features = line.partition("|")
    if not bar:
        raise ValueError("there is no | before the features")
    words = head.split()
    if words and (words[-1].startswith("'") or not head[-1].isspace()):
        # A lone label that touches the bar is a slip too common to read as a tag.
        if len(words) > 1 or not (words[0] == "shared" or words[0].count(":") == 2):
            words.pop()
    return words, features


def _features(text: str) -> dict[str, str | float]:
    context: dict[str, str | float] = {}
    for part in text.split("|"):
        words = part.split()
        space, _, scale = (words.pop(0) if part[:1].strip() else "").partition(":")
        for place, word in enumerate(words):
            name, colon, value = word.partition(":")
            key = f"{space}^{name or place}" if space else name or str(place)
            try:
                number = float(value) if colon else 1.0
            except ValueError:
                context[key] = value
                continue
            earlier = context.get(key, 0.0)
            context[key] = number * float(scale or 1) + (
                0.0 if isinstance(earlier, str) else earlier
            )
    return context


def _observed(words: list[str]) -> tuple[str, float, float] | None:
    labels = [word.split(":") for word in words if word.count(":") >= 2]
    if len(labels) > 1 or (labels and len(labels[0]) > 3):
        raise ValueError("exactly one label may be action:cost:probability")
    return (labels[0][0], float(labels[0][1]), float(labels[0][2])) if labels else None


def _single(number: int, line: str) -> _Row | None:
    words, features = _split(line)
    if (label := _observed(words)) is None:
        return None
    row = _Row(number, label[0], *label[1:], _features(features))
    if words[0] == "ca":
        row.action, row.is_density = float(label[0]), True
        return row
    row.action = int(label[0])
    listed = [int(word.partition(":")[0]) for word in words]
    if not 1 <= min(listed) <= max(listed) <= limits.ARMS:
        raise ValueError(f"actions are numbered from 1 to {limits.ARMS:,}")
    if len(words) == 2 and ":" not in words[0]:
        row.evaluated = listed[0]
    row.offered = listed if len(words) > 1 else None
    return row


def _block(lines: list[tuple[int, str]]) -> _Row | None:
    parsed = [(number, *_split(line)) for number, line in lines]
    context = _features(parsed.pop(0)[2]) if parsed[0][1][:1] == ["shared"] else {}
    labels = [
        (place, label) for place, (_, words, _) in enumerate(parsed) if (label := _observed(words))
    ]
    if len(labels) > 1:
        raise ValueError("two actions of one block have labels; is a blank line missing?")
    if not labels:
        return None
    place, (_, cost, probability) = labels[0]
    names = [" ".join(features.split()) for _, _, features in parsed]
    return _Row(parsed[place][0], place, cost, probability, context, names, by_place=True)


def _blocks(text: str) -> Iterator[list[tuple[int, str]]]:
    block: list[tuple[int, str]] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if line.strip():
            block.append((number, line))
        elif block:
            yield block
            block = []


def read_vw(text: str, name: str, actions: Space | None) -> Log:
    blocks = list(_blocks(text))
    heads = [[line.partition("|")[0].strip() for _, line in block] for block in blocks]
    # In the multi-line form a block has a shared line, or several lines and at most one label.
    multiline = any(h[0].startswith("shared") for h in heads) or (
        all(sum(":" in head for head in h) <= 1 for h in heads) and any(len(h) > 1 for h in heads)
    )
    rows = []
    for item in blocks if multiline else [[line] for block in blocks for line in block]:
        try:
            rows.append(_block(item) if multiline else _single(*item[0]))
        except ValueError as error:
            raise ValueError(f"{name}, line {item[0][0]}: {error}") from None
    return _gather(rows, name, actions)


class _Continuous(msgspec.Struct):
    action: float
    cost: float
    pdf_value: float


class _Event(msgspec.Struct):
    cost: float | None = msgspec.field(name="_label_cost", default=None)
    probability: float | None = msgspec.field(name="_label_probability", default=None)
    action: int | None = msgspec.field(name="_label_Action", default=None)
    index: int | None = msgspec.field(name="_labelIndex", default=None)
    continuous: _Continuous | None = msgspec.field(name="_label_ca", default=None)
    skip: bool = msgspec.field(name="_skipLearn", default=False)
    c: dict[str, object] = {}
    pdrop: float = 0.0


def _flatten(value: object, key: str, out: dict[str, object], depth: int = 0) -> dict[str, object]:
    limits.check(depth, limits.NESTING, "levels of nesting")
    if isinstance(value, dict):
        for name, item in value.items():
            if not name.startswith("_"):
                _flatten(item, f"{key}^{name}" if key else name, out, depth + 1)
    elif isinstance(value, list):
        for place, item in enumerate(value):
            _flatten(item, key if isinstance(item, dict) else f"{key}^{place}", out, depth + 1)
    elif value is not None:
        out[key] = value
    return out


def _event(number: int, line: str) -> _Row | None:
    event = msgspec.json.decode(line, type=_Event)
    if "_slots" in event.c:
        raise ValueError("multi-slot (_slots) logs are not supported")
    if not 0 <= event.pdrop < 1:
        raise ValueError(f"pdrop is {event.pdrop}, and must be at least 0 and below 1")
    context = _flatten(event.c, "", {})
    row = functools.partial(_Row, number, weight=1 / (1 - event.pdrop), teachable=not event.skip)
    if (label := event.continuous) is not None:
        return row(label.action, label.cost, label.pdf_value, context, is_density=True)
    if event.cost is None:
        return None
    offered = event.c.get("_multi")
    place = (event.action or 0) - 1 if event.index is None else event.index
    if not isinstance(offered, list) or not 0 <= place < len(offered):
        raise ValueError("_labelIndex must point into the list c._multi")
    names = [
        str(item["_tag"])
        if isinstance(item, dict) and "_tag" in item
        else " ".join(f"{k}={v}" for k, v in _flatten(item, "", {}).items())
        for item in offered
    ]
    probability = math.nan if event.probability is None else event.probability
    return row(place, event.cost, probability, context, names, by_place=True)


def read_dsjson(text: str, name: str, actions: Space | None) -> Log:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            rows += [_event(number, line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{name}, line {number}: {error}") from None
    return _gather(rows, name, actions)


def _gather(found: list[_Row | None], name: str, space: Space | None) -> Log:
    rows = [row for row in found if row is not None]
    if not rows:
        raise ValueError(f"{name} has no labelled examples")
    if len({row.is_density for row in rows}) > 1:
        raise ValueError(f"{name} mixes continuous and discrete actions")
    evaluated = allowed = weights = None
    if rows[0].is_density:
        if not isinstance(space, Box) or space.dimension != 1:
            raise ValueError(
                f"{name} has continuous actions; give their range as actions=rl.Interval(low, high)"
            )
    elif space is not None and not space.size:
        raise ValueError(f"{name} has a list of actions, not actions in {space}")
    else:
        space = _name_actions(rows, space)
    taken = []
    for row in rows:
        try:
            taken.append(space.locate(row.action)[row.is_density])
        except ValueError as error:
            raise ValueError(f"{name}, line {row.line}: {error}") from None
    if all(row.evaluated for row in rows):
        assert isinstance(space, Finite)
        evaluated = np.array([space.arm(row.evaluated) for row in rows])
    elif any(row.offered for row in rows):
        assert isinstance(space, Finite)
        limits.check(len(rows) * space.size, 8 * limits.TABLE_CELLS, "rows times actions")
        allowed = np.zeros((len(rows), space.size), bool)
        for mask, row in zip(allowed, rows, strict=True):
            mask[list(map(space.arm, row.offered or space.actions))] = True
    if any(row.weight != 1 for row in rows):
        weights = np.array([row.weight for row in rows])
    skipped = len(found) - len(rows)
    log = Log(
        space,
        np.array(taken),
        0.0 - np.array([row.cost for row in rows]),
        np.array([row.probability for row in rows]),
        contexts=[row.context for row in rows],
        teachable=np.array([row.teachable for row in rows]),
        notes=(f"{skipped:,} examples with no label were left out.",) * bool(skipped),
        evaluated=evaluated,
        allowed=allowed,
        weights=weights,
    )
    return check_rows(log, lambda row: f"{name}, line {rows[row].line}")


def _name_actions(rows: list[_Row], space: Space | None) -> Space:
    if not rows[0].by_place:
        most = max(max(row.offered or [row.action]) for row in rows)
        space = space or Arms(most)
        return (
            Arms(range(1, space.size + 1))
            if isinstance(space, Arms | Vectors) and isinstance(space.names, int)
            else space
        )
    offers = [row.offered or [] for row in rows]
    names = dict.fromkeys(name for offered in offers for name in offered)
    if len(names) > _MOST_NAMED or any(len(set(offered)) < len(offered) for offered in offers):
        offers = [list(range(len(offered))) for offered in offers]
        names = dict.fromkeys(range(max(map(len, offers))))
    for row, offered in zip(rows, offers, strict=True):
        row.action, row.offered = offered[row.action], offered
    return space or Arms(list(names))
