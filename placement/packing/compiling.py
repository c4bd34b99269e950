"""Turns the kernel's functions into machine code, through numba's disk cache where possible."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# The kernel allocates nothing, so it can do without reference counts, which are atomic and slow.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}


def internal(function: Function) -> Function:
    """A function that only compiled code calls. It is cached as part of its callers."""
    return cast(Function, numba.njit(**_OPTIONS, **_INLINED)(function))


def exported(*argument_types: object) -> Callable[[Function], Function]:
    """A function that Python calls. It is loaded at import, and refuses any other types."""

    def load(function: Function) -> Function:
        try:
            return cast(Function, numba.njit([argument_types], cache=True, **_OPTIONS)(function))
        except Exception:
            # No writable folder, a full disk and a damaged cache each raise something different.
            # A fault in the function itself is raised again here.
            return cast(Function, numba.njit([argument_types], **_OPTIONS)(function))

    return load
