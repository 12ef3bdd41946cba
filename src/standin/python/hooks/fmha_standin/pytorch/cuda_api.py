"""The parts of `torch.cuda` that a CPU build of PyTorch lacks, on the stand-in driver."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch

from .. import driver

__all__ = [
    "CUDAGraph",
    "Event",
    "Stream",
    "current_stream",
    "get_device_properties",
    "graph",
    "is_current_stream_capturing",
    "mem_get_info",
    "set_stream",
]

_NON_BLOCKING, _DISABLE_TIMING = 1, 2
_PROPERTIES = {  # PyTorch's names for values of CUdevice_attribute
    "shared_memory_per_block": 8,
    "warp_size": 10,
    "clock_rate": 13,
    "multi_processor_count": 16,
    "L2_cache_size": 38,
    "max_threads_per_multi_processor": 39,
    "major": 75,
    "minor": 76,
    "shared_memory_per_multiprocessor": 81,
    "regs_per_multiprocessor": 82,
    "shared_memory_per_block_optin": 97,
}
_thread = threading.local()


def _handle(function: str, *arguments: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(driver.ask(ctypes.c_void_p, function, *arguments))


class Event:
    def __init__(self, enable_timing: bool = False, *_: Any, **__: Any) -> None:
        self.handle = _handle("cuEventCreate", 0 if enable_timing else _DISABLE_TIMING)
        self.cuda_event = self.handle.value

    def record(self, stream: "Stream | None" = None) -> None:
        driver.call("cuEventRecord", self.handle, (stream or current_stream()).handle)

    def wait(self, stream: "Stream | None" = None) -> None:
        (stream or current_stream()).wait_event(self)

    def synchronize(self) -> None:
        driver.call("cuEventSynchronize", self.handle)

    def query(self) -> bool:
        self.synchronize()
        return True

    def elapsed_time(self, end: "Event") -> float:
        return float(driver.ask(ctypes.c_float, "cuEventElapsedTime", self.handle, end.handle))


class Stream:
    device = torch.device("cuda", 0)
    device_index = 0

    def __init__(self, device: Any = None, priority: int = 0, *, stream_ptr: int | None = None) -> None:
        self.cuda_stream = _handle("cuStreamCreate", _NON_BLOCKING).value if stream_ptr is None else stream_ptr
        self.handle = ctypes.c_void_p(self.cuda_stream)
        self.priority = priority
        self._outer: list[Stream] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return hash(self.cuda_stream)

    def __enter__(self) -> "Stream":
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_stream(self._outer.pop())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        driver.call("cuStreamWaitEvent", self.handle, event.handle, 0)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())

    def synchronize(self) -> None:
        driver.call("cuStreamSynchronize", self.handle)

    def query(self) -> bool:
        self.synchronize()
        return True


DEFAULT_STREAM = Stream(stream_ptr=0)


def current_stream(device: Any = None) -> Stream:
    return getattr(_thread, "stream", DEFAULT_STREAM)


def set_stream(stream: Stream) -> None:
    _thread.stream = stream


def is_current_stream_capturing() -> bool:
    status = ctypes.c_int()
    driver.call("cuStreamIsCapturing", current_stream().handle, ctypes.byref(status))
    return status.value != 0


class CUDAGraph:
    def __init__(self, *_: Any, **__: Any) -> None:
        self._executable = ctypes.c_void_p()

    def capture_begin(self, *_: Any, **__: Any) -> None:
        driver.call("cuStreamBeginCapture_v2", current_stream().handle, 0)

    def capture_end(self) -> None:
        graph = ctypes.c_void_p()
        driver.call("cuStreamEndCapture", current_stream().handle, ctypes.byref(graph))
        self._executable = _handle("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0))
        driver.call("cuGraphDestroy", graph)

    def replay(self) -> None:
        driver.call("cuGraphLaunch", self._executable, current_stream().handle)

    def reset(self) -> None:
        if self._executable:
            driver.call("cuGraphExecDestroy", self._executable)
        self._executable = ctypes.c_void_p()

    def pool(self) -> None:
        return None


@contextlib.contextmanager
def graph(cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None, **_: Any) -> Iterator[None]:
    with stream or Stream():
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


def get_device_properties(device: Any = None) -> SimpleNamespace:
    name = ctypes.create_string_buffer(256)
    driver.call("cuDeviceGetName", name, len(name), 0)
    numbers = {key: driver.ask(ctypes.c_int, "cuDeviceGetAttribute", code, 0) for key, code in _PROPERTIES.items()}
    return SimpleNamespace(name=name.value.decode(), total_memory=mem_get_info()[1], **numbers)


def mem_get_info(device: Any = None) -> tuple[int, int]:
    total = ctypes.c_size_t()
    return driver.ask(ctypes.c_size_t, "cuMemGetInfo_v2", ctypes.byref(total)), total.value
