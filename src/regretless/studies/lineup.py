"""Which policies to compare when the user names none."""

from typing import Final

import numpy as np

from regretless import policies as p
from regretless.base.settings import dashed
from regretless.models import FiniteClass, Independent, Linear
from regretless.problems import LinearLosses
from regretless.problems.problem import Problem
from regretless.spaces.arms import Arms
from regretless.spaces.bodies import Body
from regretless.spaces.paths import Paths


def lineup(problem: Problem, horizon: int | None) -> tuple[dict[str, p.Policy], list[str]]:
    """Return policies by name, and notes on what they were told."""
    task = problem.instances(horizon or problem.horizon or 1)(np.random.default_rng(0)).task
    models, chosen, notes = problem.models, list[p.Policy](), list[str]()
    if isinstance(task.space, Body) or isinstance(problem, LinearLosses):
        kinds: Final = ("gradient", "projection", None)
        return {f"scrible({str(kind).lower()})": p.Scrible(kind) for kind in kinds}, notes
    if task.features:
        named: dict[str, p.Policy] = {"square-cb": p.SquareCB()}
        if isinstance(task.space, Arms):
            named = {"auto": p.Auto(), **named}
            linear = {"square-cb": p.SquareCB, "ucb": p.UCB, "thompson": p.Thompson}
            named |= {f"{name}(linear)": rule(Linear()) for name, rule in linear.items()}
        blind = {
            "epsilon-greedy": p.EpsilonGreedy(),
            "thompson(independent)": p.Thompson(Independent()),
        }
        return named | blind, notes
    if isinstance(task.space, Arms) and not isinstance(models, FiniteClass):
        chosen = [p.Auto(), p.Adaptive(), p.Tracking(), p.Thompson(), p.UCB(), p.KLUCB()]
        chosen += [p.Exp3(), p.TsallisINF(), p.DiscountedUCB(), p.Uniform()]
    else:
        chosen = [rule(models) for rule in (p.E2D, p.UCB, p.Thompson, p.SquareCB)]
        if isinstance(models, FiniteClass):
            notes.append("Each policy is given the problem's own model class, as in ucb(problem).")
        elif not isinstance(task.space, Paths):
            chosen.append(p.Uniform())
    return {dashed(type(policy)): policy for policy in chosen}, notes
