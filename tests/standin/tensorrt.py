"""A strict stand-in for TensorRT 10.3, whose engines are ONNX files run by ONNX Runtime."""

import os
from enum import Enum, IntEnum
from pathlib import Path

import numpy as np
from cuda.bindings import driver

from p2uie_edge.backends.onnx import session

__version__ = os.environ.get("STANDIN_VERSION", "10.3.0")
NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
ExecutionContextAllocationStrategy = Enum("ExecutionContextAllocationStrategy", ["USER_MANAGED"])
TensorIOMode = Enum("TensorIOMode", ["INPUT", "OUTPUT"])
float32 = "tensor(float)"


def _stamp():
    return os.environ.get("STANDIN_DRIVER", "a").encode()


class Logger:
    ERROR = 1

    def __init__(self, severity):
        pass


class Builder:
    def __init__(self, logger):
        assert isinstance(logger, Logger)

    def create_network(self, flags):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return []

    def create_builder_config(self):
        return object()

    def build_serialized_network(self, network, config):
        if os.environ.get("STANDIN_FAULT") == "killed":
            os.kill(os.getpid(), 9)
        return _stamp() + network[0]


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, path):
        assert isinstance(path, str)
        self._network.append(Path(path).read_bytes())
        return True


class Runtime:
    def __init__(self, logger):
        if os.environ.get("STANDIN_FAULT") == "crash":
            os.abort()
        driver.needs_context()

    def deserialize_cuda_engine(self, plan):
        return ICudaEngine(plan[1:]) if plan[:1] == _stamp() else None


class ICudaEngine:
    def __init__(self, model):
        self._session = session(model, 1)
        self._tensors = {t.name: t for t in [*reversed(self._session.get_outputs()), *self._session.get_inputs()]}
        self._scratch = len(model) % 1000

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    @property
    def device_memory_size_v2(self):
        return self._scratch

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_shape(self, name):
        return self._tensors[name].shape

    def get_tensor_dtype(self, name):
        return self._tensors[name].type

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name == "input" else TensorIOMode.OUTPUT

    def create_execution_context(self, strategy):
        assert strategy is ExecutionContextAllocationStrategy.USER_MANAGED
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses, self._memory, self._warm = engine, {}, False, False

    def set_device_memory(self, memory, size):
        self._memory = len(driver.get("device", memory)) >= size >= self._engine.device_memory_size_v2

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def _view(self, name):
        return driver.get("device", self._addresses[name]).view(np.float32).reshape(self._engine.get_tensor_shape(name))

    def execute_async_v3(self, stream):
        driver.needs_context()
        stream = driver.get("stream", stream)
        assert self._memory
        assert self._warm or stream.capture is None, "captured before its first run"
        self._warm, names = True, [name for name in self._engine._tensors if name != "input"]

        def work():
            for name, value in zip(
                names, self._engine._session.run(names, {"input": self._view("input")}), strict=True
            ):
                self._view(name)[:] = value * (0.5 if os.environ.get("STANDIN_FAULT") == "wrong" else 1)

        stream.add(work)
        return True
