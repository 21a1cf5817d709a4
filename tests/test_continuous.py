"""Intervals, boxes, large sets and paths."""

import itertools
import json
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless import problems
from regretless.models.correlated import spanner
from regretless.spaces.route_menu import route_menu


def train(agent, reward, rounds, contexts=lambda rng: None):
    rng, actions = np.random.default_rng(0), []
    for _ in range(rounds):
        context = contexts(rng)
        decision = agent.decide(context)
        agent.learn(decision, reward(decision.action, context) + rng.normal(0, 0.05))
        actions.append(decision.action)
    return np.array(actions)


@pytest.mark.parametrize(
    ("space", "contextual"),
    [
        (rl.Interval(10, 30), False),
        (rl.Interval(10, 30), True),
        (rl.Box([10, 0], [30, 0.5]), False),
    ],
    ids=str,
)
def test_densities_integrate_to_one_and_match_the_draws(space, contextual):
    agent, context = (
        rl.Agent(rl.SquareCB(gamma=40, smoothing=0.2), space, seed=0),
        [0.5] if contextual else None,
    )
    train(
        agent,
        lambda a, x: -abs(np.ravel(a)[0] - 17) / 20,
        200,
        lambda rng: [rng.random()] if contextual else None,
    )
    cells = agent.probabilities(context)
    low, high = (
        np.array([cell[side] for cell in cells]).reshape(len(cells), -1) for side in (0, 1)
    )
    masses, volumes = np.array(list(cells.values())), (high - low).prod(axis=1)
    assert (masses.sum(), volumes.sum()) == pytest.approx((1, space.sides.prod()))
    assert (masses / volumes).max() <= 1 / (0.2 * volumes.sum()) + 1e-6
    decisions, counts = agent.decide_many([context] * 6000), np.zeros(len(cells))
    for decision in decisions:
        (cell,) = np.flatnonzero(((low <= decision.action) & (decision.action < high)).all(axis=1))
        assert (decision.probability, decision.measure) == (
            pytest.approx(masses[cell] / volumes[cell]),
            "density",
        )
        counts[cell] += 1
    assert (np.abs(counts - 6000 * masses) <= 4.5 * np.sqrt(6000 * masses) + 2).all()
    inverses = np.array([1 / d.probability for d in decisions])
    assert abs(inverses.mean() - volumes.sum()) < 4 * inverses.std() / math.sqrt(6000)


@pytest.mark.parametrize("target", [-5, 1.3, 15])
@pytest.mark.parametrize("contextual", [False, True])
def test_the_default_converges_in_the_middle_and_at_either_edge(target, contextual):
    agent = rl.Agent(rl.SquareCB(), rl.Interval(-5, 15), seed=0)
    actions = train(
        agent,
        lambda a, x: -abs(a - target) / 20,
        2500,
        lambda rng: rng.normal(size=2) if contextual else None,
    )
    assert np.abs(actions[-300:] - target).mean() < 1


@pytest.mark.parametrize("shape", ["distance", "lopsided", "bell"])
def test_regression_beats_every_constant_whatever_the_reward(shape):
    rng = np.random.default_rng(0)
    features = rng.uniform(-1, 1, (4000, 3))
    problem = problems.Regression(
        features, 50 + 20 * features[:, 0] + rng.normal(size=4000), shape=shape
    )
    result = rl.simulate(
        problem, {"p": rl.SquareCB(), "blind": rl.SquareCB(rl.Independent())}, runs=3
    )
    assert result.regret["p"].mean() < 0.5 * result.regret["blind"].mean()


def test_a_known_shape_as_a_basis_or_as_curves():
    centres = (np.arange(50) + 0.5) / 50
    curves = -((centres - np.linspace(0, 1, 11)[:, None]) ** 2)
    for policy in (
        rl.Thompson(rl.Linear(basis=lambda u: [u, u * u])),
        rl.E2D(rl.FiniteClass(curves)),
    ):
        actions = train(
            rl.Agent(policy, rl.Interval(0, 10), seed=0), lambda a, x: -((a / 10 - 0.7) ** 2), 600
        )
        assert np.abs(actions[-100:] - 7).mean() < 0.4


def test_dosing_and_pricing_beat_grids():
    for make, steps in ((lambda **k: problems.Dosing(3, **k), 4), (problems.Pricing, 12)):
        ours = rl.simulate(make(), {"p": rl.SquareCB()}, 3000, runs=4).regret["p"]
        grid = rl.simulate(make(grid=steps), {"p": rl.Thompson()}, 3000, runs=4).regret["p"]
        assert 0 < ours.mean() < 0.7 * grid.mean()


