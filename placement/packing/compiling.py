"""Turns the kernel's functions into machine code, through numba's disk cache where possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# The kernel allocates nothing, so it can do without reference counts, which are atomic and slow.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}

_types: Any = numba.types  # Only some releases of numba have annotations.
_SCALARS: dict[object, object] = {int: _types.int64, float: _types.float64}


def _scalar(kind: type) -> Any:
    return getattr(_types, np.dtype(kind).name)


def array(element: type[np.generic], dimensions: int = 1) -> object:
    return _types.Array(_scalar(element), dimensions, "C")


def readonly(element: type[np.generic], dimensions: int = 1) -> object:
    """Takes a writable array too."""
    return _types.Array(_scalar(element), dimensions, "C", readonly=True)


def record(named_tuple: type, *fields: object) -> object:
    return _types.NamedTuple([_SCALARS.get(field, field) for field in fields], named_tuple)


def external(name: str, result: type | None, *arguments: type) -> Callable[..., int]:
    """A C function of this process, for compiled code to call."""
    returned = _types.void if result is None else _scalar(result)
    signature = returned(*map(_scalar, arguments))
    return cast(Callable[..., int], _types.ExternalFunction(name, signature))


def internal(function: Function) -> Function:
    """A function that only compiled code calls. It is cached as part of its callers."""
    return cast(Function, numba.njit(**_OPTIONS, **_INLINED)(function))


def exported(*argument_types: object) -> Callable[[Function], Function]:
    """A function that Python calls. It is loaded at import, and refuses any other types."""

    signature = tuple(_SCALARS.get(kind, kind) for kind in argument_types)

    def load(function: Function) -> Function:
        cached = numba.njit([signature], cache=True, **_OPTIONS)
        # No writable folder, a full disk and a damaged cache each raise something different.
        with suppress(Exception):
            return cast(Function, cached(function))
        with suppress(Exception):
            numba.njit(cache=True)(function).recompile()  # With no signature, it empties the cache.
            return cast(Function, cached(function))
        # A fault in the function itself is raised here.
        return cast(Function, numba.njit([signature], **_OPTIONS)(function))

    return load
