"""Routing, where only the whole path's delay is seen."""

from collections.abc import Hashable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, as_count
from regretless.base.settings import Checked, NonNegative
from regretless.models import Linear
from regretless.numerics.jit import kernels
from regretless.numerics.random import Key, normal
from regretless.numerics.state import zeros
from regretless.numerics.vectors import dot
from regretless.problems.problem import Draw, Instance, Problem
from regretless.spaces.graph import Graph, as_graph
from regretless.spaces.paths import Paths
from regretless.spaces.space import Task


def grid_graph(side: int) -> Graph:
    nodes = np.arange(side * side).reshape(side, side)
    pairs = [(nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])]
    edges = np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])
    return Graph(range(side * side), edges, np.ones(len(edges)), directed=False)


class Routing(Problem):
    """Each edge's mean delay is its `length` times a hidden draw from [1, 2], new for each run.

    `graph` is a graph, or the side of a square grid. The noise's deviation is the share `noise`
    of the best path's delay. Without a `source` and a `target`, each run draws a pair from the
    tenth that are farthest apart. Policies see the lengths only if `informed`.
    """

    graph: Any = 6
    source: Checked[Hashable] = None
    target: Checked[Hashable] = None
    _: KW_ONLY
    length: str | None = None
    noise: NonNegative = 0.1
    informed: bool = False

    def check(self) -> None:
        graph = self.graph
        if isinstance(graph, int):
            limits.check(2 * graph * (graph - 1), limits.EDGES, "edges")
            graph = grid_graph(as_count(graph, "a grid's side", 2))
        self._set("graph", as_graph(graph, self.length))
        if (self.source is None) != (self.target is None):
            raise ValueError("give both a source and a target, or neither")

    @property
    def models(self) -> Linear:
        return Linear()

    def distances(self, costs: Floats, source: int | None = None) -> Floats:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        graph = self.graph
        matrix = csr_array((costs, graph.edges.T.astype(np.int32)), shape=(len(graph.nodes),) * 2)
        if source is None:
            return dijkstra(matrix, graph.directed)
        row: Floats = dijkstra(matrix, graph.directed, indices=[source])[0]
        return row

    def instances(self, horizon: int) -> Draw:
        graph = self.graph
        shown = graph if self.informed else graph.replace(lengths=np.ones(len(graph.edges)))
        pairs = [(self.source, self.target)]
        if self.source is None:
            apart = np.nan_to_num(self.distances(graph.lengths), posinf=0.0)
            far = np.argwhere(apart >= np.quantile(apart[apart > 0], 0.9)).tolist()
            pairs = [(graph.nodes[a], graph.nodes[b]) for a, b in far]

        def draw(rng: np.random.Generator) -> Instance:
            space = Paths(shown, *pairs[rng.integers(len(pairs))])
            delays = graph.lengths * rng.uniform(1, 2, len(graph.lengths))
            best = float(self.distances(delays, space.ends[0])[space.ends[1]])
            return Instance(
                Task(space, losses=True), Network(delays, zeros(0), best, self.noise * best)
            )

        return draw


@kernels
class Network(NamedTuple):
    delays: Floats
    context: Floats
    best: float
    sigma: float

    def begin(self, t: int, key: Key) -> Floats:
        return self.context

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        delay = dot(point, self.delays)
        return -delay - self.sigma * normal(key), max(delay - self.best, 0.0)

    def hindsight(self, rounds: int) -> float:
        return 0.0
