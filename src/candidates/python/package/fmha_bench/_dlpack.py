"""DLPack in both directions, with ctypes alone. The structs are those of dlpack.h."""

import ctypes
from dataclasses import dataclass
from typing import Any

CPU, CUDA = 1, 2
TYPES = {
    "i32": (0, 32),
    "i64": (0, 64),
    "u8": (1, 8),
    "fp16": (2, 16),
    "fp32": (2, 32),
    "bf16": (4, 16),
    "fp8": (10, 8),
}
MAX_RANK = 4
NO_SYNCHRONISATION = -1
# A capsule keeps a pointer to its name.
LEGACY_NAME, VERSIONED_NAME = b"dltensor", b"dltensor_versioned"


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_index", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("type_bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_OWNER = (("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p))
# These follow each struct in one block of memory, whose deleter is `free`.
_SIZES = (("shape", ctypes.c_int64 * MAX_RANK), ("strides", ctypes.c_int64 * MAX_RANK))


class _Legacy(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), *_OWNER, *_SIZES)


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        *_OWNER,
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
        *_SIZES,
    )


_libc = ctypes.CDLL(None)
_calloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(("calloc", _libc))
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class View:
    """A tensor in memory that something else owns. Any library's `from_dlpack` takes it."""

    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    device: tuple[int, int]

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: object) -> object:
        is_versioned = max_version is not None and max_version[0] >= 1
        struct: Any = _Versioned if is_versioned else _Legacy
        block = _calloc(1, ctypes.sizeof(struct))
        managed = struct.from_address(block)
        if is_versioned:
            managed.major = 1
        managed.deleter = ctypes.cast(_libc.free, ctypes.c_void_p)
        rank = len(self.shape)
        managed.shape[:rank] = self.shape
        managed.strides[:rank] = self.strides
        managed.tensor = _Tensor(
            self.address, *self.device, rank, *TYPES[self.dtype], 1, managed.shape, managed.strides
        )
        return _new_capsule(block, VERSIONED_NAME if is_versioned else LEGACY_NAME, None)

    @staticmethod
    def of(array: Any) -> "View":
        on_host = array.__dlpack_device__()[0] == CPU
        capsule = array.__dlpack__() if on_host else array.__dlpack__(stream=NO_SYNCHRONISATION)
        tensor = _Tensor.from_address(_capsule_pointer(capsule, LEGACY_NAME))
        code = (tensor.type_code, tensor.type_bits)
        dtype = next((name for name, known in TYPES.items() if known == code), f"a type of {tensor.type_bits} bits")
        shape = tuple(tensor.shape[: tensor.rank])
        strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else _dense_strides(shape)
        return View(tensor.data + tensor.byte_offset, dtype, shape, strides, (tensor.device_type, tensor.device_index))


def _dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for i in reversed(range(len(shape) - 1)):
        strides[i] = strides[i + 1] * shape[i + 1]
    return tuple(strides)
