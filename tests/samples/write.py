"""Write saved agents and stores with whichever regretless is installed, and note what they hold.

Usage: python write.py FOLDER [NAME ...]

With no names it writes both kinds of file for every policy, model class and space. A name ends in
.agent or .db. Only the public interface is used, so that this runs under every release.
"""

import functools
import itertools
import json
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

import regretless as rl

ARMS = ["a", "b", "c", "d"]
MEANS = {"a": 0.2, "b": 0.4, "c": 0.8, "d": 0.3, "e": 0.1}
ITEMS = {name: {"size": mean, "kind": "xy"[mean > 0.3]} for name, mean in MEANS.items()}
GRAPH = {
    "nodes": [{"id": name} for name in "sabt"],
    "edges": [{"source": a, "target": b} for a, b in ("sa", "sb", "ab", "at", "bt")],
}
DELAYS = {"as": 0.1, "bs": 0.45, "ab": 0.05, "at": 0.45, "bt": 0.1}
ROUNDS = 330


class Averages:
    """A user's own policy."""

    def start(self, space):
        return {"pulls": np.ones(space.size), "total": np.ones(space.size)}

    def probabilities(self, state, context, allowed):
        weights = np.zeros(len(state["pulls"]))
        weights[allowed] = np.exp(8 * state["total"] / state["pulls"])[allowed]
        return weights / weights.sum()

    def choose(self, state, context, allowed, rng):
        chances = self.probabilities(state, context, allowed)
        arm = rng.choice(len(chances), p=chances)
        return rl.Ticket(arm, chances[arm], note=(1.0,))

    def learn(self, state, ticket, reward):
        state["pulls"][ticket.action] += ticket.note[0] if ticket.note else 1.0
        state["total"][ticket.action] += reward


@functools.cache
def cases():
    """Return each case's policy, its actions, and whether it has contexts."""
    items = {name: ITEMS[name] for name in ARMS}
    dose, box, paths = rl.Interval(0, 1), rl.Box([0, 0], [1, 1]), rl.Paths(GRAPH, "s", "t")
    table = rl.FiniteClass([np.roll([MEANS[arm] for arm in ARMS], shift) for shift in range(4)])
    plain = "Adaptive DiscountedUCB Exp3 KLUCB MinorityOMD RecencyOMD Tracking TsallisINF Uniform"
    found = {name.lower(): (getattr(rl, name)(), ARMS, False) for name in plain.split()}
    if hasattr(rl, "Auto"):
        found["auto"] = rl.Auto(), ARMS, False
        found["auto-contexts"] = rl.Auto(), ARMS, True
        found["auto-items"] = rl.Auto(), items, True
    for kind in ("variance", "best-path", "total-path", "small-loss"):
        found[f"broad-{kind}"] = rl.BroadOMD(kind), ARMS, False
    m = rl.mirror
    found["parts"] = m.MirrorDescent(m.LogBarrier(), m.Doubling(1000, first=0.5)), ARMS, False
    found["own"] = Averages(), ARMS, False
    classes = {
        "arms": (None, ARMS, False),
        "finite": (table, ARMS, False),
        "linear": (rl.Linear(), ARMS, True),
        "forgetful": (rl.Linear(half_life=200), ARMS, True),
        "glm": (rl.GLM(), ARMS, True),
        "kernel": (rl.Kernel(16), ARMS, True),
        "items": (None, items, False),
        "items-contexts": (None, items, True),
        "cells": (rl.Independent(), dose, False),
        "dose": (rl.Kernel(8), dose, False),
        "basis": (rl.Linear(basis=lambda x: [x, x * x]), dose, False),
        "box": (None, box, False),
        "shift": (rl.Shift(), dose, True),
        "lipschitz": (rl.Lipschitz(3, cells=16), dose, False),
        "paths": (None, paths, False),
        "regressor": (Ridge(), ARMS, True),
    }
    for rule in (rl.EpsilonGreedy, rl.UCB, rl.Thompson, rl.SquareCB, rl.E2D):
        for name, (models, actions, contextual) in classes.items():
            try:
                rl.Agent(rule(models), actions)
            except ValueError:
                continue
            found[f"{rule.__name__.lower()}-{name}"] = rule(models), actions, contextual
    found["e2d-design"] = rl.E2D(gamma=200, tuning="theory"), items, False
    polytope = rl.Polytope([[1, 0], [0, 1], [-1, -1]], [1, 1, 1])
    bodies = {"ball": rl.Ball(2), "box": box, "simplex": rl.Simplex(3), "polytope": polytope}
    for name, body in bodies.items():
        found[f"scrible-{name}"] = (
            rl.Scrible("chasing" if name == "box" else "gradient"),
            body,
            False,
        )
    return found


