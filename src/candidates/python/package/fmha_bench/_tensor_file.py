"""Any library's tensors, copied to the host and written as a safetensors file."""

import ctypes
import importlib
import importlib.util
import json
import math
import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _dlpack

# By the name that NumPy and PyTorch share, and by ours: the file's name for the type, and the bytes of an element.
_TYPES = {
    **dict.fromkeys(("float8_e4m3fn", "fp8"), ("F8_E4M3", 1)),
    "bool": ("BOOL", 1),
    "float8_e8m0fnu": ("F8_E8M0", 1),
    **dict.fromkeys(("uint8", "u8", "float4_e2m1fn_x2"), ("U8", 1)),
    **dict.fromkeys(("bfloat16", "bf16"), ("BF16", 2)),
    **dict.fromkeys(("float16", "fp16"), ("F16", 2)),
    **dict.fromkeys(("float32", "fp32"), ("F32", 4)),
    **dict.fromkeys(("int32", "i32"), ("I32", 4)),
    **dict.fromkeys(("int64", "i64"), ("I64", 8)),
}


@dataclass(frozen=True)
class HostTensor:
    dtype: str
    shape: tuple[int, ...]
    data: memoryview  # the bytes, in row-major order
    owner: object = None  # keeps them alive

    @staticmethod
    def of_floats(values: Sequence[float]) -> "HostTensor":
        return HostTensor("F32", (len(values),), memoryview((ctypes.c_float * len(values))(*values)).cast("B"))


def to_host(name: str, tensor: Any) -> HostTensor:
    """Imports NumPy or PyTorch only for a tensor that needs it."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(tensor, torch.Tensor):
        return _from_torch(name, tensor)
    if hasattr(tensor, "__array__") and not _is_on_device(tensor):
        return _from_numpy(name, tensor)
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"{name} is a {type(tensor).__name__}: pass a PyTorch, NumPy or DLPack tensor")
    if not _is_on_device(tensor):
        return _from_view(name, _dlpack.View.of(tensor))
    if importlib.util.find_spec("torch") is None:
        raise TypeError(f"{name} is on a device, and reading it there takes PyTorch: pass a copy on the CPU")
    return _from_torch(name, importlib.import_module("torch").from_dlpack(tensor))


def write(path: str, tensors: Mapping[str, HostTensor]) -> None:
    # The widest type first keeps all aligned.
    widths = dict(_TYPES.values())
    ordered = sorted(tensors.items(), key=lambda item: -widths[item[1].dtype])
    entries, end = {}, 0
    for name, tensor in ordered:
        start, end = end, end + len(tensor.data)
        entries[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": (start, end)}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with open(path, "wb") as file:
        file.writelines([struct.pack("<Q", len(header)), header, *(tensor.data for _, tensor in ordered)])


def _is_on_device(tensor: Any) -> bool:
    return hasattr(tensor, "__dlpack_device__") and tensor.__dlpack_device__()[0] != _dlpack.CPU


def _file_type(name: str, dtype: str) -> tuple[str, int]:
    if dtype not in _TYPES:
        raise TypeError(
            f"{name} is of {dtype}: pass it in the type that the kernel used. Q, K and V can be of bfloat16, float16 "
            "or float8_e4m3fn"
        )
    return _TYPES[dtype]


def _at(address: int, dtype: tuple[str, int], shape: Sequence[int], owner: object) -> HostTensor:
    data = (ctypes.c_ubyte * (math.prod(shape) * dtype[1])).from_address(address)
    return HostTensor(dtype[0], tuple(shape), memoryview(data).cast("B"), owner)


def _from_torch(name: str, tensor: Any) -> HostTensor:
    dtype = _file_type(name, str(tensor.dtype).removeprefix("torch."))
    if tensor.is_meta or tensor.is_nested or str(tensor.layout) != "torch.strided":
        raise TypeError(f"{name} is a meta, nested or sparse tensor: pass a dense one that holds its values")
    dense = tensor.detach().cpu().resolve_neg().contiguous()
    if dense.data_ptr() == 0 and dense.numel() > 0:
        raise TypeError(f"{name} is a {type(tensor).__name__} with no memory of its own: pass the plain tensor")
    return _at(dense.data_ptr(), dtype, dense.shape, dense)


def _from_numpy(name: str, tensor: Any) -> HostTensor:
    array = importlib.import_module("numpy").asarray(tensor)
    dtype = _file_type(name, array.dtype.name)
    dense = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    return _at(dense.ctypes.data, dtype, dense.shape, dense)


def _from_view(name: str, view: _dlpack.View) -> HostTensor:
    dtype, width = _file_type(name, view.dtype)
    dimensions = list(zip(view.shape, view.strides, strict=True))
    run = 1  # the innermost dimensions that lie together are copied at once
    while dimensions and dimensions[-1][1] == run:
        run *= dimensions.pop()[0]
    starts = [view.address]
    for size, stride in dimensions:
        starts = [start + i * stride * width for start in starts for i in range(size)]
    return HostTensor(dtype, view.shape, memoryview(b"".join(ctypes.string_at(start, run * width) for start in starts)))
