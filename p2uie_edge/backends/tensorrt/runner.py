"""Runs a chain of engines as one CUDA graph. Only the image and the last outputs cross to the host."""

from __future__ import annotations

import logging
import math
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np

from p2uie_edge.backends.tensorrt import import_tensorrt
from p2uie_edge.backends.tensorrt.cuda import Gpu
from p2uie_edge.backends.tensorrt.engines import Engines
from p2uie_edge.errors import P2uieError
from p2uie_edge.models.bundle import Bundle
from p2uie_edge.models.estimators import Outputs, Shape
from p2uie_edge.models.reference import Reference

log = logging.getLogger(__name__)


class StaleEngineError(P2uieError):
    pass


class _Tensor(NamedTuple):
    shape: Shape
    address: int  # on the GPU


class _Transfer(NamedTuple):
    host: np.ndarray  # pinned
    address: int  # on the GPU


def _release(gpu: Gpu, *groups: list[Any]) -> None:
    gpu.enter()
    for group in groups:  # contexts before their engines, and those before the runtime
        group.clear()
    gpu.close()


class TensorRtRunner:
    name = "tensorrt"

    def __init__(self, engines: Engines, trt: Any, gpu: Gpu) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        self._size = engines.bundle.width, engines.bundle.height
        self._contexts: list[Any] = []
        self._engines: list[Any] = []
        self._runtime: list[Any] = []
        gpu.open()
        self._finalise = weakref.finalize(self, _release, gpu, self._contexts, self._engines, self._runtime)
        try:
            self._load(engines, trt)
            self._connect(engines.bundle, trt)
            self._capture()
        except BaseException:
            self.close()
            raise

    def _load(self, engines: Engines, trt: Any) -> None:
        self._runtime.append(trt.Runtime(trt.Logger(trt.Logger.ERROR)))
        for path in engines.paths:
            self._engines.append(self._runtime[0].deserialize_cuda_engine(path.read_bytes()))
            if self._engines[-1] is None:
                raise StaleEngineError(f"{path}: TensorRT cannot load it; run `p2uie build {engines.bundle.folder}`")
            self._contexts.append(
                self._engines[-1].create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
            )
            if self._contexts[-1] is None:
                raise P2uieError(f"{path}: TensorRT could not make a context for it; the GPU may be out of memory")

    def _connect(self, bundle: Bundle, trt: Any) -> None:
        gpu = self._gpu
        # The engines run in turn, so they share one block of working memory.
        scratch_size = max(engine.device_memory_size_v2 for engine in self._engines)
        scratch = gpu.allocate(scratch_size)
        shape: Shape = (1, 3, self._size[1], self._size[0])
        incoming = _Tensor(shape, gpu.allocate(4 * math.prod(shape)))
        self._input = _Transfer(gpu.pinned(shape), incoming.address)
        for engine, context in zip(self._engines, self._contexts, strict=True):
            context.set_device_memory(scratch, scratch_size)
            outputs = self._bind(trt, engine, context, incoming)
            incoming = next(iter(outputs.values()))  # every engine but the last has one output
        tensors = bundle.output_tensors({name: tensor.shape for name, tensor in outputs.items()})
        self._outputs = {
            name: _Transfer(gpu.pinned(outputs[tensor].shape), outputs[tensor].address)
            for name, tensor in tensors.items()
        }

    def _bind(self, trt: Any, engine: Any, context: Any, incoming: _Tensor) -> dict[str, _Tensor]:
        """Points the engine's input at `incoming`, and allocates its outputs."""
        outputs = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape = tuple(engine.get_tensor_shape(name))
            is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            if engine.get_tensor_dtype(name) != trt.float32 or (is_input and shape != incoming.shape):
                raise P2uieError(f"the engine's tensor {name} does not have the type and shape that the bundle states")
            if is_input:
                tensor = incoming
            else:
                tensor = outputs[name] = _Tensor(shape, self._gpu.allocate(4 * math.prod(shape)))
            if not context.set_tensor_address(name, tensor.address):
                raise P2uieError(f"TensorRT refused the address of tensor {name}")
        return outputs

    def _enqueue(self) -> None:
        gpu, (host, address) = self._gpu, self._input
        gpu.call("cuMemcpyHtoDAsync", address, host.ctypes.data, host.nbytes, self._stream)
        if not all(context.execute_async_v3(int(self._stream)) for context in self._contexts):
            raise P2uieError("TensorRT could not run an engine")
        for host, address in self._outputs.values():
            gpu.call("cuMemcpyDtoHAsync", host.ctypes.data, address, host.nbytes, self._stream)

    def _capture(self) -> None:
        gpu, driver = self._gpu, self._gpu.driver
        self._stream = gpu.own("cuStreamCreate", "cuStreamDestroy", int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        # Waiting on this sleeps, where waiting on the stream would spin a core for the whole run.
        self._done = gpu.own("cuEventCreate", "cuEventDestroy", int(driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC))
        self._input.host[:] = 0
        self._enqueue()  # the first run sets things up, which a capture forbids
        gpu.call("cuStreamSynchronize", self._stream)
        gpu.call("cuStreamBeginCapture", self._stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            self._enqueue()
        finally:
            graph = gpu.own("cuStreamEndCapture", "cuGraphDestroy", self._stream)
        self._graph = gpu.own("cuGraphInstantiate", "cuGraphExecDestroy", graph, 0)

    def working_size(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        return self._size

    def run(self, image: np.ndarray) -> Outputs:
        with self._lock:
            if not self._finalise.alive:
                raise P2uieError("the tensorrt backend is closed")
            self._gpu.enter()
            self._input.host[:] = image
            self._gpu.call("cuGraphLaunch", self._graph, self._stream)
            self._gpu.call("cuEventRecord", self._done, self._stream)
            self._gpu.call("cuEventSynchronize", self._done)
            return {name: output.host.copy() for name, output in self._outputs.items()}

    def close(self) -> None:
        with self._lock:
            self._finalise()


def open_engines(bundle: Bundle, build: bool) -> TensorRtRunner:
    """A runner whose engines are intact, load on this GPU, and have matched the bundle's reference outputs."""
    trt, gpu = import_tensorrt(), Gpu()
    engines = Engines(bundle, trt, gpu.name)
    if missing := engines.missing():
        if not build:
            raise P2uieError(f"{bundle.folder}: it has no whole engine for this GPU; run `p2uie build {bundle.folder}`")
        engines.build(missing)
    try:
        runner = TensorRtRunner(engines, trt, gpu)
    except StaleEngineError:
        if not build or missing == engines.paths:
            raise
        engines.build(engines.paths)
        runner = TensorRtRunner(engines, trt, gpu)
    if not engines.checked.exists():
        reference = Reference.load(bundle)
        try:
            score = reference.check(f"{bundle.folder}: its engine", runner.run(reference.batch), bundle.precision)
        except P2uieError:
            engines.discard()
            runner.close()
            raise
        engines.checked.touch()
        log.info("the engines match the reference outputs to %.1f dB", score)
    return runner
