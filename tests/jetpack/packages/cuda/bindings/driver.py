"""Stands in for an Orin's CUDA driver. Work runs at once, unless its stream is being captured into a graph."""

import ctypes
import itertools
from enum import IntEnum
from unittest.mock import Mock

from edgeinspect.inference.cuda import nvrtc

CUresult = IntEnum("CUresult", {"CUDA_SUCCESS": 0, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED": 901})
CUstream_flags = IntEnum("CUstream_flags", ["CU_STREAM_NON_BLOCKING"])
CUstreamCaptureMode = IntEnum("CUstreamCaptureMode", ["CU_STREAM_CAPTURE_MODE_THREAD_LOCAL"])
CUevent_flags = IntEnum("CUevent_flags", ["CU_EVENT_DISABLE_TIMING"])
CU_MEMHOSTALLOC_DEVICEMAP = 2


class CUdevice_attribute:
    """Each attribute is its own value."""

    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 8
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 7
    CU_DEVICE_ATTRIBUTE_INTEGRATED = 1


# The stand-in for the driver's library holds our kernels, compiled for the CPU, so NVRTC has nothing to do.
_kernels = ctypes.CDLL("libcuda.so.1")
nvrtc.library = lambda: Mock(nvrtcCompileProgram=lambda *_: 0)
_OK = CUresult.CUDA_SUCCESS
_memory, _captures, _streams = {}, {}, itertools.count(1)


def queue(stream, work, *, synchronises=False):
    """Returns False if this has spoilt a capture, as waiting for the GPU does."""
    if stream not in _captures:
        work()
    elif synchronises or _captures[stream] is None:
        _captures[stream] = None
        return False
    else:
        _captures[stream].append(work)
    return True


def _queued(stream, work):
    return (_OK if queue(stream, work) else CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,)


def _nothing(*_):
    return _OK, 0


def _its_first_argument(first, *_):
    return _OK, first


cuInit = cuDeviceGet = cuDevicePrimaryCtxRetain = cuCtxPushCurrent = cuCtxPopCurrent = cuModuleLoadData = _nothing
cuStreamSynchronize = cuStreamDestroy = cuGraphDestroy = cuGraphExecDestroy = _nothing
cuEventCreate = cuEventRecord = cuEventDestroy = cuStreamWaitEvent = _nothing
cuDeviceGetAttribute = cuMemHostGetDevicePointer = cuGraphInstantiate = _its_first_argument


def cuDeviceGetName(length, device):
    return _OK, b"Orin".ljust(length, b"\0")


def cuMemAlloc(size, flags=0):
    buffer = ctypes.create_string_buffer(size)
    _memory[ctypes.addressof(buffer)] = buffer
    return _OK, ctypes.addressof(buffer)


def cuMemFree(address):
    del _memory[address]


def cuMemcpyHtoDAsync(to, source, size, stream):
    return _queued(stream, lambda: ctypes.memmove(to, source, size))


cuMemHostAlloc, cuMemFreeHost, cuMemcpyDtoHAsync = cuMemAlloc, cuMemFree, cuMemcpyHtoDAsync


def cuStreamCreate(flags):
    return _OK, next(_streams)


def cuModuleGetFunction(module, name):
    return _OK, getattr(_kernels, name.decode())


def cuLaunchKernel(kernel, columns, rows, _depth, threads, _y, _z, _shared, stream, pointers, _extra):
    count = {"letterbox": 6, "decode": 12, "check_finite": 4}[kernel.__name__]
    addresses = (ctypes.c_int64 * count).from_address(pointers)
    arguments = (ctypes.c_int64 * 12)(*(ctypes.c_int64.from_address(address).value for address in addresses))
    return _queued(stream, lambda: _kernels.launch(kernel, columns, rows, threads, arguments))


def cuStreamBeginCapture(stream, mode):
    _captures[stream] = []
    return (_OK,)


def cuStreamEndCapture(stream):
    graph = _captures.pop(stream)
    return CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED if graph is None else _OK, graph


def cuGraphLaunch(graph, stream):
    return _queued(stream, lambda: [work() for work in graph])
