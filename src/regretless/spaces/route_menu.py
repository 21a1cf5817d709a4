"""The menu of a graph: routes found by shortest-path searches, since there are too many to list."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.jit import kernel, kernels, subroutine
from regretless.numerics.state import Fixed, Scalars, Scratch, Unsaved, zeros
from regretless.numerics.vectors import copy, fill
from regretless.spaces.paths import Paths
from regretless.spaces.space import Space, Turn


class _Listing(Scalars):
    listed: int = 0


@kernels
class RouteMenu(NamedTuple):
    """The `v.listed` distinct routes on offer in this round, each as a list of edges."""

    source: int
    target: int
    starts: Unsaved[Ints]
    arcs: Unsaved[Ints]
    order: Unsaved[Ints]
    volumes: Fixed
    routes: Unsaved[Ints]
    hops: Unsaved[Ints]
    v: Unsaved[_Listing]
    distances: Scratch
    parents: Unsaved[Ints]
    heap_keys: Scratch
    heap_nodes: Unsaved[Ints]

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

    def labels(self, space: Space) -> list[object]:
        """Return the listed routes as tuples of nodes. Runs in Python."""
        routes = [self.route(arm) for arm in range(self.v.listed)]
        return [
            space.action(0, np.bincount(r, None, space.dimension).astype(float)) for r in routes
        ]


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


def route_menu(space: Paths, entries: int) -> RouteMenu:
    nodes = len(space.graph.nodes)
    starts, arcs, order = space.graph.arcs
    return RouteMenu(
        *space.ends,
        starts,
        arcs,
        order,
        volumes=np.full(entries, 1 / entries),
        routes=zeros(entries + 1, nodes, dtype=np.int64),
        hops=zeros(entries + 1, dtype=np.int64),
        v=_Listing(),
        distances=zeros(nodes),
        parents=zeros(nodes, 2, dtype=np.int64),
        heap_keys=zeros(len(arcs) + 2),
        heap_nodes=zeros(len(arcs) + 2, dtype=np.int64),
    )
