"""Array types, and the checks that turn users' numbers into them."""

import math
import numbers
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regretless.base import limits
from regretless.base.settings import Checked

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
#: What users give for an array. `ArrayLike` alone refuses rows of ints beside rows of floats.
Numbers = ArrayLike | Sequence[object]


class _Converted(Protocol):
    """Type checkers take a field's argument from `__set__`, and its value from `__get__`."""

    def __get__(self, instance: object, owner: type | None = None) -> Floats: ...

    def __set__(self, instance: object, value: Numbers) -> None: ...


#: A setting that users give as anything like an array, and that `check` passes to `as_floats`.
ArraySetting = Checked[_Converted]


def as_floats(values: object, name: str, *dimensions: int) -> Floats:
    """Return a private, finite, non-empty copy with one of the given numbers of dimensions."""
    limits.check(math.prod(getattr(values, "shape", ())), limits.TABLE_CELLS, f"cells in {name}")
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold only numbers, in equal rows: {error}") from None
    if array.ndim not in dimensions:
        wanted = " or ".join(map(str, dimensions))
        raise ValueError(f"{name} must have {wanted} dimension(s), but has shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty; give at least one value")
    if not (array.min() >= -limits.MAGNITUDE and array.max() <= limits.MAGNITUDE):
        where = np.argwhere(~(np.abs(array) <= limits.MAGNITUDE))[0].tolist()
        raise ValueError(
            f"{name}{where} is {array[tuple(where)]}; "
            f"values must be finite and within ±{limits.MAGNITUDE:g}"
        )
    return array


def as_count(value: object, name: str, least: int = 1, most: float = math.inf) -> int:
    """Return a whole number in a range. Floats such as 1e5 count."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if int(value) > most:
        raise ValueError(f"{name} is {int(value):,}, and the limit is {most:,.0f}")
    return int(value)


def as_positive(value: object, name: str) -> float:
    """Return a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) <= limits.MAGNITUDE:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return float(value)


def as_range(value: object) -> tuple[float, float] | None:
    """Return a declared reward range, or None."""
    if value is None:
        return None
    ends = as_floats(value, "reward_range", 1)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"reward_range must be (low, high) with low < high, not {value!r}")
    return float(ends[0]), float(ends[1])
