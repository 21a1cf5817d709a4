"""Inverse Cholesky factors, by LAPACK with the GIL released.

SciPy's Python wrappers hold the GIL, which would stop live calls for as long as a refit's solve.
"""

import ctypes
import functools
from collections.abc import Callable

import numpy as np
from numba.extending import get_cython_function_address

from regretless.base.arrays import Bools, Floats


@functools.cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


@functools.lru_cache(maxsize=4)
def triangle(size: int) -> Bools:
    """Return the mask of a lower triangle."""
    return np.tri(size, dtype=bool)


def inverse_roots(matrices: Floats) -> Floats:
    """Return for each positive definite matrix the lower triangular W whose W' W is its inverse."""
    roots = np.array(matrices, np.float64, order="C")
    size, failed = ctypes.byref(ctypes.c_int(roots.shape[1])), ctypes.c_int()
    factorise, invert, status = _routine("dpotrf", 5), _routine("dtrtri", 6), ctypes.byref(failed)
    first, step = roots.ctypes.data, roots[0].nbytes
    for index in range(len(roots) * bool(step)):
        data, jitter = first + index * step, 1e-14
        factorise(b"U", size, data, size, status)
        while failed.value:  # Rounding has hidden the prior.
            if jitter > 10:
                raise ArithmeticError("a precision matrix is not positive definite")
            roots[index] = matrices[index] + np.diag(jitter * matrices[index].diagonal())
            factorise(b"U", size, data, size, status)
            jitter *= 100
        invert(b"U", b"N", size, data, size, status)
    roots *= triangle(roots.shape[1])
    return roots
