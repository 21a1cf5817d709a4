"""Calling compiled code on a state without converting its arrays at every call.

Unboxing costs more than most kernels do. So a state is converted once, into a block of memory,
and later calls pass only that block's address.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.registry import cpu_target
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
    unbox,
)

from regretless.numerics.jit import is_compiled, quick_entry


class _Address(types.Type):  # type: ignore[misc]
    def __init__(self, pinned: Any) -> None:
        self.pinned = pinned
        super().__init__(f"Address({pinned})")

    @property
    def key(self) -> Any:
        return self.pinned


register_model(_Address)(models.OpaqueModel)


@unbox(_Address)  # type: ignore[untyped-decorator]
def _unbox(kind: Any, value: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_voidptr(value))


@intrinsic  # type: ignore[untyped-decorator]
def _write(typing_context: Any, block: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(block)(context, builder, values[0]).data
        builder.store(values[1], builder.bitcast(data, values[1].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(block, state), generate


def unpin(address: Any) -> Any:
    """Return the state behind the first argument of a function given to `Pinned.bind`."""
    return address


@type_callable(unpin)  # type: ignore[untyped-decorator]
def _type_unpin(typing_context: Any) -> Any:
    return lambda address: address.pinned


@lower_builtin(unpin, _Address)  # type: ignore[untyped-decorator]
def _lower_unpin(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    layout = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(values[0], layout.as_pointer()), typ=layout)


@quick_entry
def _pin(block: Any, state: Any) -> None:
    _write(block, state)


class Pinned:
    """A state that compiled functions can reach cheaply. A plain-Python state runs as Python."""

    def __init__(self, state: Any, core: Any) -> None:
        """`state` runs compiled if `core`, the part of it that may be a user's own, can."""
        self._state = state  # Keeps alive the arrays that the block points to.
        self._type = _Address(numba.typeof(state)) if is_compiled(core) else None
        if self._type is not None:
            context = cpu_target.target_context
            size = context.get_abi_sizeof(context.get_value_type(self._type.pinned))
            self._block = np.zeros(size // 8 + 1, np.int64)
            _pin(self._block, state)

    def bind(self, function: Any, *examples: Any) -> Callable[..., Any]:
        """Return an entry with this state as its first argument.

        The other arguments are not checked: they must have the types of the examples, and the
        result must not outlive this object.
        """
        if self._type is None:
            return partial(getattr(function, "py_func", function), self._state)
        compiled = function.compile((self._type, *map(numba.typeof, examples)))
        return partial(compiled, self._block.ctypes.data)
