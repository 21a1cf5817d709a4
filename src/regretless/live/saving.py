"""Settings, learners and whole agents as plain data."""

import contextlib
import dataclasses
from collections.abc import Iterator

import msgspec
import numpy as np

from regretless.base import limits, packing
from regretless.base.packing import Content
from regretless.base.settings import (
    MODULE,
    REGISTRY,
    USERS_CLASSES,
    encode,
    is_ours,
    members,
    parameters,
)
from regretless.features.encoder import encoder_for
from regretless.features.tokens import MOST_TOKENS
from regretless.live import statistics
from regretless.live.chooser import Chooser
from regretless.live.handover import Handover
from regretless.live.learner import Learner, Presuming
from regretless.live.runner import Runner
from regretless.live.setup import Setup
from regretless.models.additive import MOST_SITES
from regretless.models.estimators import is_regressor
from regretless.numerics.arrivals import Arrivals
from regretless.policies.own import as_policy
from regretless.policies.policy import Policy
from regretless.spaces.arms import as_name
from regretless.spaces.space import Space
from regretless.storage.event_log import Tally
from regretless.storage.migrations import format_1
from regretless.storage.migrations.revisions import LaterRevision, revisions_of, upgraded
from regretless.storage.records import Decision, Entry

_SIZES = ("tokens", "room", "first_arms", "guests")


class NeedsPolicy(ValueError):
    """The saved agent ran a user's own code, which no file holds."""


def _export_object(item: object) -> object:
    if isinstance(item, np.ndarray):
        return item
    # A policy's own attributes may have moved since it was made, so only a regressor's are held to.
    return {
        "own": type(item).__qualname__,
        "parameters": (is_regressor(item) and parameters(item)) or {},
    }


def export_settings(value: object) -> Content:
    content = encode(value, _export_object)
    assert isinstance(content, dict)
    return content


def _missing(name: str) -> NeedsPolicy:
    return NeedsPolicy(
        f"this agent uses your own {name}, and saved files hold no code; "
        "pass the policy that it was created with as policy="
    )


def _own_object(data: Content, supplied: list[object]) -> object:
    for item in supplied:
        if type(item).__qualname__ == data["own"] and not is_ours(type(item)):
            for key, value in parameters(item).items():
                if (stored := data["parameters"].get(key, value)) != value:
                    raise NeedsPolicy(f"this agent's {data['own']} has {key}={stored}, not {value}")
            return item
    raise _missing(data["own"])


def _named_class(name: str, module: str | None, supplied: list[object]) -> type:
    """With no module it is ours. With an empty one, the file did not say whose."""
    if module is not None:
        for cls in map(type, supplied):
            if cls.__name__ == name and cls in USERS_CLASSES.get(name, {}).values():
                return cls
    if not module and name in REGISTRY:
        return REGISTRY[name]
    defined = {} if module is None else USERS_CLASSES.get(name, {})
    if module in defined or len(defined) == 1:
        return defined.get(module or "") or next(iter(defined.values()))
    raise _missing(name)


def import_settings(content: Content, policy: object) -> object:
    """Invert `export_settings`. A user's own objects are taken from `policy`."""
    supplied = [] if policy is None else list(members(as_policy(policy)))

    def decode(data: object) -> object:
        if isinstance(data, list):
            return tuple(map(decode, data))
        if not isinstance(data, dict):
            return data
        if "type" not in data:
            return _own_object(data, supplied)
        fields = {name: decode(item) for name, item in data.items() if name not in ("type", MODULE)}
        return _named_class(data["type"], data.get(MODULE), supplied)(**fields)

    return decode(content)


def import_setup(content: Content, policy: object, name: str) -> Setup:
    with refusing_damage(name):
        setup = import_settings(content, policy)
        if not isinstance(setup, Setup):
            raise ValueError("it holds no settings")
        return setup


def export_learner(learner: Learner) -> Content:
    """A refit in hand is waited for, and saved beside the fit that it will replace."""
    chooser, handover, successor = learner.chooser, learner.handover, learner.successor()
    waiting = None
    if handover is not None and successor is not None:
        waiting = statistics.export(successor.state) | {"install": handover.install}
    return statistics.export(learner.state) | {
        "revisions": revisions_of(chooser.policy),
        "policy": export_settings(chooser.policy),
        "actions": export_settings(chooser.space),
        "features": chooser.task.features,
        "sizes": {name: getattr(chooser.task, name) for name in _SIZES},
        "columns": chooser.encoder.columns,
        "length": chooser.encoder.length,
        "position": learner.position,
        "rewards": learner.lessons,
        "imported": learner.imported,
        "receipts": learner.receipts,
        "successor": waiting,
        "bench": list(learner.bench.items()),
        "presuming": [np.array(learner.presuming.arrivals), *learner.presuming[1:]],
        "presumed": np.array(list(learner.presumed.items()), np.int64),
    }


