"""The cases of the conformance suite: every exported policy, then each kind of model and space."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import regretless as rl
from regretless.studies.specs import catalogue

MEANS = np.array([0.2, 0.4, 0.8, 0.3])
TABLE = np.array([np.roll(MEANS, shift) for shift in range(4)])
FEATURES = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [-1.0, 0.75]])
GRAPH = {
    "nodes": [{"id": name} for name in "sabt"],
    "edges": [{"source": a, "target": b} for a, b in ("sa", "sb", "ab", "at", "bt")],
}
DELAYS = {"sa": 0.1, "sb": 0.45, "ab": 0.05, "at": 0.45, "bt": 0.1}


@dataclass
class Case:
    """A policy with actions to choose from. Mean rewards are in [0, 1], or minus delays."""

    name: str
    policy: Any
    actions: Any = 4
    contextual: bool = False

    @property
    def finite(self):
        return isinstance(self.actions, int | rl.Vectors)

    @property
    def learns(self):
        return not isinstance(self.policy, rl.Uniform)

    @property
    def tied_to_units(self):
        return isinstance(
            getattr(self.policy, "models", None), rl.FiniteClass | rl.Lipschitz | rl.GLM
        )

    def agent(self, **options):
        return rl.Agent(self.policy, self.actions, **{"seed": 5} | options)

    def context(self, rng):
        return {"x": rng.uniform(-1, 1), "kind": "ab"[rng.integers(2)]} if self.contextual else None

    def gap(self, action, context):
        """Return the action's mean and the best mean."""
        x = context["x"] if context else 0.0
        if self.finite:
            means = MEANS + 0.2 * x * np.array([1.0, 0.5, -1.0, 0.0])
            return means[action], means.max()
        if isinstance(self.actions, rl.Paths):
            steps = ["".join(pair) for pair in itertools.pairwise(action)]
            return -sum(DELAYS.get(step, DELAYS.get(step[::-1])) for step in steps), -0.25
        if isinstance(self.policy, rl.Scrible):
            best = {rl.Ball: 0.5**0.5, rl.Box: 0.5, rl.Simplex: 0.5, rl.Polytope: 0.5}
            return 0.5 * (action[0] - action[1]), best[type(self.actions)]
        return 1 - 2 * np.mean((np.asarray(action) - 0.3 - 0.2 * x) ** 2), 1.0

    def reward(self, action, context, rng):
        return float(self.gap(action, context)[0] + rng.uniform(-0.1, 0.1))


def exported():
    for name, cls in catalogue(rl.policies).items():
        try:
            rl.Agent(cls(), 4)
            yield Case(name, cls())
        except ValueError:
            yield Case(name, cls(), rl.Ball(2))


def variants():
    for kind in ("variance", "best-path", "small-loss"):
        yield Case(f"broad-omd({kind})", rl.BroadOMD(kind))
    for rule in (rl.UCB, rl.Thompson, rl.E2D):
        yield Case(f"{rule.__name__}-finite", rule(rl.FiniteClass(TABLE)))
    yield Case("kernel", rl.SquareCB(rl.Kernel()), contextual=True)
    yield Case("auto-contexts", rl.Auto(), contextual=True)
    yield Case("linucb", rl.UCB(rl.Linear()), contextual=True)
    yield Case("logistic-thompson", rl.Thompson(rl.GLM()), contextual=True)
    vectors = rl.Vectors(FEATURES)
    yield Case("vectors-thompson", rl.Thompson(), vectors)
    yield Case("vectors-e2d", rl.E2D(), vectors)
    yield Case("vectors-contexts", rl.SquareCB(rl.Linear()), vectors, contextual=True)
    yield Case("catalogue", rl.Auto(), vectors, contextual=True)
    yield Case("interval", rl.SquareCB(), rl.Interval(0, 1))
    yield Case("interval-contexts", rl.SquareCB(), rl.Interval(0, 1), contextual=True)
    yield Case("lipschitz", rl.UCB(rl.Lipschitz(3, cells=16)), rl.Interval(0, 1))
    yield Case("box", rl.Thompson(), rl.Box([0, 0], [1, 1]))
    yield Case("paths-thompson", rl.Thompson(), rl.Paths(GRAPH, "s", "t"))
    yield Case("paths-square-cb", rl.SquareCB(), rl.Paths(GRAPH, "s", "t"))
    yield Case("scrible-box", rl.Scrible("chasing"), rl.Box([0, 0], [1, 1]))


CASES = [*exported(), *variants()]


def each_case(condition=lambda case: True):
    # A worker keeps a case's tests together, so that it alone compiles them.
    chosen = [
        pytest.param(case, id=case.name, marks=pytest.mark.xdist_group(case.name))
        for case in CASES
        if condition(case)
    ]
    return pytest.mark.parametrize("case", chosen)


def play(agent, case, rounds, seed=0, delay=0, transform=lambda t, reward: reward, **options):
    """Return each round's decision and gap. With a delay, rewards come back shuffled."""
    rng, waiting, decisions, gaps = np.random.default_rng(seed), [], [], []
    for t in range(rounds):
        context = case.context(rng)
        decision = agent.decide(context, **options)
        mean, best = case.gap(decision.action, context)
        waiting.append((decision.id, transform(t, case.reward(decision.action, context, rng))))
        if len(waiting) > delay:
            agent.learn(*waiting.pop(rng.integers(len(waiting))))
        decisions.append(decision)
        gaps.append(best - mean)
    return decisions, np.array(gaps)


def actions_of(decisions):
    return [np.asarray(decision.action).tolist() for decision in decisions]
