"""Upgrades of what an algorithm has learnt, from one revision to the next."""

from collections.abc import Callable

from regretless.base.packing import Content
from regretless.base.settings import REGISTRY, Algorithm, members


class LaterRevision(ValueError):
    """Written by a later release, which nothing here can stand in for."""


def _unchanged(learner: Content) -> Content:
    """For a revision that moves its statistics in another way, but keeps their meaning."""
    return learner


def _refits_with_a_lag(learner: Content) -> Content:
    """Revision 2 of the regressions installs refits after a lag. Their statistics mean the same."""
    statistics = learner["statistics"].items()
    renamed = {name.replace("shortlist_due", "spanner_due"): value for name, value in statistics}
    return learner | {"statistics": renamed}


#: By the class that declares the revision, and the revision to upgrade from. Each takes a saved
#: learner, and returns the next revision's. Without one, a store relearns from its events.
UPGRADES: dict[tuple[str, int], Callable[[Content], Content]] = {
    ("Refitted", 1): _refits_with_a_lag,
    ("Regressor", 1): _unchanged,
}


def revisions_of(*policies: object) -> dict[str, int]:
    """Return the revisions above 1 in some policies, by the class that declares each."""
    classes = [type(m) for policy in policies for m in members(policy) if isinstance(m, Algorithm)]
    declared = {base.__name__: vars(base).get("revision", 1) for c in classes for base in c.__mro__}
    return {name: declared[name] for name in sorted(declared) if declared[name] > 1}


def refuse_later(stored: dict[str, int], current: dict[str, int]) -> None:
    for name, revision in stored.items():
        known = vars(REGISTRY.get(name, object)).get("revision", 1)
        if revision > current.get(name, known):
            raise LaterRevision(
                f"this agent has revision {revision} of {name}, and this regretless has "
                f"{current.get(name, known)}; upgrade regretless, and restart"
            )


def upgraded(learner: Content, current: dict[str, int]) -> Content:
    """Return a saved learner at the current revisions."""
    stored = learner["revisions"]
    refuse_later(stored, current)
    for name, latest in current.items():
        for revision in range(stored.get(name, 1), latest):
            if (name, revision) not in UPGRADES:
                raise ValueError(f"it has revision {revision} of {name}, which has no upgrade")
            # A refit that was waiting to be installed is the better of the two fits.
            learner = learner | (learner["successor"] or {}) | {"successor": None}
            learner = UPGRADES[name, revision](learner)
    return learner
