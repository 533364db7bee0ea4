"""The few CUDA driver calls that running an engine needs, each with its status checked."""

from __future__ import annotations

import ctypes
from contextlib import ExitStack
from typing import Any

import numpy as np

from p2uie_edge.errors import P2uieError, extra, reason


class Gpu:
    """The first visible GPU. With no driver, TensorRT's Runtime can crash the process, so make this first."""

    def __init__(self) -> None:
        with extra("jetson", "the tensorrt backend"):
            from cuda.bindings import driver
        self.driver = driver
        try:
            self.call("cuInit", 0)
            self._device = self.call("cuDeviceGet", 0)
        except (RuntimeError, OSError, P2uieError) as error:
            raise P2uieError(f"no NVIDIA GPU can be used ({reason(error)})") from error
        attribute = driver.CUdevice_attribute
        major = self.call("cuDeviceGetAttribute", attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, self._device)
        minor = self.call("cuDeviceGetAttribute", attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, self._device)
        model = self.call("cuDeviceGetName", 128, self._device).split(b"\0")[0].decode()
        self.name = f"{model} sm{major}{minor}"
        self._owned = ExitStack()

    def call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self.driver, function)(*arguments)
        if status != self.driver.CUresult.CUDA_SUCCESS:
            raise P2uieError(f"CUDA's {function} failed with {status.name}")
        return results[0] if len(results) == 1 else results

    def open(self) -> None:
        """Takes the primary context, which TensorRT and any other CUDA user in the process share."""
        self._context = self.call("cuDevicePrimaryCtxRetain", self._device)
        self._owned.callback(self.call, "cuDevicePrimaryCtxRelease", self._device)
        self.enter()

    def enter(self) -> None:
        """Contexts are current for one thread at a time, and ROS executors change threads."""
        self.call("cuCtxSetCurrent", self._context)

    def own(self, create: str, destroy: str, *arguments: Any) -> Any:
        handle = self.call(create, *arguments)
        self._owned.callback(self.call, destroy, handle)
        return handle

    def allocate(self, size: int) -> int:
        return int(self.own("cuMemAlloc", "cuMemFree", max(size, 1)))

    def pinned(self, shape: tuple[int, ...]) -> np.ndarray:
        count = int(np.prod(shape))
        address = int(self.own("cuMemHostAlloc", "cuMemFreeHost", 4 * count, 0))
        return np.ctypeslib.as_array((ctypes.c_float * count).from_address(address)).reshape(shape)

    def close(self) -> None:
        self._owned.close()