def import_learner(data: Content, setup: Setup, supplied: object) -> Learner:
    policy, space = (
        import_settings(data["policy"], supplied),
        import_settings(data["actions"], None),
    )
    if not isinstance(policy, Policy) or not isinstance(space, Space):
        raise ValueError("it holds no policy, or no actions")
    data = upgraded(data, revisions_of(policy))
    limits.check(data["features"], 2 * limits.FEATURES, "features")
    sizes: Content = {
        name: int(data["sizes"][name]) for name in _SIZES if name in data.get("sizes", ())
    }
    task = dataclasses.replace(setup.task(), space=space, features=int(data["features"]), **sizes)
    fits = task.tokens == (1 + MOST_TOKENS) * bool(task.features and policy.is_sparse(task))
    if not (fits and 0 < task.room <= MOST_SITES and 0 <= task.guests < max(space.size, 1)):
        raise ValueError("its sizes do not fit its settings")
    sparse = policy.is_sparse(task) if task.features else setup.is_sparse()
    runner = Runner(policy, task, setup.keys())
    encoder = encoder_for(sparse)(data["columns"], int(data["length"]))
    if encoder.width > task.features:
        raise ValueError("it has more columns than features")
    statistics.restore(runner.state, data)
    learner = Learner(Chooser(setup, runner, encoder))
    learner.position, learner.lessons = int(data["position"]), int(data["rewards"])
    learner.imported = learner.imported_before = int(data["imported"])
    learner.receipts = list(data["receipts"])
    learner.bench = {as_name(name): dict(record) for name, record in data["bench"]}
    arrivals, *counts = data["presuming"]
    learner.presuming = Presuming(Arrivals(*map(float, arrivals)), *map(int, counts))
    learner.presumed = dict(data["presumed"].reshape(-1, 2).tolist())
    if data["successor"] is not None:
        successor = Runner(policy, task, runner.keys)
        statistics.restore(successor.state, data["successor"])
        learner.handover = Handover.of(int(data["successor"]["install"]), successor)
    return learner


def export_agent(learner: Learner, tally: Tally) -> bytes:
    opened = [
        [msgspec.structs.astuple(entry.decision), *msgspec.structs.astuple(entry)[1:]]
        for entry in tally.open
    ]
    settings = export_settings(learner.chooser.setup)
    content = {"settings": settings, "learner": export_learner(learner), "open": opened}
    return packing.pack(tally._asdict() | content)


def import_agent(data: bytes, name: str, policy: object) -> tuple[Learner, Tally]:
    content = packing.unpack(data, name)
    with refusing_damage(name):
        if packing.version(data) == 1:
            content = format_1.agent(content)
        setup = import_setup(content["settings"], policy, name)
        learner = import_learner(content["learner"] | {"position": 0}, setup, policy)
        opened = []
        for (id, action, *facts, allowed), number, context, ticket, time in content["open"]:
            chance, measure, support = facts
            names = None if allowed is None else tuple(map(as_name, allowed))
            decision = Decision(int(id), as_name(action), chance, measure, support, names)
            opened.append(Entry(decision, int(number), context, bytes(ticket), float(time)))
        counts = [int(content[count]) for count in ("decisions", "counted", "forgotten")]
        limits.check(max(map(abs, counts)), limits.HORIZON, "decisions")
        older, recent = map(dict, content["recent"])
        return learner, Tally(abs(counts[0]), counts[1], counts[2], opened, [older, recent])


class _Damaged(ValueError):
    pass


@contextlib.contextmanager
def refusing_damage(name: object) -> Iterator[None]:
    """Turn any fault in the structure of saved data into one clear error."""
    try:
        yield
    except (NeedsPolicy, LaterRevision, _Damaged):
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        NotImplementedError,
    ) as error:
        raise _Damaged(f"{name} is damaged: {type(error).__name__}: {error}") from error
