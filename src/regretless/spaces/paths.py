"""Routes through a graph, as an action space."""

import functools
import itertools
from typing import Any

import numpy as np

from regretless.base.arrays import Floats
from regretless.base.settings import Checked, unknown
from regretless.spaces.arms import as_name
from regretless.spaces.graph import as_graph
from regretless.spaces.space import Space


class Paths(Space):
    """Simple paths from `source` to `target`. An action is a tuple of nodes.

    `length` names an edge attribute that costs are thought to be roughly proportional to.

    On an acyclic graph the search is exact for any edge costs. With cycles, or undirected edges,
    that would be NP-hard, so costs are taken to be non-negative, as delays are: a negative
    estimate counts as almost zero. That only makes an edge look as good as it can be, so no
    route is ever ruled out.
    """

    graph: Any
    source: Checked[object]
    target: Checked[object]
    length: str | None = None

    def check(self) -> None:
        self._set("graph", as_graph(self.graph, self.length))
        self._set("source", as_name(self.source))
        self._set("target", as_name(self.target))
        source, target = self.ends
        starts, arcs, _ = self.graph.arcs
        reached, frontier = {source}, [source]
        for node in frontier:
            for head in set(arcs[starts[node] : starts[node + 1], 0].tolist()) - reached:
                reached.add(head)
                frontier.append(head)
        if source == target or target not in reached:
            raise ValueError(f"no path leads from {self.source!r} to {self.target!r}")

    @functools.cached_property
    def _nodes(self) -> dict[object, int]:
        return {node: index for index, node in enumerate(self.graph.nodes)}

    @functools.cached_property
    def ends(self) -> tuple[int, int]:
        for end in (self.source, self.target):
            if end not in self._nodes:
                raise unknown("node", end, self.graph.nodes)
        return self._nodes[self.source], self._nodes[self.target]

    @property
    def dimension(self) -> int:
        return len(self.graph.edges)

    def action(self, arm: int, point: Floats) -> tuple[object, ...]:
        links: dict[int, list[int]] = {}
        for a, b in self.graph.edges[point > 0].tolist():
            links.setdefault(a, []).append(b)
            links.setdefault(b, []).append(a)
        path = [self.ends[0]]
        while path[-1] != self.ends[1]:
            path.append(next(node for node in links[path[-1]] if node not in path[-2:]))
        return tuple(self.graph.nodes[node] for node in path)

    def locate(self, action: Any) -> tuple[int, Floats]:
        point = np.zeros(self.dimension)
        try:
            nodes = [self._nodes[as_name(node)] for node in action]
            point[[self.graph.edge_at[step] for step in itertools.pairwise(nodes)]] = 1.0
            valid = (nodes[0], nodes[-1]) == self.ends and len(set(nodes)) == len(nodes)
        except (KeyError, TypeError, IndexError):
            valid = False
        if not valid:
            raise ValueError(f"{action!r} is no path from {self.source!r} to {self.target!r}")
        return 0, point
