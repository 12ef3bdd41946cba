"""`cuda.bindings.runtime` has NVIDIA's runtime linked into it, which needs NVIDIA's driver.

It takes its functions from a table that `cyruntime` exports for Cython code, and the stand-in's go into that table.
"""

import ctypes
import sys
from types import ModuleType

from . import driver


def prepare() -> None:
    pass


def adapt(cyruntime: ModuleType) -> None:
    runtime = ctypes.CDLL(str(driver.RUNTIME_PATH))
    suffixes = ("_v2", "") if sys.modules["cuda.bindings"].__version__.startswith("12.") else ("",)
    table = cyruntime.__pyx_capi__
    for name, old in list(table.items()):
        function = next((getattr(runtime, name + end) for end in suffixes if hasattr(runtime, name + end)), None)
        if function is not None:  # Cython checks a capsule's name, which is the function's signature
            table[name] = driver.capsule(ctypes.cast(function, ctypes.c_void_p).value or 0, driver.capsule_name(old))
