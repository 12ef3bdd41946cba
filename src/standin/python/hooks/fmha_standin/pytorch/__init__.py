"""Tensors on `cuda` are real ones in the simulator's memory, and PyTorch's own operators on them run on the CPU."""

import ctypes
import os
from types import ModuleType
from typing import Any

from .. import driver


def prepare() -> None:
    driver.library.fmhaUseDefaultArch()  # PyTorch's own kernels must not choose the simulator
    ctypes.CDLL(str(driver.FOLDER / "libfmha_accelerator.so"), ctypes.RTLD_GLOBAL)
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"  # so that a tensor that C++ allocates has its own bounds too


def _uncompiled(model: Any = None, **_: Any) -> Any:
    """For `torch.compile`, whose kernels would be PyTorch's own operators on the simulator."""
    return _uncompiled if model is None else model


def adapt(torch: ModuleType) -> None:
    from . import operators, variables

    operators.install()
    variables.install()
    vars(torch)["compile"] = _uncompiled
    torch.cuda._sleep = lambda cycles: None
    if torch.backends.cuda.is_built():
        torch.cuda.device_count = lambda: 1  # PyTorch would ask NVML, which knows of real cards
        torch.cuda._device_count_nvml = lambda: 1  # for the modules that have imported the function already
    else:
        from . import cpu_build

        cpu_build.install()
