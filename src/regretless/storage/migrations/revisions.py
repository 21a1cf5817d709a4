"""Upgrades of what an algorithm has learnt, from one revision to the next."""

from collections.abc import Callable

import numpy as np

from regretless.base.packing import Content
from regretless.base.settings import REGISTRY, Algorithm, members


class LaterRevision(ValueError):
    """Written by a later release, which nothing here can stand in for."""


def _unchanged(learner: Content) -> Content:
    """For a revision that moves its statistics in another way, but keeps their meaning."""
    return learner


def _under_a_guard(learner: Content) -> Content:
    """The guard counts from here on. Where there is none, its statistic is spare."""
    pardon = {"reserve.pardon": [None, np.array([min(learner["rewards"] ** 0.5, 50.0)])]}
    fresh = [*learner.get("fresh", ()), "reserve.", "it.usual"]
    return learner | {"statistics": learner["statistics"] | pardon, "fresh": fresh}


def _rate_by_errors(learner: Content, each: float) -> Content:
    """Past rounds count as the squared error that the old rate assumed, so the rate carries on."""
    old = learner["statistics"]
    energy = [None, np.array([each * np.sum(old["it.rounds"][1] if "it.rounds" in old else 0)])]
    return learner | {"statistics": old | {"it.total_energy": energy}}


def _refits_with_a_lag(learner: Content) -> Content:
    """Revision 2 of the regressions installs refits after a lag. Their statistics mean the same.

    It adds a record of each action, the rounds before the first context, and a link for `Shift`.
    All start empty.
    """
    statistics = learner["statistics"].items()
    renamed = {name.replace("shortlist_due", "spanner_due"): value for name, value in statistics}
    added = ["model.history.past", "model.history.credit", "model.history.stale", "model.record."]
    added += ["model.bend."]
    return learner | {"statistics": renamed, "fresh": [*learner.get("fresh", ()), *added]}


def _tracking_as_beliefs(learner: Content) -> Content:
    """Each arm's filter becomes its one guess, and alarms become changes. Priors are relearnt."""
    old = {name: flat for name, (_, flat) in learner["statistics"].items()}
    arms = max(len(old["ages"]), len(old["pulls"]))  # Each arm has waited, or been pulled.
    means, doubts, pulls = (
        np.pad(old[n], (0, arms - len(old[n]))) for n in ("means", "doubts", "pulls")
    )
    rounds, alarms, noise, samples, gap = (
        old[name].sum() for name in ("rounds", "alarms", "noise", "noise_samples", "gap")
    )
    if not rounds:
        return learner | {"statistics": {}, "fresh": [""]}
    variance, centre = (
        noise / max(samples, 1) + (gap / 50) ** 2 + 1e-200,
        pulls @ means / pulls.sum(),
    )
    counts = np.minimum(1 / np.maximum(doubts, 1e-9), pulls)
    breadth, first = np.var(means[pulls > 0]) + variance / rounds, np.eye(4)[0]
    means = np.where(pulls > 0, means, centre)
    beliefs = {
        "counts": np.outer(counts, first),
        "averages": np.outer(means, first),
        "means": means.repeat(4),
        "variances": (variance / (counts + 1)).repeat(4),
        "sharpness": np.sqrt((counts + 1) / variance).repeat(4),
        "estimates": means,
        "noises": np.full(arms, variance),
        "usual": means,
        "upside": np.full(arms, breadth),
        "fresh_means": np.full(arms, centre),
        "fresh_variances": np.full(arms, breadth),
        "fresh_sharpness": np.full(arms, breadth**-0.5),
        "noise.previous": means,
        "noise.peaks": np.outer(counts, [1, variance**0.5, variance, 0, 0]),
        "noise.variance": variance,
        "changes": alarms / 2,
        "exposure": rounds * arms,
        "centre": centre,
        "breadth": breadth,
        "best": means.max(),
        "reviewed": rounds,
    }
    new = {
        f"{view}.{name}": value for view in ("apart", "together") for name, value in beliefs.items()
    }
    new |= {"pulls": pulls, "pulled": np.full(arms, rounds), "scale.count": rounds}
    new |= {"scale.average": centre, "scale.squares": rounds * (variance + breadth)}
    flat = {f"model.{name}": [None, np.ravel(value).astype(float)] for name, value in new.items()}
    guard = {name: value for name, value in learner["statistics"].items() if "reserve." in name}
    return learner | {"statistics": flat | guard, "fresh": [""]}


#: By the class that declares the revision, and the revision to upgrade from. Each takes a saved
#: learner, and returns the next revision's. Without one, a store relearns from its events.
UPGRADES: dict[tuple[str, int], Callable[[Content], Content]] = {
    ("Exp3", 1): lambda learner: _rate_by_errors(learner, 1.0),
    ("Guarded", 1): _under_a_guard,
    ("Refitted", 1): _refits_with_a_lag,
    ("Regressor", 1): _unchanged,
    ("Tracking", 1): _tracking_as_beliefs,
    ("TsallisINF", 1): lambda learner: _rate_by_errors(learner, 0.25),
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
