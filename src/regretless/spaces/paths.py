"""Routes through a graph, found by shortest-path searches and never listed."""

import functools
import graphlib
import itertools
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints, as_floats
from regretless.base.settings import Settings, unknown
from regretless.numerics.jit import kernel, kernels, subroutine
from regretless.numerics.state import Fixed, Scratch, variables, zeros
from regretless.numerics.vectors import copy, fill
from regretless.spaces.arms import Arms, as_name
from regretless.spaces.space import Space, Turn


class Graph(Settings):
    """Nodes by name, and edges as rows of two node indices with a length each."""

    nodes: Any
    edges: Any
    lengths: Any
    directed: bool

    def check(self) -> None:
        self._set("nodes", tuple(Arms(self.nodes).actions))
        self._set("lengths", as_floats(self.lengths, "the edges' lengths", 1))
        self._set("edges", as_floats(self.edges, "the graph's edges", 2).astype(np.int64))
        inside = self.edges.min() >= 0 and self.edges.max() < len(self.nodes)
        if self.edges.shape != (len(self.lengths), 2) or not inside:
            raise ValueError("each edge needs two nodes of the graph and one length")
        if self.lengths.min() <= 0:
            raise ValueError(f"edges' lengths must be positive, unlike {self.lengths.min()}")
        if len(self.edge_at) < len(self.edges) * (1 if self.directed else 2):
            raise ValueError("the graph has parallel edges; put a node in the middle of one")

    @functools.cached_property
    def edge_at(self) -> dict[tuple[int, int], int]:
        found = {(a, b): edge for edge, (a, b) in enumerate(self.edges.tolist())}
        return found if self.directed else found | {(b, a): e for (a, b), e in found.items()}

    @functools.cached_property
    def arcs(self) -> tuple[Ints, Ints, Ints]:
        """Return where each node's arcs start, their (head, edge), and any topological order."""
        arcs = np.array(sorted((a, b, edge) for (a, b), edge in self.edge_at.items()))
        starts = np.searchsorted(arcs[:, 0], np.arange(len(self.nodes) + 1))
        sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
        for tail, head in self.edge_at:
            sorter.add(head, tail)
        try:
            order = list(sorter.static_order())
        except graphlib.CycleError:
            order = []
        return starts, arcs[:, 1:].copy(), np.array(order, np.int64)


