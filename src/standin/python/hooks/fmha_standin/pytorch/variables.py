"""For `exec --explain`: tells the driver, before each launch, which tensors the script has in its variables."""

import ctypes
import inspect
import os
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .. import driver

_TYPE_NAMES = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float8_e4m3fn: "fp8", torch.float32: "fp32"}
_MAX_ITEMS = 64  # of a list, tuple or dict


def _tensors_in(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    """By their types alone: asking anything of a script's other objects could run its code."""
    items: Any = ()
    if issubclass(type(value), Tensor):
        yield name, value
    elif type(value) in (list, tuple, dict) and len(value) <= _MAX_ITEMS:
        items = value.items() if type(value) is dict else enumerate(value)
    for key, item in items:
        if issubclass(type(item), Tensor) and type(key) in (int, str):
            yield f"{name}[{key}]", item


def _variables() -> list[tuple[str, Any]]:
    """The outermost frame's come first, as the script's own names mean most to its author."""
    variables: list[tuple[str, Any]] = []
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_filename != __file__:
            variables[:0] = frame.f_locals.items()
        frame = frame.f_back
    return variables


def _list_tensors() -> None:
    with torch._C.DisableTorchFunction():
        for variable in _variables():
            for name, tensor in _tensors_in(*variable):
                if not (tensor.is_cuda and tensor.dtype in _TYPE_NAMES and tensor.layout == torch.strided):
                    continue
                if tensor.numel() == 0 or tensor.is_nested or not torch._C._has_storage(tensor):
                    continue
                sizes = ctypes.c_longlong * tensor.dim()
                driver.call(
                    "fmhaNoteTensor",
                    name.encode(errors="replace"),
                    ctypes.c_uint64(tensor.data_ptr()),
                    _TYPE_NAMES[tensor.dtype].encode(),
                    tensor.dim(),
                    sizes(*tensor.shape),
                    sizes(*tensor.stride()),
                )


_LISTER = ctypes.CFUNCTYPE(None)(_list_tensors)  # the driver keeps only its address


def install() -> None:
    if os.environ.get("FMHA_EXEC_EXPLAIN") == "true":
        driver.library.fmhaSetTensorLister(_LISTER)
