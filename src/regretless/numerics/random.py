"""Counter-based random streams.

A draw is a hash of where it is needed: seed, run, round and purpose. So results do not depend on
workers or chunks, all policies meet the same luck, and there is no generator state to save.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from regretless.base.arrays import Floats, as_count
from regretless.numerics.jit import INLINED, kernel, subroutine

#: 64 random bits.
Key = int

POLICY, PROBLEM, ALLOWED, IDS = range(4)

_GOLDEN, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def u64(value: int) -> Key:
    """Wrap to 64 bits, as compiled code does by itself."""
    return int(value) & 0xFFFFFFFFFFFFFFFF


@overload(u64, jit_options=INLINED)  # type: ignore[untyped-decorator]
def _u64(value: Any) -> Callable[[int], np.uint64]:
    def cast(value: Any) -> np.uint64:
        return np.uint64(value)

    return cast


@kernel
def split(key: Key, index: int) -> Key:
    """Return the key's `index`-th child, by the SplitMix64 hash."""
    z = u64(u64(key) + u64(index + 1) * u64(_GOLDEN))
    z = u64((z ^ (z >> 30)) * u64(_FIRST))
    z = u64((z ^ (z >> 27)) * u64(_SECOND))
    return z ^ (z >> 31)


def root(seed: int | None) -> Key:
    """Return the key of a seed. None draws fresh entropy."""
    entropy = None if seed is None else as_count(seed, "seed", least=0)
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])


@kernel
def stream(key: Key, run: int, purpose: int) -> Key:
    """Return the key whose children are one run's rounds, for one purpose."""
    return split(split(key, run), purpose)


def generator() -> Callable[[Key], np.random.Generator]:
    """Return a function that points one NumPy generator at a key, faster than making a new one."""
    bits = np.random.PCG64(0)
    rng = np.random.Generator(bits)
    state = bits.state

    def at(key: Key) -> np.random.Generator:
        state["state"]["state"] = int(key) << 64 | split(key, 0)
        bits.state = state
        return rng

    return at


@kernel
def uniform(key: Key) -> float:
    """Return a draw from (0, 1)."""
    return (int(key >> 12) + 0.5) * 2.0**-52


def _ziggurat() -> tuple[Floats, Floats]:
    """Return the edges and heights of 256 layers of equal area under exp(-x^2/2)."""
    tail = 3.654152885361009
    area = tail * math.exp(-tail * tail / 2) + math.sqrt(math.pi / 2) * math.erfc(tail / 2**0.5)
    edges = [area / math.exp(-tail * tail / 2), tail]
    while len(edges) < 256:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    array = np.array([*edges, 0.0])
    return array, np.exp(-array * array / 2)


_EDGES, _HEIGHTS = _ziggurat()


@kernel
def _layer_point(key: Key) -> tuple[int, float]:
    layer = int(key & u64(255))
    return layer, (2.0 * uniform(key) - 1.0) * _EDGES[layer]


@kernel
def normal(key: Key) -> float:
    """Return a standard normal draw."""
    layer, x = _layer_point(key)
    return x if abs(x) < _EDGES[layer + 1] else _normal_by_rejection(key)


@subroutine
def _normal_by_rejection(key: Key) -> float:
    while True:
        layer, x = _layer_point(key)
        if abs(x) < _EDGES[layer + 1]:
            return x
        while layer == 0:
            beyond = -math.log(uniform(split(key, 0))) / _EDGES[1]
            if -2.0 * math.log(uniform(split(key, 1))) > beyond * beyond:
                return math.copysign(_EDGES[1] + beyond, x)
            key = split(key, 2)
        rise = uniform(split(key, 0)) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        if _HEIGHTS[layer] + rise < math.exp(-0.5 * x * x):
            return x
        key = split(key, 1)


@kernel
def gamma(key: Key, shape: float, step: float) -> float:
    """Return a Gamma draw, for shape >= 1 and step = gamma_step(shape) (Marsaglia and Tsang)."""
    d = shape - 1.0 / 3.0
    while True:
        w = step * normal(key)
        u = uniform(split(key, 3))
        base = 1.0 + w
        # The series of the log acceptance ratio gives a squeeze that tightens as the shape grows.
        if 0.75 * d * (w * w) * (w * w) < (1.0 - u) * min(base, 1.0):
            return d * base * base * base
        if base > 0.0 and math.log(u) < 3.0 * d * (math.log(base) - w + w * w / 2 - w * w * w / 3):
            return d * base * base * base
        key = split(key, 4)


@kernel
def gamma_step(shape: float) -> float:
    """Return the constant that `gamma` needs, which is worth keeping between draws."""
    return 1.0 / math.sqrt(9.0 * shape - 3.0)
