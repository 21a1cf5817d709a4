"""States: named tuples of arrays, whose annotations say what is learnt and what is not.

An array or a record of `Scalars` is a learnt statistic, and is saved under its name, unless it is
`Scratch`, `Fixed` or `Unsaved`. Numbers in the tuple are settings.
"""

import functools
import inspect
import math
import operator
import typing
from collections.abc import Iterator
from typing import Annotated, Any, Self, TypeVar, cast, dataclass_transform

import numpy as np
from numpy.typing import DTypeLike, NDArray

from regretless.base import limits
from regretless.base.arrays import Floats

T = TypeVar("T")
#: An array of any kind of number.
Array = NDArray[np.generic]

PER_ARM, _INLINE, _UNSAVED = "per arm", "inline", "unsaved"
#: A statistic whose first axis runs over the arms.
PerArm = Annotated[Floats, PER_ARM]
#: A part whose statistics all arms share, whatever its own annotations say.
Shared = Annotated[T, "shared"]
#: A part whose statistics keep their own names, so that wrapping it changes nothing that is saved.
Inline = Annotated[T, _INLINE]
#: Working space. Nothing in it outlives a call.
Scratch = Annotated[Floats, _UNSAVED]
#: Data that follows from the settings alone.
Fixed = Annotated[Floats, _UNSAVED]
#: Like those two for any other type, and for a second name of a part that is saved elsewhere.
Unsaved = Annotated[T, _UNSAVED]

_MARGIN = 512


def zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return zeros on a cache line's boundary, well apart from any other array.

    Threads then share no cache line. And since vectorised loops fall back to scalar ones, which
    round differently, when their arrays lie close, results do not depend on the allocator.
    """
    size = math.prod(shape)
    if size > 10**6:
        limits.check(size * 8, limits.STATE_BYTES, "bytes of state for this policy")
    length = size * np.dtype(dtype).itemsize
    memory = np.zeros(length + 2 * _MARGIN + 64, np.uint8)
    start = _MARGIN + -memory.ctypes.data % 64
    return memory[start : start + length].view(dtype).reshape(shape)


def full(size: int, value: float) -> Floats:
    """Like `zeros`, with another value."""
    array: Floats = zeros(size)
    array[:] = value
    return array


@dataclass_transform(kw_only_default=True)
class Scalars:
    """Declares mutable scalars, each a float or an int, with their first values.

    Calling a subclass gives a NumPy record, which kernels can write, with the fields that mypy
    sees here.
    """

    def __new__(cls, **values: float) -> Self:
        names, layout, defaults = _declared(cast(type, cls))
        given = defaults | values
        if given.keys() != set(names):
            raise TypeError(f"{cls.__name__} has the fields {names}, not {list(given)}")
        records = zeros(1, dtype=layout)
        records[0] = tuple(given[name] for name in names)
        return cast(Self, records[0])


@functools.cache
def _declared(cls: type) -> tuple[list[str], np.dtype[np.void], dict[str, float]]:
    kinds = inspect.get_annotations(cls)
    if clashes := [name for name in kinds if name in dir(np.void)]:
        raise ValueError(f"{clashes} would hide a NumPy record's own attributes")
    fields = [(name, "i8" if kind is int else "f8") for name, kind in kinds.items()]
    # NumPy's own `record` finds its fields ten times more slowly.
    access = {name: property(operator.itemgetter(name)) for name in kinds}
    record = type(cls.__name__, (np.void,), access | {"__setattr__": np.void.__setitem__})
    defaults = {name: value for name, value in vars(cls).items() if name in kinds}
    return list(kinds), np.dtype((record, fields), align=True), defaults


def view(record: object) -> NDArray[np.void]:
    """Return a record as a writable array of one."""
    return np.asarray(record).reshape(1)


@functools.cache
def _roles(cls: type) -> dict[str, str]:
    """Return the fields of a named tuple that are saved, each with its role or ""."""
    hints = typing.get_type_hints(cls, include_extras=True)
    roles = {name: getattr(hint, "__metadata__", ("",))[0] for name, hint in hints.items()}
    return {name: role for name, role in roles.items() if role != _UNSAVED}


def _fields(state: object) -> list[tuple[str, object, str]]:
    roles = _roles(state.__class__) if isinstance(state, tuple) else {}
    return [(name, getattr(state, name), role) for name, role in roles.items()]


def parts(state: object) -> list[object]:
    """Return a state's nested named tuples, innermost first."""
    if not isinstance(state, tuple):
        return []
    values = map(state.__getattribute__, _roles(state.__class__))
    return [*(part for value in values if isinstance(value, tuple) for part in parts(value)), state]


def leaves(state: object, prefix: str = "") -> Iterator[tuple[str, Array, str]]:
    """Yield each statistic's name, a writable view of it, and its role."""
    for name, value, role in _fields(state):
        if isinstance(value, np.ndarray):
            yield prefix + name, value, role
        elif isinstance(value, np.void):
            record = view(value)
            for field in record.dtype.names or ():
                yield prefix + field, record[field], role
        elif role == _INLINE:
            yield from leaves(value, prefix)
        else:
            for path, leaf, inner in leaves(value, f"{prefix}{name}."):
                yield path, leaf, role or inner


def sharing(state: T, source: object, scalars: bool = True) -> T:
    """Return a state whose statistics are another's, not copies, wherever their shapes agree."""
    swaps: dict[int, object] = {}

    def pair(mine: object, theirs: object) -> None:
        for name, value, _ in _fields(mine):
            other = getattr(theirs, name)
            if not isinstance(value, np.ndarray | np.void):
                pair(value, other)
            elif value.shape == other.shape and (scalars or isinstance(value, np.ndarray)):
                swaps[id(value)] = other

    def rebuilt(value: object) -> object:
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(rebuilt, value))
        return swaps.get(id(value), value)

    pair(state, source)
    return cast(T, rebuilt(state))


def statistics(state: object) -> dict[str, Array]:
    """Return writable views of everything that a state has learnt, by name."""
    return {name: value for name, value, _ in leaves(state)}


def buffers(state: object) -> list[Array]:
    """Return the same memory as `statistics`, in fewer pieces."""
    found: list[Array] = []
    for _, value, _ in _fields(state):
        if isinstance(value, np.ndarray | np.void):
            found.append(
                value if isinstance(value, np.ndarray) else np.frombuffer(view(value), "u1")
            )
        elif isinstance(value, tuple):
            found += buffers(value)
    return found
