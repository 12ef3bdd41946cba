"""How a function gets its tensors, and what must surround its calls, for one problem on one device."""

import contextlib
import ctypes
import dataclasses
import functools
import importlib
import platform
from collections.abc import Iterator
from typing import Any

from ._dlpack import CPU, CUDA, View

_DEFAULT_STREAM = 1  # CU_STREAM_LEGACY. A stream of 0 tells a function that it is on the CPU.
_kept_for_ever: list[object] = []


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _stand_in() -> Any:
    return importlib.import_module("fmha_standin.driver")


class Framework:
    """For a function that takes plain DLPack objects, and enqueues on the stream itself."""

    def __init__(self, device: str, stream: int) -> None:
        self.on_gpu = device.startswith("cuda:")
        self.is_simulated = device.startswith("sim:")
        self.device = (CPU if device == "cpu" else CUDA, int(device.removeprefix("cuda:")) if self.on_gpu else 0)
        self.stream = _DEFAULT_STREAM if self.is_simulated else stream

    def versions(self) -> str:
        return f"Python {platform.python_version()}"

    def wrap(self, view: View) -> Any:
        return view

    def view_of(self, tensor: Any) -> View:
        return View.of(tensor)

    def for_program(self, view: View) -> View:
        """The program reads what a function on the simulator returns as the host's memory, wherever it lies."""
        if not self.is_simulated:
            return view
        address = view.address if view.device[0] == CPU else _stand_in().host_pointer(view.address, 0)
        return dataclasses.replace(view, address=address, device=self.device)

    def simulated_launches(self) -> int:
        return int(_stand_in().library.fmhaLaunchCount()) if self.is_simulated else 0

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        if self.is_simulated:
            _stand_in().activate_context()
        yield

    def is_capturing(self) -> bool:
        status = ctypes.c_int()
        if self.on_gpu:
            _driver().cuStreamIsCapturing(ctypes.c_void_p(self.stream), ctypes.byref(status))
        return status.value != 0

    def has_faulted(self) -> bool:
        """Whether a kernel has left this process with a sticky error."""
        return self.on_gpu and not self.is_capturing() and _driver().cuCtxSynchronize() != 0


class Torch(Framework):
    def __init__(self, device: str, stream: int) -> None:
        super().__init__(device, stream)
        self._pool: Any = None
        import torch

        self._torch = torch
        self._types = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float32: "fp32"}
        if not self.on_gpu:
            return
        if not torch.cuda.is_available():
            raise RuntimeError(f"PyTorch {torch.__version__} cannot use the GPU: install a build with CUDA")
        torch.cuda.set_device(device)
        self._stream = torch.cuda.ExternalStream(stream, device)

    def versions(self) -> str:
        versions = f"{super().versions()}, PyTorch {self._torch.__version__}"
        with contextlib.suppress(RuntimeError):  # it objects to a cuDNN that is older than its own
            if self.on_gpu and (cudnn := self._torch.backends.cudnn.version()):
                versions += f", cuDNN {cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}"
        return versions

    def wrap(self, view: View) -> Any:
        if view.dtype != "fp8":
            return self._torch.from_dlpack(view.__dlpack__())
        # Older versions of PyTorch have no DLPack code for fp8.
        return self.wrap(dataclasses.replace(view, dtype="u8")).view(self._torch.float8_e4m3fn)

    def view_of(self, tensor: Any) -> View:
        if not isinstance(tensor, self._torch.Tensor):
            return View.of(tensor)
        dtype = self._types.get(tensor.dtype, str(tensor.dtype))
        device = (CUDA, tensor.device.index) if tensor.is_cuda else (CPU, 0)
        return View(tensor.data_ptr(), dtype, tuple(tensor.shape), tensor.stride(), device)

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        with super().calling(), self._torch.no_grad(), contextlib.ExitStack() as contexts:
            if self.on_gpu:
                self._torch.cuda.set_stream(self._stream)
            if self.is_capturing():
                # A graph goes on writing to what its calls allocated and freed, so nothing else may be given that.
                self._pool = self._pool or self._torch.cuda.MemPool()
                contexts.enter_context(self._torch.cuda.use_mem_pool(self._pool))
            yield

    def __del__(self) -> None:
        """The program allocates for the next problem by itself, so PyTorch must give back what it has cached."""
        if not self.on_gpu or not hasattr(self, "_stream"):
            return
        if self.is_capturing() or self.has_faulted():
            _kept_for_ever.append(self._pool)  # freeing it now would fail, and abort the process
            return
        self._pool = None
        self._torch.cuda.empty_cache()
