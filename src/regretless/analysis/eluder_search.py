"""Depth-first search for long eluder sequences."""

from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.jit import entry, kernels
from regretless.numerics.random import split, u64
from regretless.numerics.state import Scalars, zeros
from regretless.numerics.vectors import fill, highest

RUNNING, FOUND, EXHAUSTED = range(3)
_SLOTS = 1 << 21


class _Progress(Scalars):
    low: float = 0.0
    high: float = 0.0
    goal: int = 0
    depth: int = 0
    first: int = 0
    second: int = 0
    stamp: int = 0


@kernels
class Search(NamedTuple):
    """Looks for `v.goal` actions, each with a witness: a model whose squared distance from the
    reference is at least `v.low` there, and sums to less than `v.high` over the earlier ones.

    A goal of 0 follows the best guess to its end. What can follow depends only on the set chosen,
    so sets are remembered in `visited`, exactly for up to 128 actions and by a hash beyond.
    Row d of `sums`, `alive` and `promise` belongs to the node at depth d.
    """

    distances: Floats
    ranked: Ints
    sums: Floats
    alive: Ints
    living: Ints
    promise: Floats
    path: Ints
    used: Ints
    codes: Ints
    visited: Ints
    counts: Ints
    owner: Ints
    trail: Ints
    queue: Ints
    v: _Progress

    def toggle(self, action: int) -> None:
        self.used[action] ^= 1
        self.v.first ^= self.codes[action, 0]
        self.v.second ^= self.codes[action, 1]

    def is_new(self) -> bool:
        v = self.v
        slot = self.visited[
            int(split(split(u64(0), v.first), v.second) & u64(len(self.visited) - 1))
        ]
        seen = slot[0] == v.first and slot[1] == v.second and slot[2] == v.stamp
        slot[0], slot[1], slot[2] = v.first, v.second, v.stamp
        return not seen

    def open(self, depth: int) -> None:
        """Rank the actions that could come next, or none if the goal is out of reach."""
        v, promise, counts = self.v, self.promise[depth], self.counts
        fill(promise, 0.0)
        fill(counts, 0)
        for i in range(self.living[depth]):
            row, share = self.distances[self.alive[depth, i]], 1.0 / (v.high - self.sums[depth, i])
            for action in range(len(row)):
                promise[action] -= min(1.0, row[action] * share)
                counts[action] += row[action] >= v.low
        options = 0
        for action in range(len(promise)):
            usable = counts[action] > 0 and not self.used[action]
            promise[action] = promise[action] if usable else -np.inf
            options += usable
        need = v.goal - depth
        if need > 0 and (
            options < need or not self.can_last(depth, need) or self.match(depth, need) < need
        ):
            fill(promise, -np.inf)

    def can_last(self, depth: int, need: int) -> bool:
        """Return whether enough models could live long enough, on their mildest actions."""
        counts, promise = self.counts, self.promise[depth]
        fill(counts, 0)
        for i in range(self.living[depth]):
            model, total, steps = self.alive[depth, i], self.sums[depth, i], 0
            for action in self.ranked[model]:
                if promise[action] > -np.inf:
                    total += self.distances[model, action]
                    if total > self.v.high * (1.0 + 1e-12) or steps == need - 1:
                        break
                    steps += 1
            counts[steps] += 1
        lasting = 0
        for steps in range(need - 1, -1, -1):
            lasting += counts[steps]
            if lasting < need - steps:
                return False
        return True

    def match(self, depth: int, enough: int) -> int:
        """Match living models to unused actions, and return how many, up to `enough`."""
        owner, trail, queue = self.owner, self.trail, self.queue
        fill(owner, -1)
        fill(trail, -2)
        size = 0
        for start in self.alive[depth][: self.living[depth]]:
            # Breadth first over actions. `trail` leads back, and -1 marks a first step.
            head, tail, model, via, end = 0, 0, start, -1, -1
            while end < 0:
                for action in range(len(owner)):
                    if trail[action] == -2 and not self.used[action]:
                        if self.distances[model, action] >= self.v.low:
                            trail[action], queue[tail], tail = via, action, tail + 1
                            if owner[action] < 0:
                                end = action
                                break
                if head == tail:
                    break
                via, head = queue[head], head + 1
                model = owner[via]
            if end >= 0:
                while trail[end] >= 0:
                    owner[end], end = owner[trail[end]], trail[end]
                owner[end] = start
                size += 1
                if size >= enough:
                    break
                fill(trail, -2)
        return size

    def descend(self, depth: int, action: int) -> None:
        kept = 0
        for i in range(self.living[depth]):
            model = self.alive[depth, i]
            total = self.sums[depth, i] + self.distances[model, action]
            self.alive[depth + 1, kept], self.sums[depth + 1, kept] = model, total
            kept += total < self.v.high
        self.living[depth + 1] = kept
        self.open(depth + 1)

    def begin(self, low: float, high: float, goal: int) -> None:
        """Start a search. Runs in Python."""
        v = self.v
        v.low, v.high, v.goal, v.depth, v.first, v.second = low, high, goal, -1, 0, 0
        v.stamp += 1
        self.used[:] = 0


@entry
def advance(search: Search, nodes: int) -> int:
    """Visit up to so many nodes. On FOUND the sequence is `path[:v.depth]`."""
    v = search.v
    if v.depth < 0:
        v.depth = 0
        search.open(0)
    for _ in range(nodes):
        promise = search.promise[v.depth]
        best = highest(promise)
        if best == -np.inf:
            if v.goal == 0 or v.depth == 0:
                return FOUND if v.goal == 0 else EXHAUSTED
            v.depth -= 1
            search.toggle(search.path[v.depth])
            continue
        action = 0
        while promise[action] != best:
            action += 1
        promise[action] = -np.inf
        search.toggle(action)
        if not search.is_new():
            search.toggle(action)
            continue
        search.path[v.depth] = action
        search.descend(v.depth, action)
        v.depth += 1
        if v.depth == v.goal:
            return FOUND
    return RUNNING


@entry
def matching_bound(search: Search) -> int:
    """Return an upper bound on the length, right after `begin`."""
    return search.match(0, len(search.owner))


def start_search(models: int, actions: int) -> Search:
    depth = min(models, actions) + 1
    codes = np.random.default_rng(0).integers(-(2**63), 2**63, (actions, 2))
    exact = np.arange(min(actions, 128))
    codes[exact] = 0
    codes[exact, exact // 64] = np.int64(1) << exact % 64

    def integers(*shape: int) -> Ints:
        array: Ints = zeros(*shape, dtype=np.int64)
        return array

    search = Search(
        distances=zeros(models, actions),
        ranked=integers(models, actions),
        sums=zeros(depth, models),
        alive=integers(depth, models),
        living=integers(depth),
        promise=zeros(depth, actions),
        path=integers(depth),
        used=integers(actions),
        codes=codes,
        visited=integers(min(_SLOTS, 4 << min(actions, 30)), 3),
        counts=integers(actions + 1),
        owner=integers(actions),
        trail=integers(actions),
        queue=integers(actions),
        v=_Progress(),
    )
    search.alive[0], search.living[0] = np.arange(models), models
    return search
