"""Graphs, from NetworkX, node-link data or its file."""

import functools
import graphlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints, as_floats
from regretless.base.settings import Checked, Settings, unknown
from regretless.spaces.arms import Arms, as_name


class Graph(Settings):
    """Nodes by name, and edges as rows of two node indices with a length each."""

    nodes: Checked[Sequence[object]]
    edges: Checked[Ints]
    lengths: Checked[Floats]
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
    pairs = np.array([edge[:2] for edge in edges])
    return Graph(names.actions, pairs, as_floats(lengths, "the edges' lengths", 1), bool(directed))
