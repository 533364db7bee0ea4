"""TensorRT 10.3 to 11, with no torch. TensorRT-RTX has the same API and is used where it is the only one."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from p2uie_edge.errors import P2uieError, reason

OLDEST = (10, 3)


def import_tensorrt() -> Any:
    name = next((name for name in ("tensorrt", "tensorrt_rtx") if find_spec(name)), None)
    if not name:
        raise P2uieError(
            "TensorRT is not installed: on a Jetson run scripts/setup-jetson, elsewhere `pip install tensorrt`"
        )
    try:
        trt = import_module(name)
    except (ImportError, OSError) as error:
        raise P2uieError(f"TensorRT is installed but does not load ({reason(error)})") from error
    if name == "tensorrt" and tuple(map(int, trt.__version__.split(".")[:2])) < OLDEST:
        raise P2uieError(f"TensorRT {trt.__version__} is too old: 10.3 or newer is needed, as in JetPack 6.1")
    return trt