def as_graph(graph: Any, length: str | None) -> Graph:
    """Return a NetworkX graph, node-link data or a node-link JSON file as a `Graph`."""
    if isinstance(graph, Graph):
        return graph
    if isinstance(graph, str | os.PathLike):
        limits.check(Path(graph).stat().st_size, limits.FILE_BYTES / 16, "bytes in a graph file")
        try:
            graph = msgspec.json.decode(Path(graph).read_text(encoding="utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{graph} is not node-link JSON: {error}") from None
    try:
        if isinstance(graph, Mapping):
            links = graph["edges"] if "edges" in graph else graph["links"]
            nodes, directed = [node["id"] for node in graph["nodes"]], graph.get("directed", False)
            edges = [(link["source"], link["target"], link) for link in links]
        else:
            nodes, directed, edges = list(graph), graph.is_directed(), graph.edges(data=True)
    except (KeyError, TypeError, AttributeError):
        raise TypeError("a graph is a NetworkX graph, or node-link data or its file") from None
    limits.check(len(edges), limits.EDGES, "edges")
    names = Arms([as_name(node) for node in nodes])
    edges = [(names.arm(as_name(a)), names.arm(as_name(b)), d) for a, b, d in edges if a != b]
    for _, _, data in edges:
        if length is not None and length not in data:
            raise unknown("edge attribute", length, data)
    lengths = [1.0 if length is None else data[length] for _, _, data in edges]
    return Graph(names.names, [edge[:2] for edge in edges], lengths, bool(directed))


class Paths(Space):
    """Simple paths from `source` to `target`. An action is a tuple of nodes.

    `length` names an edge attribute that costs are thought to be roughly proportional to.

    On an acyclic graph the search is exact for any edge costs. With cycles, or undirected edges,
    that would be NP-hard, so costs are taken to be non-negative, as delays are: a negative
    estimate counts as almost zero. That only makes an edge look as good as it can be, so no
    route is ever ruled out.
    """

    graph: Any
    source: Any
    target: Any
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
    def _nodes(self) -> dict[Any, int]:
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

    def action(self, arm: int, point: Floats) -> tuple[Any, ...]:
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

    def menu(self, entries: int) -> "RouteMenu":
        nodes = len(self.graph.nodes)
        starts, arcs, order = self.graph.arcs
        return RouteMenu(
            *self.ends,
            starts,
            arcs,
            order,
            volumes=np.full(entries, 1 / entries),
            routes=zeros(entries + 1, nodes, dtype=np.int64),
            hops=zeros(entries + 1, dtype=np.int64),
            v=variables(listed=0),
            distances=zeros(nodes),
            parents=zeros(nodes, 2, dtype=np.int64),
            heap_keys=zeros(len(arcs) + 2),
            heap_nodes=zeros(len(arcs) + 2, dtype=np.int64),
        )


@kernels
class RouteMenu(NamedTuple):
    """The `v.listed` distinct routes on offer in this round, each as a list of edges."""

    source: int
    target: int
    starts: Fixed
    arcs: Fixed
    order: Fixed
    volumes: Fixed
    routes: Scratch
    hops: Scratch
    v: Scratch
    distances: Scratch
    parents: Scratch
    heap_keys: Scratch
    heap_nodes: Scratch

    def clear(self) -> None:
        self.v.listed = 0

    def route(self, arm: int) -> Ints:
        edges: Ints = self.routes[arm][: self.hops[arm]]
        return edges

    def offer(self, costs: Floats, least: float) -> int:
        """List the cheapest route and return its entry. With cycles, `least` floors the costs."""
        _search(self, costs, least)
        arm, node, hops = self.v.listed, self.target, 0
        while node != self.source:
            node, self.routes[arm, hops] = self.parents[node, 0], self.parents[node, 1]
            hops += 1
        self.hops[arm] = hops
        return self.keep()

    def offer_route(self, edges: Ints) -> int:
        self.hops[self.v.listed] = len(edges)
        copy(self.route(self.v.listed), edges)
        return self.keep()

    def keep(self) -> int:
        new = self.route(self.v.listed)
        for arm in range(self.v.listed):
            same = self.hops[arm] == len(new)
            for hop in range(len(new) * same):
                same &= self.routes[arm, hop] == new[hop]
            if same:
                return arm
        self.v.listed += 1
        return int(self.v.listed - 1)

    def total(self, arm: int, values: Floats) -> float:
        result = 0.0
        for edge in self.route(arm):
            result += values[edge]
        return result

    def serve(self, turn: Turn, arm: int, probability: float) -> float:
        fill(turn.point, 0.0)
        for edge in self.route(arm):
            turn.point[edge] = 1.0
        return probability

    def labels(self, space: Space) -> list[Any]:
        """Return the listed routes as tuples of nodes. Runs in Python."""
        routes = [self.route(arm) for arm in range(self.v.listed)]
        return [
            space.action(0, np.bincount(r, None, space.dimension).astype(float)) for r in routes
        ]

    def finest(self) -> float:
        return float(self.volumes[0])


@kernel
def _sift(keys: Floats, nodes: Ints, size: int, hole: int, key: float, node: int) -> None:
    """Put an item into a hole of a binary heap that starts at index 1."""
    while hole > 1 and keys[hole >> 1] > key:
        keys[hole], nodes[hole], hole = keys[hole >> 1], nodes[hole >> 1], hole >> 1
    while 2 * hole <= size:
        child = 2 * hole + (2 * hole < size and keys[2 * hole + 1] < keys[2 * hole])
        if keys[child] >= key:
            break
        keys[hole], nodes[hole], hole = keys[child], nodes[child], child
    keys[hole], nodes[hole] = key, node


@subroutine
def _search(menu: RouteMenu, costs: Floats, least: float) -> None:
    """Relax nodes in topological order if there is one, else in Dijkstra's."""
    distances, keys, nodes = menu.distances, menu.heap_keys, menu.heap_nodes
    acyclic = len(menu.order) > 0
    least = -1e290 if acyclic else least
    fill(distances, math.inf)
    distances[menu.source] = keys[1] = 0.0
    nodes[1] = menu.source
    size = len(menu.order) if acyclic else 1
    while size > 0:
        size -= 1
        if acyclic:
            node = menu.order[len(menu.order) - 1 - size]
        else:
            node, key = nodes[1], keys[1]
            _sift(keys, nodes, size, 1, keys[size + 1], nodes[size + 1])
            if key > distances[node]:
                continue
        if node == menu.target:
            return
        for arc in range(menu.starts[node], menu.starts[node + 1]):
            head, edge = menu.arcs[arc, 0], menu.arcs[arc, 1]
            distance = distances[node] + (costs[edge] if costs[edge] > least else least)
            if distance < distances[head]:
                distances[head], menu.parents[head, 0], menu.parents[head, 1] = distance, node, edge
                if not acyclic:
                    size += 1
                    _sift(keys, nodes, size, size, distance, head)
