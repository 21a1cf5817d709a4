"""Giving compiled code a state by its address.

Numba converts each of a tuple's arrays at every call from Python, and passes them all to every
kernel, which costs more than most kernels do and doubles the time to compile. So a state is laid
out once, in a block of memory, and a kernel reads only the fields that it uses.
"""

import ctypes
import functools
import hashlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from regretless.base.background import shielded
from regretless.numerics.jit import ENABLED, is_kernels

T = TypeVar("T")
_WORD = ir.IntType(64)
_ONE_WORD = types.Record, types.Integer, types.Float, types.Boolean, types.NoneType
_C_TYPES: dict[type, type[ctypes.c_int64 | ctypes.c_double]] = {
    int: ctypes.c_int64,
    float: ctypes.c_double,
}


class _AtAddress(types.NamedTuple):  # type: ignore[misc]
    """A named tuple whose value is a pointer to its fields."""

    @functools.cached_property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        # Symbols would otherwise spell out every field's type, at thousands of letters each.
        return "At" + hashlib.sha256(self.name.encode()).hexdigest()[:16], ()


@register_model(_AtAddress)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: object, kind: _AtAddress) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())

    def from_argument(self, builder: object, value: Any) -> object:
        # This lets a field be read before a loop, even if the loop reads it only sometimes.
        value.attributes.dereferenceable, value.attributes.align = 8 * _words(self.fe_type), 8
        return value


@functools.cache
def _pinned_type(kind: Any) -> Any:
    """Small tuples of settings stay values, so that they can mix with those that kernels make."""
    if not (isinstance(kind, types.BaseTuple) and _holds_memory(kind)):
        return kind
    fields = [_pinned_type(field) for field in kind]
    if isinstance(kind, types.BaseNamedTuple):
        return _AtAddress(fields, kind.instance_class)
    return types.BaseTuple.from_types(fields)


def _holds_memory(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_holds_memory, kind))
    return isinstance(kind, types.Array | types.Record)


@functools.cache
def _words(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_words, kind))
    if isinstance(kind, types.Array):
        return int(1 + 2 * kind.ndim)
    if isinstance(kind, _ONE_WORD):
        return 1
    raise ValueError(f"a compiled state cannot hold a {kind}")


def _lay_out(value: Any, words: list[int]) -> list[int]:
    if isinstance(value, tuple):
        for field in value:
            _lay_out(field, words)
    elif isinstance(value, np.ndarray | np.void):
        array = np.asarray(value)  # For a record, a view of it.
        words += array.ctypes.data, *array.shape, *array.strides
    else:
        bits = np.asarray(0 if value is None else value).tobytes()
        words.append(int(np.frombuffer(bits.ljust(8, b"\0"), np.int64)[0]))
    return words


def _read(context: Any, builder: Any, kind: Any, start: object) -> object:
    def word(index: int, element: object = _WORD) -> object:
        place = builder.gep(start, [_WORD(index)], inbounds=True)
        value = builder.load(builder.bitcast(place, ir.PointerType(element)), align=8, typ=element)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, _AtAddress):
        return start
    if isinstance(kind, types.BaseTuple):
        fields = [_field(context, builder, kind, start, index) for index in range(len(kind))]
        return context.make_tuple(builder, kind, fields)
    if isinstance(kind, types.Array):
        array, axes = context.make_array(kind)(context, builder), range(1, 1 + kind.ndim)
        context.populate_array(
            array,
            data=word(0, array.data.type),
            shape=[word(axis) for axis in axes],
            strides=[word(axis + kind.ndim) for axis in axes],
            itemsize=context.get_abi_sizeof(context.get_data_type(kind.dtype)),
            meminfo=None,
        )
        return array._getvalue()
    if isinstance(kind, types.Record):
        return word(0, context.get_value_type(kind))
    model = context.data_model_manager[kind]
    return model.from_data(builder, word(0, model.get_data_type()))


