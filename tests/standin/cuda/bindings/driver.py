"""A strict stand-in for the CUDA driver. Work is deferred, as on a GPU, and any misuse is an AssertionError."""

import ctypes
import os
import threading
from enum import IntEnum

import numpy as np

CUresult = IntEnum("CUresult", {"CUDA_SUCCESS": 0, "CUDA_ERROR_OUT_OF_MEMORY": 2})
CUdevice_attribute = IntEnum(
    "CUdevice_attribute",
    {"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": 75, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": 76},
)
CUstream_flags = IntEnum("CUstream_flags", {"CU_STREAM_NON_BLOCKING": 1})
CUevent_flags = IntEnum("CUevent_flags", {"CU_EVENT_BLOCKING_SYNC": 1})
CUstreamCaptureMode = IntEnum("CUstreamCaptureMode", {"CU_STREAM_CAPTURE_MODE_THREAD_LOCAL": 1})

calls, live, failing, contexts, _thread = [], {}, set(), [], threading.local()


class Stream:
    def __init__(self):
        self.queue, self.capture = [], None

    def add(self, work):
        (self.queue if self.capture is None else self.capture).append(work)

    def drain(self):
        assert self.capture is None
        while self.queue:
            self.queue.pop(0)()


def needs_context():
    assert contexts
    assert getattr(_thread, "current", False), "no context is current on this thread"


def _api(function):
    def call(*arguments):
        name = function.__name__
        calls.append(name)
        assert name == "cuInit" or "cuInit" in calls
        if not name.startswith(("cuInit", "cuDevice", "cuCtx")):
            needs_context()
        if name in failing:
            return CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
        result = function(*arguments)
        if name == "cuMemGetInfo":  # the only one with two results
            return CUresult.CUDA_SUCCESS, *result
        return (CUresult.CUDA_SUCCESS,) if result is None else (CUresult.CUDA_SUCCESS, result)

    call.arity = function.__code__.co_argcount
    return call


def _new(kind, thing, handle=None):
    handle = handle or id(thing)
    live[handle] = kind, thing
    return handle


def get(kind, handle):
    assert live[handle][0] == kind
    return live[handle][1]


def _destroyer(name, kind):
    def destroy(handle):
        get(kind, handle)
        del live[handle]

    destroy.__name__ = name
    globals()[name] = _api(destroy)


for _name, _kind in {
    "cuMemFree": "device", "cuMemFreeHost": "pinned", "cuStreamDestroy": "stream", "cuEventDestroy": "event",
    "cuGraphDestroy": "graph", "cuGraphExecDestroy": "launchable",
}.items():  # fmt: skip
    _destroyer(_name, _kind)


@_api
def cuInit(flags):
    assert flags == 0


@_api
def cuDeviceGet(ordinal):
    return ordinal


@_api
def cuDeviceGetAttribute(attribute, device):
    return {75: 8, 76: 7}[attribute]


@_api
def cuDeviceGetName(length, device):
    return os.environ.get("STANDIN_GPU", "Orin").encode().ljust(length, b"\0")


@_api
def cuDevicePrimaryCtxRetain(device):
    contexts.append(device)
    return "context"


@_api
def cuDevicePrimaryCtxRelease(device):
    contexts.remove(device)


@_api
def cuCtxSetCurrent(context):
    _thread.current = context == "context"


@_api
def cuMemGetInfo():
    return 7 << 30, 8 << 30


@_api
def cuMemAlloc(size):
    assert size > 0
    return _new("device", np.full(size, 0xFF, np.uint8))


@_api
def cuMemHostAlloc(size, flags):
    memory = (ctypes.c_uint8 * size)()
    return _new("pinned", np.frombuffer(memory, np.uint8), ctypes.addressof(memory))


def _copy(to, source, size, stream):
    assert size == len(to) == len(source)
    get("stream", stream).add(lambda: np.copyto(to, source))


@_api
def cuMemcpyHtoDAsync(device, host, size, stream):
    _copy(get("device", device), get("pinned", host), size, stream)


@_api
def cuMemcpyDtoHAsync(host, device, size, stream):
    _copy(get("pinned", host), get("device", device), size, stream)


@_api
def cuStreamCreate(flags):
    return _new("stream", Stream())


@_api
def cuStreamSynchronize(stream):
    get("stream", stream).drain()


@_api
def cuEventCreate(flags):
    return _new("event", [])


@_api
def cuEventRecord(event, stream):
    get("event", event).append(get("stream", stream))


@_api
def cuEventSynchronize(event):
    get("event", event).pop().drain()


@_api
def cuStreamBeginCapture(stream, mode):
    assert isinstance(mode, CUstreamCaptureMode)
    get("stream", stream).capture = []


@_api
def cuStreamEndCapture(stream):
    work, get("stream", stream).capture = get("stream", stream).capture, None
    return _new("graph", work)


@_api
def cuGraphInstantiate(graph, flags):
    return _new("launchable", list(get("graph", graph)))


@_api
def cuGraphLaunch(graph, stream):
    get("stream", stream).queue += get("launchable", graph)