def test_e2d_uses_an_informative_bad_arm():
    result = rl.simulate(
        problems.InformativeArm(), {"e2d": rl.E2D(), "thompson": rl.Thompson()}, 10_000, runs=30
    )
    assert result.shares["e2d"][:, -2:].sum() > 0
    assert result.regret["e2d"].mean() < result.regret["thompson"].mean()


def test_large_sets_are_explored_through_a_spanner():
    features = np.random.default_rng(0).normal(size=(1000, 4))
    agent = rl.Agent(rl.SquareCB(), rl.Vectors(features), seed=0)
    actions = train(agent, lambda a, x: features[a, 0], 500)
    assert features[actions[-100:], 0].mean() > features[:, 0].max() - 0.2
    assert sum(p > 0 for p in agent.probabilities().values()) <= 6
    assert not agent.decide().full_support
    members = spanner(features, np.zeros(1000), agent.learner.state.model.fit)
    assert np.abs(features @ np.linalg.inv(features[members])).max() <= 2 + 1e-9


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_the_search_finds_the_cheapest_route(seed, directed, acyclic):
    rng, graph = np.random.default_rng(seed), nx.gnp_random_graph(7, 0.5, seed, directed)
    graph.add_edge(0, 6)
    if directed and acyclic:
        graph.remove_edges_from([(a, b) for a, b in graph.edges if a > b])
    space = rl.Paths(graph, 0, 6)
    costs = rng.uniform(-1 if directed and acyclic else 0, 1, space.dimension)
    menu = route_menu(space, 2)
    found = menu.total(menu.offer(costs, 0.0), costs)
    assert found == pytest.approx(
        min(space.locate(path)[1] @ costs for path in nx.all_simple_paths(graph, 0, 6))
    )


@pytest.mark.parametrize("rule", [rl.Thompson, rl.UCB, rl.SquareCB, rl.E2D])
def test_every_path_is_valid_and_the_long_way_round_is_found(rule, tmp_path):
    graph = nx.grid_2d_graph(4, 4)
    snake = [(0, 0), (0, 1), (1, 1), (1, 0), (2, 0), (3, 0), (3, 1), (3, 2), (3, 3)]
    nx.set_edge_attributes(graph, 10.0, "delay")
    nx.set_edge_attributes(graph, dict.fromkeys(itertools.pairwise(snake), 2.0), "delay")
    graph.edges[(0, 0), (1, 0)]["delay"] = 20.0
    (tmp_path / "g.json").write_text(json.dumps(nx.node_link_data(graph, edges="links")))
    agent, rng = (
        rl.Agent(rule(), rl.Paths(tmp_path / "g.json", (0, 0), (3, 3)), seed=0, losses=True),
        np.random.default_rng(0),
    )
    paths = []
    for _ in range(600):
        decision = agent.decide(with_probability=True)
        path = list(decision.action)
        assert nx.is_simple_path(graph, path)
        assert (path[0], path[-1]) == ((0, 0), (3, 3))
        assert 0 < decision.probability <= 1
        agent.learn(decision, nx.path_weight(graph, path, "delay") + rng.normal())
        paths.append(path)
    assert paths[-100:].count(snake) > 85


def test_routing_regret_is_far_below_the_cost_of_one_wrong_turn_a_round():
    result = rl.simulate(problems.Routing(5), {"p": rl.Thompson()}, 2000, runs=4)
    assert 0 < result.regret["p"].mean() < 0.02 * -result.mean_reward["p"].mean() * 2000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.Paths(nx.path_graph(3, nx.DiGraph), 2, 0), "no path leads"),
        (lambda: rl.Paths(nx.path_graph(3), 0, 9), "unknown node 9"),
        (lambda: rl.Paths(nx.MultiGraph([(0, 1), (0, 1)]), 0, 1), "parallel edges"),
        (lambda: rl.Paths(nx.path_graph(3), 0, 2, length="km"), "edge attribute 'km'"),
        (lambda: rl.Interval(2, 1), "low < high"),
        (lambda: rl.Polytope([[1, 0]], [1]), "bounded"),
        (lambda: rl.Agent(rl.SquareCB(), rl.Interval(0, 1), floor=0.1), "list of actions"),
        (lambda: rl.Agent(rl.SquareCB(), rl.Ball(2)), "Scrible"),
    ],
)
def test_bad_spaces_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
