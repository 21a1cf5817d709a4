"""How kernels are compiled.

A kernel is a plain function, or a method of a named tuple of arrays. From Python it runs as
Python. From an `entry` it is compiled for the types at hand and inlined, so one generic loop
serves every policy. Kernels allocate nothing: their scratch arrays are part of the state.
"""

import functools
import gc
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler, imputils, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonTypeInference
from numba.core.typing import templates

from regretless.base.background import shielded
from regretless.numerics.cache import SourceCache

F = TypeVar("F", bound=Callable[..., object])
C = TypeVar("C", bound=type)

ENABLED = not numba.config.DISABLE_JIT
# Enough to vectorise sums while NaN and infinity keep their meaning.
_FASTMATH = {"contract", "reassoc", "nsz"}
#: For an `overload` that is only ever inlined.
INLINED = {"forceinline": True, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
_METHODS: dict[type, dict[str, type]] = {}


class _LinkOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into an entry.

    Numba would optimise it and emit machine code again at each level of the call tree.
    """

    def _optimize_functions(self, module: Any) -> None:
        # Numba would set up its passes for each mere declaration too.
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _InferWithViews(NopythonTypeInference):  # type: ignore[misc]
    """Lets a kernel return a view of its state, which is safe: the state outlives the call."""

    _name = "regretless_type_inference"

    def run_pass(self, state: Any) -> object:
        target = state.targetctx
        state.targetctx = target.subtarget(enable_nrt=True)
        changed = super().run_pass(state)
        state.targetctx = target
        return changed


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[object]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        swap = {NopythonTypeInference: _InferWithViews}
        manager.passes = [(swap.get(step, step), name) for step, name in manager.passes]
        manager.finalize()
        return [manager]


@functools.cache
def _compile(function: Callable[..., object], arguments: tuple[object, ...], inline: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt = False
    flags.forceinline = inline
    flags.error_model = "numpy"
    flags.fastmath = FastMathOptions(_FASTMATH)
    target = cpu_target.target_context
    library = _LinkOnly(target.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, target, function, arguments, None, flags, {}, library, _Pipeline
    )


@functools.cache
def _declare(function: Callable[..., object], inline: bool) -> type:
    """Teach Numba to call a function, and return the template that types such calls."""

    class Call(templates.AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: tuple[object, ...], keywords: object) -> object:
            receiver = getattr(self, "this", None)
            plain = tuple(types.unliteral(item) for item in arguments)
            result = _compile(function, plain if receiver is None else (receiver, *plain), inline)
            return templates.signature(result.signature.return_type, *plain, recvr=receiver)

    def lower(context: Any, builder: object, signature: Any, values: list[object]) -> object:
        result = _compile(function, tuple(signature.args), inline)
        if len(values) < len(signature.args):  # Numba drops a receiver that has no fields.
            values = [context.get_constant_undef(signature.args[0]), *values]
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, values)

    imputils.lower_builtin(function, types.VarArg(types.Any))(lower)
    return Call


def kernel(function: F) -> F:
    """Make a function callable from compiled code, which inlines it."""
    templates.infer_global(function, types.Function(_declare(function, inline=True)))
    return function


def subroutine(function: F) -> F:
    """Like `kernel`, for a long function that has several callers and is not worth inlining."""
    templates.infer_global(function, types.Function(_declare(function, inline=False)))
    return function


def kernels(cls: C) -> C:
    """Make a named tuple's methods callable from compiled code. Only those called are compiled."""
    _METHODS[cls] = {
        name: _declare(member, inline=True)
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and not name.startswith("_")
    }
    return cls


def kernels_like(base: type) -> Callable[[C], C]:
    """Like `kernels`, taking missing methods from `base`, since named tuples cannot inherit."""

    def decorate(cls: C) -> C:
        for name, member in inspect.getmembers(base, inspect.isfunction):
            if not name.startswith("_") and name not in vars(cls):
                setattr(cls, name, member)
        return kernels(cls)

    return decorate


@templates.infer_getattr
class _MethodLookup(templates.AttributeTemplate):  # type: ignore[misc]
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> object:
        template = _METHODS.get(owner.instance_class, {}).get(name)
        return None if template is None else types.BoundFunction(template, owner)


def is_kernels(state: object) -> bool:
    return type(state) in _METHODS


def unsigned(key: int) -> int:
    """Return a key as entries must be given it: a plain int would be taken as signed."""
    return cast(int, np.uint64(key))


def entry(function: F) -> F:
    """Compile a function for calls from Python: on first use, cached on disk, without the GIL."""
    return _dispatcher(function, nogil=True)


def long_entry(function: F) -> F:
    """Like `entry`, for a function so slow to compile that Ctrl-C must be able to stop that."""
    return _dispatcher(function, nogil=True, shield=False)


def quick_entry(function: F) -> F:
    """Like `entry`, for calls too short to be worth releasing the GIL."""
    return _dispatcher(function, nogil=False)


def _dispatcher(function: F, nogil: bool, shield: bool = True) -> F:
    if not ENABLED:
        return function
    options = {"fastmath": _FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(nogil=nogil, _nrt=False, **options)(function)
    dispatcher._cache = SourceCache(function)
    compile_for = dispatcher.compile

    def compile_quickly(signature: object) -> object:
        collecting = gc.isenabled()
        try:
            gc.disable()  # Its passes over the compiler's many objects take a tenth of the time.
            return compile_for(signature)
        finally:
            if collecting:
                gc.enable()

    def compile_aside(signature: object) -> object:
        # An interrupt can leave Numba's locks held, and the next thread to compile would hang.
        return shielded(lambda: compile_quickly(signature))

    dispatcher.compile = compile_aside if shield else compile_quickly
    return cast(F, dispatcher)