def mean(action, context):
    x = context["x"] if context else 0.0
    if isinstance(action, str):
        return MEANS[action] + 0.1 * x * (action == "b")
    if isinstance(action, tuple):
        return -sum(DELAYS["".join(sorted(step))] for step in itertools.pairwise(action))
    return float(1 - 2 * np.mean((np.asarray(action) - 0.3 - 0.2 * x) ** 2))


def plain(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def opinion(agent, context):
    """Return the chances and the estimates, or for a policy with neither, a few of its actions."""
    if isinstance(agent.policy, rl.Scrible):
        return {"actions": plain([decision.action for decision in agent.copy().decide_many(4)])}
    return {
        "probabilities": plain(list(agent.probabilities(context).values())),
        "estimates": plain(list((agent.estimates(context) or {}).values())),
    }


def carried_on(agent, context):
    """Return a copy's opinion after enough further rounds for a refit."""
    agent = agent.copy()
    for t in range(260):
        decision = agent.decide(context and context | {"x": np.sin(t)})
        agent.learn(decision, mean(decision.action, context) + 0.05 * np.cos(t))
    return opinion(agent, context)


def contents(agent, store=None):
    """Return what must never be lost."""
    counts = agent.diagnostics()
    found = {
        "counts": [counts["decisions"], counts["rewards"]],
        "actions": str(agent.actions),
        "open": [[d.id, d.action, d.probability, d.allowed] for d in agent.open_decisions()],
    }
    return plain(found | ({"log": logged(store)} if store else {}))


def logged(store):
    log = rl.read_log(store)
    marks = None if log.allowed is None else log.allowed.sum(axis=0)
    ends = [*range(5), *range(len(log) - 5, len(log))]
    last = log[ends]
    rows = [last.ids, last.chosen, last.rewards, last.probabilities, list(last.each_context())]
    return plain([len(log), round(log.rewards.sum(), 9), marks, *rows])


def old_log(actions, contextual):
    rng = np.random.default_rng(1)
    taken = rng.random(40) if isinstance(actions, rl.Interval) else rng.choice(ARMS, 40).tolist()
    table = {"action": taken, "x": rng.uniform(-1, 1, 40)}
    table["reward"] = [mean(action, None) + rng.normal(0, 0.05) for action in taken]
    space = actions if isinstance(actions, rl.Interval) else None
    return rl.read_log(table, context=["x"] * contextual, actions=space)


def write(file, policy, actions, contextual):
    store = file if file.suffix == ".db" else None
    agent, rng = rl.Agent(policy, actions, seed=3, store=store), np.random.default_rng(0)
    listed = isinstance(actions, list | dict)
    fixed = isinstance(policy, Averages) or "finite" in file.name
    warm = listed or isinstance(actions, rl.Interval)
    if warm:
        agent.warm_start(old_log(actions, contextual))
    context = rewarded = None
    for t in range(ROUNDS):
        if contextual:
            context = {"x": round(rng.uniform(-1, 1), 2), "kind": "pq"[rng.integers(2)]}
        decision = agent.decide(context, ["a", "c"] if listed and t % 30 == 29 else None)
        if t % 60 != 59:
            rewarded = decision.id, round(mean(decision.action, context) + rng.normal(0, 0.05), 3)
            agent.learn(*rewarded)
        if listed and not fixed and t == 100:
            agent.add_action("e", ITEMS["e"] if isinstance(actions, dict) else None)
        if listed and not fixed and t == 200:
            agent.remove_action("d")
    record = {"context": context, "rewarded": rewarded, "warm": warm}
    record |= {"contents": contents(agent, store), "opinion": opinion(agent, context)}
    record["later"] = carried_on(agent, context)
    agent.close() if store else agent.save(file)
    file.with_name(f"{file.name}.json").write_text(json.dumps(record) + "\n")
    for spare in file.parent.glob(f"{file.name}-*"):
        spare.unlink()


if __name__ == "__main__":
    folder, known = Path(sys.argv[1]), cases()
    folder.mkdir(exist_ok=True)
    for name in sys.argv[2:] or [f"{case}.{kind}" for case in known for kind in ("agent", "db")]:
        write(folder / name, *known[name.rpartition(".")[0]])
