"""A CPU build of PyTorch has `cuda` devices and their dispatch key, but nothing behind them. This supplies it."""

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

import torch

from .. import driver
from . import cuda_api, operators, tensors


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


def _copy_of_storage(storage: Any, device: Any = None) -> Any:
    """This build cannot make a bare storage on cuda, as `torch.load` and `copy.deepcopy` do."""
    tensor = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    return tensor.to(device or storage.device, copy=True).untyped_storage()


def _tell_current_stream(device_type: int, device_index: int, stream: Any) -> int:
    stream[0] = cuda_api.current_stream().cuda_stream
    return 0


_StreamQuery = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
_stream_query = _StreamQuery(_tell_current_stream)
_exchange_table = (ctypes.c_void_p * 7)()  # DLPackExchangeAPI, whose last function is `current_work_stream`


def _answer_for_streams_in_dlpack() -> None:
    """TVM-FFI, through which the CuTe DSL can be called, asks a tensor's type for the current stream."""
    if original := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
        name = driver.capsule_name(original)
        ctypes.memmove(_exchange_table, driver.capsule_pointer(original, name), ctypes.sizeof(_exchange_table))
        _exchange_table[-1] = ctypes.cast(_stream_query, ctypes.c_void_p)
        torch.Tensor.__dlpack_c_exchange_api__ = driver.capsule(ctypes.addressof(_exchange_table), name)


def install() -> None:
    _supply_device_guard()
    operators.register("aten::_to_copy", _copy)
    # A device that is only a number is one of that back end's.
    operators.register("aten::empty.memory_format", tensors.empty, "PrivateUse1")
    operators.register("aten::empty_strided", tensors.empty_strided, "PrivateUse1")
    torch.serialization.register_package(
        0, _constant(None), lambda storage, to: _copy_of_storage(storage, to) if to.startswith("cuda") else None
    )
    torch.UntypedStorage.clone = _copy_of_storage
    _answer_for_streams_in_dlpack()

    vars(torch.cuda).update(
        {name: getattr(cuda_api, name) for name in cuda_api.__all__},
        _initialized=True,
        default_generators=(torch.Generator(),),
        is_available=_constant(True),
        is_bf16_supported=_constant(True),
        device_count=_constant(1),
        current_device=_constant(0),
        set_device=_constant(None),
        _exchange_device=_constant(0),
        _maybe_exchange_device=_constant(0),
        default_stream=_constant(cuda_api.DEFAULT_STREAM),
        ExternalStream=lambda stream_ptr, *_, **__: cuda_api.Stream(stream_ptr=stream_ptr),
        stream=lambda stream: stream or contextlib.nullcontext(),
        synchronize=lambda device=None: driver.call("cuCtxSynchronize"),
        empty_cache=_constant(None),
        reset_peak_memory_stats=_constant(None),
        graph_pool_handle=_constant(None),
    )
    vars(torch.cuda.random).update(device_count=_constant(1), current_device=_constant(0))
    vars(torch.cuda.memory).update(memory_stats_as_nested_dict=_constant({}))
    vars(torch.cuda.nvtx).update(range_push=_constant(0), range_pop=_constant(0), mark=_constant(None))
    torch._C._cuda_getCurrentRawStream = lambda index: cuda_api.current_stream().cuda_stream
    torch.accelerator.synchronize = torch.cuda.synchronize
    torch.Generator = _on_cpu(torch.Generator)
    torch.Tensor.pin_memory = lambda self, *_: self.clone()
