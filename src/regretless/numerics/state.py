"""States: named tuples of arrays, whose annotations say what is learnt and what is not.

An array or record is a learnt statistic, and is saved under its name, unless it is `Scratch`
or `Fixed`. Numbers in the tuple are settings.
"""

import functools
import inspect
import math
import typing
from collections.abc import Iterator
from typing import Annotated, Any, Self, TypeVar, cast, dataclass_transform

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints

#: Mutable scalars with names, made by `variables`.
Vars = Any
#: A statistic whose first axis runs over the arms.
PerArm = Annotated[Floats, "per arm"]
#: Marks a part whose statistics all arms share, whatever its own annotations say.
SHARED = "shared"
#: Working space. Nothing in it outlives a call.
Scratch = Annotated[Any, "derived"]
#: Data that follows from the settings alone.
Fixed = Annotated[Any, "derived"]
T = TypeVar("T")
#: Like `Scratch` and `Fixed`, for anything but an array of floats.
Unsaved = Annotated[T, "derived"]

_MARGIN = 512


def zeros(*shape: int, dtype: Any = np.float64) -> Any:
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


def variables(**values: float) -> Vars:
    """Return a record of mutable scalars: floats, or integers where the initial value is one."""
    layout = _layout(tuple(values), tuple(isinstance(value, int) for value in values.values()))
    records = zeros(1, dtype=layout)
    records[0] = tuple(values.values())
    return records[0]


@dataclass_transform(kw_only_default=True)
class Scalars:
    """Declares mutable scalars, each a float or an int, with their first values.

    Calling a subclass gives a NumPy record, which kernels can write, with the fields that mypy
    sees here.
    """

    def __new__(cls, **values: float) -> Self:
        layout, defaults = _declared(cls)
        given = defaults | values
        if given.keys() != set(layout.names or ()):
            raise TypeError(f"{cls.__name__} has the fields {layout.names}, not {tuple(given)}")
        records = zeros(1, dtype=layout)
        records[0] = tuple(given[name] for name in layout.names or ())
        return cast(Self, records[0])


@functools.cache
def _declared(cls: type) -> tuple[np.dtype[np.record], dict[str, float]]:
    kinds = inspect.get_annotations(cls)
    layout = _layout(tuple(kinds), tuple(kind is int for kind in kinds.values()))
    return layout, {name: value for name, value in vars(cls).items() if name in kinds}


def view(record: Vars) -> Any:
    """Return a record as a writable array of one."""
    return np.asarray(record).reshape(1)


@functools.cache
def _layout(names: tuple[str, ...], whole: tuple[bool, ...]) -> np.dtype[Any]:
    if clashes := [name for name in names if hasattr(np.record, name)]:
        raise ValueError(f"{clashes} would be hidden by a NumPy record's own attributes")
    fields = [(name, "i8" if is_int else "f8") for name, is_int in zip(names, whole, strict=True)]
    return np.dtype((np.record, fields), align=True)


@functools.cache
def _roles(cls: Any) -> dict[str, str]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {name: getattr(hint, "__metadata__", ("",))[0] for name, hint in hints.items()}


def parts(state: Any) -> Iterator[Any]:
    """Yield a state's nested named tuples, innermost first."""
    if isinstance(state, tuple) and hasattr(state, "_fields"):
        for name, role in _roles(state.__class__).items():
            if role != "derived":
                yield from parts(getattr(state, name))
        yield state


def _leaves(state: Any, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    for name, role in _roles(state.__class__).items():
        value = getattr(state, name)
        if role == "derived":
            continue
        if isinstance(value, np.ndarray):
            yield prefix + name, value, role
        elif isinstance(value, np.record):
            record = view(value)
            for field in record.dtype.names or ():
                yield prefix + field, record[field], role
        elif isinstance(value, tuple) and hasattr(value, "_fields"):
            for path, leaf, inner in _leaves(value, f"{prefix}{name}."):
                yield path, leaf, role or inner


def statistics(state: Any) -> dict[str, Any]:
    """Return writable views of everything that a state has learnt, by name."""
    return {name: value for name, value, _ in _leaves(state)}


def within(size: int, *indices: Any) -> bool:
    """Return whether all these can index an array of this size.

    Compiled code checks no bounds, so a part that keeps indices has an `is_sound` method, which
    is asked after loading.
    """
    return all(np.min(index) >= 0 and np.max(index) < size for index in indices)


def buffers(state: Any) -> list[Any]:
    """Return the same memory as `statistics`, in fewer pieces."""
    return [
        view(value).view(np.uint8) if isinstance(value, np.record) else value
        for part in parts(state)
        for value, role in zip(part, _roles(part.__class__).values(), strict=True)
        if role != "derived" and isinstance(value, np.ndarray | np.record)
    ]


def carry_over(old: Any, new: Any, kept: Ints | None = None) -> None:
    """Copy what one state has learnt into a fresh one with more features or other arms.

    `kept` gives each new arm's old index, or -1 for an arm that was added. Parts that need more
    than a copy define `adopt(old part)` or `rearrange(kept)`.
    """
    learnt = statistics(old)
    for name, target, role in _leaves(new):
        source = learnt[name]
        if kept is not None and role == "per arm":
            shared = (*(slice(n) for n in map(min, source.shape[1:], target.shape[1:])), ...)
            target[kept >= 0, *shared] = source[kept[kept >= 0], *shared]
        else:
            shared = (*(slice(n) for n in map(min, source.shape, target.shape)), ...)
            target[shared] = source[shared]
    for before, part in zip(parts(old), parts(new), strict=True):
        if hasattr(part, "adopt"):
            part.adopt(before)
        if kept is not None and hasattr(part, "rearrange"):
            part.rearrange(kept)
