"""The stand-in's driver, which the process has already loaded. standin/driver/extensions.h has its fmha functions."""

import ctypes
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parents[2]
RUNTIME_PATH = FOLDER / "libfmha_cudart.so"

library = ctypes.CDLL(str(FOLDER / "libcuda.so.1"))
library.fmhaLaunchCount.restype = ctypes.c_uint64

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_DLPACK_NAME = ctypes.create_string_buffer(b"dltensor")


def call(function: str, *arguments: Any) -> None:
    """A plain integer goes as an `int`, so wrap pointers and sizes."""
    if code := getattr(library, function)(*arguments):
        text = ctypes.c_char_p()
        library.cuGetErrorString(code, ctypes.byref(text))
        raise RuntimeError(f"CUDA error: {(text.value or b'unknown error').decode()}")


def ask(answer_type: Any, function: str, *arguments: Any) -> Any:
    """Calls a function that answers through its first parameter."""
    answer = answer_type()
    call(function, ctypes.byref(answer), *arguments)
    return answer.value


def capsule(pointer: int, name_address: int) -> object:
    """It keeps the address of its name, which must outlive it."""
    return _new_capsule(pointer, name_address, None)


def allocate(size: int, name: str) -> object:
    """A DLPack capsule of device memory, which its consumer frees."""
    tensor = ask(ctypes.c_void_p, "fmhaAllocateTensor", ctypes.c_size_t(size), name.encode(errors="replace"))
    return capsule(tensor, ctypes.addressof(_DLPACK_NAME))


def host_pointer(address: int, size: int) -> int:
    return int(ask(ctypes.c_void_p, "fmhaHostPointer", ctypes.c_uint64(address), ctypes.c_size_t(size)))


def activate_context() -> None:
    """As a first call of NVIDIA's runtime does."""
    call("cuCtxSetCurrent", ctypes.c_void_p(ask(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", 0)))