@lower_builtin("static_getitem", _AtAddress, types.IntegerLiteral)  # type: ignore[untyped-decorator]
def _item(context: object, builder: object, signature: Any, values: Any) -> object:
    kind = signature.args[0]
    return _field(context, builder, kind, values[0], range(len(kind))[values[1]])


@lower_getattr_generic(_AtAddress)  # type: ignore[untyped-decorator]
def _attribute(context: object, builder: object, kind: Any, start: object, name: str) -> object:
    return _field(context, builder, kind, start, kind.fields.index(name))


def _field(context: object, builder: Any, kind: Any, start: object, index: int) -> object:
    offset = sum(map(_words, kind.types[:index]))
    return _read(context, builder, kind[index], builder.gep(start, [_WORD(offset)], inbounds=True))


class _Address(int):
    kind: _AtAddress
    owners: object  # Keeps the block alive, and the arrays that it points to.


typeof_impl.register(_Address)(lambda address, context: address.kind)


@unbox(_AtAddress)  # type: ignore[untyped-decorator]
def _unbox(kind: object, value: object, c: Any) -> object:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(value), _WORD.as_pointer()))


def _outline(value: object) -> object:
    """Return all that Numba's type for a value depends on, far sooner than the type."""
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, np.ndarray):
        flags = value.flags
        layout = flags.c_contiguous, flags.f_contiguous, flags.writeable, flags.aligned
        return type(value), value.dtype, value.ndim, layout
    if isinstance(value, np.generic):
        return type(value), value.dtype
    return type(value), isinstance(value, int) and max(value.bit_length(), 63)


_TYPES: dict[object, Any] = {}


def _type_of(state: object) -> Any:
    """Return a state's type in compiled code, or None if some part of it is plain Python."""
    if not (ENABLED and is_kernels(state)):
        return None
    if (outline := _outline(state)) not in _TYPES:
        try:
            kind = numba.typeof(state)
            _words(kind)  # Refuses what cannot be laid out.
        except ValueError:
            return None
        _TYPES[outline] = _pinned_type(kind)
    return _TYPES[outline]


def is_compiled(state: object) -> bool:
    return _type_of(state) is not None


def pin(state: T) -> T:
    """Return what to give an entry in place of a state: its address, if it can be compiled."""
    kind = _type_of(state)
    if not isinstance(kind, _AtAddress):
        return state
    block = np.array(_lay_out(state, []), np.int64)
    address = _Address(block.ctypes.data)
    address.kind, address.owners = kind, (block, state)
    return cast(T, address)


def is_pinned(state: object) -> bool:
    return isinstance(state, _Address)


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


def bind(function: Any, state: object, *examples: float) -> Callable[..., Any]:
    """Return an entry with a state as its first argument. It runs as Python unless that is pinned.

    The other arguments are not checked: they must have the types of the examples.
    """
    if not isinstance(state, _Address):
        return functools.partial(getattr(function, "py_func", function), state)
    return functools.partial(_compiled(function, (state.kind, *map(numba.typeof, examples))), state)


def bind_unlocked(function: Any, state: object, *examples: float) -> Callable[..., bool]:
    """Like `bind`, for an entry that returns a flag, with the GIL released while it runs.

    It calls the same machine code, by Numba's convention, so nothing is compiled twice.
    """
    if not isinstance(state, _Address):
        return bind(function, state)
    code = _machine_code(function, (state.kind, *map(numba.typeof, examples)))
    pointer, kinds = ctypes.c_void_p, [_C_TYPES[type(example)] for example in examples]
    flag, fault = ctypes.c_int64(), ctypes.c_void_p()
    first = ctypes.byref(flag), ctypes.byref(fault), state
    native = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, pointer, *kinds)(code)

    def call(*arguments: float) -> bool:
        if native(*first, *arguments):
            raise ArithmeticError(f"{function.__name__} failed")
        return bool(flag.value)

    return call
