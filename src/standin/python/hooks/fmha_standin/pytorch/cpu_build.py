"""A CPU build of PyTorch has `cuda` devices and their dispatch key, but no `torch.cuda` behind them. This is one."""

import contextlib
import ctypes
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from .. import driver
from . import operators, tensors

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


_DEFAULT_STREAM = Stream(stream_ptr=0)


def current_stream(device: Any = None) -> Stream:
    return getattr(_thread, "stream", _DEFAULT_STREAM)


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


def _on_cpu(generator_type: Any) -> Any:
    """`torch.Generator`, where one for `cuda` is one for the CPU."""

    class Kind(type(generator_type)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, generator_type)

    class Generator(metaclass=Kind):
        def __new__(cls, device: Any = "cpu") -> Any:
            return generator_type()

    return Generator


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def _supply_device_guard() -> None:
    """PyTorch's C++ needs one for each device. Python can supply one only for a private back end, so that is copied."""
    kinds = torch._C._autograd.DeviceType

    class Guard(torch._C._acc.DeviceGuard):  # type: ignore[misc]
        def type_(self) -> Any:
            return kinds.CUDA

    torch.utils.backend_registration._setup_privateuseone_for_python_backend(device_guard=Guard())
    ctypes.c_int8.in_dll(ctypes.CDLL(None), "fmha_insisted_accelerator").value = int(kinds.PrivateUse1)
    registry = ctypes.c_void_p.in_dll(ctypes.CDLL(torch._C.__file__), "_ZN3c104impl26device_guard_impl_registryE")
    guards = ctypes.pointer(registry)
    guards[int(kinds.CUDA)] = guards[int(kinds.PrivateUse1)]
    torch.autograd.set_multithreading_enabled(False)


def _copy(tensor: Any, *, non_blocking: bool = False, pin_memory: Any = None, **options: Any) -> Any:
    """PyTorch's own `_to_copy` would ask for pinned memory, which this build cannot allocate."""
    return torch.empty_like(tensor, **options).copy_(tensor)


def _restore(storage: Any, location: str) -> Any:
    """For `torch.load`."""
    if not location.startswith("cuda"):
        return None
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).to(location).untyped_storage()


def install() -> None:
    _supply_device_guard()
    operators.register("aten::_to_copy", _copy)
    # A device that is only a number is one of that back end's.
    operators.register("aten::empty.memory_format", tensors.empty, "PrivateUse1")
    operators.register("aten::empty_strided", tensors.empty_strided, "PrivateUse1")
    torch.serialization.register_package(0, _constant(None), _restore)

    own = (Event, Stream, CUDAGraph, graph, current_stream, set_stream, is_current_stream_capturing)
    vars(torch.cuda).update(
        {each.__name__: each for each in (*own, get_device_properties, mem_get_info)},
        _initialized=True,
        default_generators=(torch.Generator(),),
        is_available=_constant(True),
        is_bf16_supported=_constant(True),
        device_count=_constant(1),
        current_device=_constant(0),
        set_device=_constant(None),
        _exchange_device=_constant(0),
        _maybe_exchange_device=_constant(0),
        default_stream=_constant(_DEFAULT_STREAM),
        ExternalStream=lambda stream_ptr, *_, **__: Stream(stream_ptr=stream_ptr),
        stream=lambda stream: stream or contextlib.nullcontext(),
        synchronize=lambda device=None: driver.call("cuCtxSynchronize"),
        empty_cache=_constant(None),
        reset_peak_memory_stats=_constant(None),
        graph_pool_handle=_constant(None),
    )
    vars(torch.cuda.random).update(device_count=_constant(1), current_device=_constant(0))
    vars(torch.cuda.memory).update(memory_stats_as_nested_dict=_constant({}))
    vars(torch.cuda.nvtx).update(range_push=_constant(0), range_pop=_constant(0), mark=_constant(None))
    torch._C._cuda_getCurrentRawStream = lambda index: current_stream().cuda_stream
    torch.Generator = _on_cpu(torch.Generator)
    torch.Tensor.pin_memory = lambda self, *_: self.clone()
