"""Underwater image enhancement that runs on the robot."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from p2uie_edge.errors import P2uieError
from p2uie_edge.telemetry import disable_telemetry

if TYPE_CHECKING:
    from p2uie_edge.correction import Correction
    from p2uie_edge.enhancer import Enhancer
    from p2uie_edge.stereo import Stereo

__version__ = "0.1.0"
__all__ = ["Correction", "Enhancer", "P2uieError", "Stereo"]

_MODULES = {"Correction": "correction", "Enhancer": "enhancer", "Stereo": "stereo"}

disable_telemetry()


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `p2uie --help` is quick and `p2uie doctor` survives a broken install.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        module = import_module(f"{__name__}.{_MODULES[name]}")
    except AttributeError as error:  # Python would replace it with "cannot import name", and drop the cause
        raise ImportError(f"{name} needs a library that fails to import: {error}") from error
    return getattr(module, name)
