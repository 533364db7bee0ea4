"""How the numba kernels are compiled.

Their inner loops are written so that LLVM vectorises them: float32 throughout, one flat index, and no branches.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
inline = njit(forceinline=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # nowhere to write a cache, as on a read-only robot: compile at every start
        return njit(**_OPTIONS)(function)
