"""Calling compiled code on a state without converting its arrays at every call.

Unboxing costs more than most kernels do. So a state is converted once, into a block of memory,
and later calls pass only that block's address.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, TypeVar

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

from regretless.base.background import shielded
from regretless.numerics.jit import compiled_type, is_kernels, quick_entry

T = TypeVar("T")
_C_TYPES: dict[type, type[ctypes.c_int64 | ctypes.c_double]] = {
    int: ctypes.c_int64,
    float: ctypes.c_double,
}


class _Address(types.Type):  # type: ignore[misc]
    def __init__(self, pinned: object) -> None:
        self.pinned = pinned
        super().__init__(f"Address({pinned})")

    @property
    def key(self) -> object:
        return self.pinned


register_model(_Address)(models.OpaqueModel)


@unbox(_Address)  # type: ignore[untyped-decorator]
def _unbox(kind: object, value: object, c: Any) -> object:
    return NativeValue(c.pyapi.long_as_voidptr(value))


@intrinsic  # type: ignore[untyped-decorator]
def _write(typing_context: object, block: object, state: object) -> object:
    def generate(context: Any, builder: Any, signature: object, values: Any) -> object:
        data = context.make_array(block)(context, builder, values[0]).data
        builder.store(values[1], builder.bitcast(data, values[1].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(block, state), generate


def unpin(address: T) -> T:
    """Return the state behind the first argument of a function given to `Pinned.bind`."""
    return address


@type_callable(unpin)  # type: ignore[untyped-decorator]
def _type_unpin(typing_context: object) -> object:
    return lambda address: address.pinned


@lower_builtin(unpin, _Address)  # type: ignore[untyped-decorator]
def _lower_unpin(context: Any, builder: Any, signature: Any, values: Any) -> object:
    layout = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(values[0], layout.as_pointer()), typ=layout)


@quick_entry
def _pin(block: object, state: object) -> None:
    _write(block, state)


@functools.cache
def _size(kind: _Address) -> int:
    context = cpu_target.target_context
    return int(shielded(lambda: context.get_abi_sizeof(context.get_value_type(kind.pinned))))


@functools.cache
def _compiled(function: Any, signature: tuple[object, ...]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = function.compile(signature)
    return compiled


@functools.cache
def _machine_code(function: Any, signature: tuple[object, ...]) -> int:
    _compiled(function, signature)
    result = function.overloads[signature]
    return int(
        shielded(lambda: result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
    )


class Pinned:
    """A state that compiled functions can reach cheaply. A plain-Python state runs as Python."""

    def __init__(self, state: object, core: object, like: "Pinned | None" = None) -> None:
        """`state` runs compiled if `core`, the part of it that may be a user's own, can.

        Working out a type is slow, so that of a state which is `like` this one is taken on trust.
        """
        self._state = state  # Keeps alive the arrays that the block points to.
        self._type: _Address | None = None
        if like is not None:
            self._type = like._type
        elif is_kernels(core) and (kind := compiled_type(state)) is not None:
            self._type = _Address(kind)
        self.compiled = self._type is not None
        if self._type is not None:
            self._block = np.zeros(_size(self._type) // 8 + 1, np.int64)
            _compiled(_pin, (numba.int64[::1], self._type.pinned))(self._block, state)

    def bind(self, function: Any, *examples: float) -> Callable[..., Any]:
        """Return an entry with this state as its first argument.

        The other arguments are not checked: they must have the types of the examples, and the
        result must not outlive this object.
        """
        if self._type is None:
            return functools.partial(getattr(function, "py_func", function), self._state)
        compiled = _compiled(function, (self._type, *map(numba.typeof, examples)))
        return functools.partial(compiled, self._block.ctypes.data)

    def bind_unlocked(self, function: Any, *examples: float) -> Callable[..., bool]:
        """Like `bind`, for an entry that returns a flag, with the GIL released while it runs.

        It calls the same machine code, by Numba's convention, so nothing is compiled twice.
        """
        address = _machine_code(function, (self._type, *map(numba.typeof, examples)))
        pointer, kinds = ctypes.c_void_p, [_C_TYPES[type(example)] for example in examples]
        flag, fault = ctypes.c_int64(), ctypes.c_void_p()
        first = ctypes.byref(flag), ctypes.byref(fault), self._block.ctypes.data
        native = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, pointer, *kinds)(address)

        def call(*arguments: float) -> bool:
            if native(*first, *arguments):
                raise ArithmeticError(f"{function.__name__} failed")
            return bool(flag.value)

        return call
