"""Tensors in the simulator's memory, and the CPU's view of them."""

import os
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from .. import driver

CPU = torch.device("cpu")
_LIBRARY_FOLDERS = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


def _name(dtype: Any, shape: Sequence[int]) -> str:
    """Such as "float16[2, 64] from mine.py:12"."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS):
        frame = frame.f_back
    origin = f" from {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}{origin}"


def allocate_like(model: Tensor) -> Tensor:
    """A buffer of its own, with the sizes and strides of a tensor that starts at its storage's start."""
    size = model.untyped_storage().nbytes() if model.is_meta else _span(model)
    raw = torch._C._from_dlpack(driver.allocate(size, _name(model.dtype, model.shape)))
    return raw.view(model.dtype).as_strided(model.shape, model.stride())


def _span(tensor: Tensor) -> int:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size()) if tensor.numel() else 0


def on_host(tensor: Tensor) -> Tensor:
    """A CPU tensor on the same bytes. Without any bytes it is a tensor of its own, which an operator can resize."""
    if tensor.numel() == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=CPU)
    size = _span(tensor)
    storage = torch._C._construct_storage_from_data_pointer(driver.host_pointer(tensor.data_ptr(), size), CPU, size)
    view = torch.empty(0, dtype=tensor.dtype, device=CPU).set_(storage, 0, tensor.shape, tensor.stride())
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


def to_device(tensor: Tensor) -> Tensor:
    copy = allocate_like(torch.empty_like(tensor, device="meta"))
    on_host(copy).copy_(tensor)
    return copy


def _check(device: Any) -> None:
    if device is not None and device.index not in (None, 0):
        raise RuntimeError(f"CUDA error: invalid device ordinal: the simulator is cuda:0, not {device}")
    driver.activate_context()


def empty(size: Sequence[int], *, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any) -> Tensor:
    _check(device)
    return allocate_like(torch.empty(size, dtype=dtype, device="meta", memory_format=memory_format))


def empty_strided(
    size: Sequence[int], stride: Sequence[int], *, dtype: Any = None, device: Any = None, **_: Any
) -> Tensor:
    _check(device)
    return allocate_like(torch.empty_strided(size, stride, dtype=dtype, device="meta"))


def resize(tensor: Tensor, size: Sequence[int], *, memory_format: Any = None) -> Tensor:
    if list(tensor.shape) == list(size) and memory_format is None:
        return tensor
    model = torch.empty(size, dtype=tensor.dtype, device="meta", memory_format=memory_format)
    storage, offset = tensor.untyped_storage(), tensor.storage_offset()
    kept = storage.nbytes() // tensor.element_size() - offset
    if model.numel() <= kept:
        return tensor.set_(storage, offset, model.shape, model.stride())
    larger = allocate_like(model)
    if kept > 0:
        on_host(larger.as_strided([kept], [1])).copy_(on_host(tensor.as_strided([kept], [1])))
    return tensor.set_(larger.untyped_storage(), 0, model.shape, model.stride())
