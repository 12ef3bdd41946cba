"""Gives each of PyTorch's operators a CUDA kernel that runs its CPU kernel on the same memory."""

import ctypes
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from .. import driver
from . import tensors

aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")

# These touch no data, so the CPU's kernel serves a tensor on any device.
_ON_METADATA = {
    "as_strided",
    "view",
    "_reshape_alias",
    "unfold",
    "view_as_real",
    "view_as_complex",
    "set_",
    "is_set_to",
}
_LEFT_ALONE = {"_efficientzerotensor", "is_pinned", "_pin_memory"}
# These have no kernel for a device, but choose one themselves.
_CHOOSING_THEMSELVES = ("aten::copy_", "aten::convolution", "aten::convolution_backward")
_TAKING_CPU_TENSORS = {"copy_", "index", "_index_put_impl_", "bernoulli_", "_ctc_loss", "_ctc_loss_backward"}
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}
_HALF_TYPES = (torch.float16, torch.bfloat16)

_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_captured: list[Any] = []  # a graph may be replayed at any later time


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_mapped(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _next_generator(generator: Any) -> Any:
    """A CPU generator for one draw from a CUDA one, so that seeding and saving that one's state have their effect."""
    generator = generator or torch.cuda.default_generators[0]
    if generator.device.type == "cpu":
        return generator
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    return torch.Generator().manual_seed(hash((generator.initial_seed(), offset)) % 2**63)


class _Operator:
    def __init__(self, qualified_name: str) -> None:
        self.name, _, self.overload = qualified_name.removeprefix("aten::").partition(".")

    @functools.cached_property
    def function(self) -> Any:
        return getattr(getattr(aten, self.name), self.overload or "default")

    @functools.cached_property
    def draws_numbers(self) -> bool:
        return any(each.name == "generator" and each.kwarg_only for each in self.function._schema.arguments)

    @functools.cached_property
    def tensor_positions(self) -> list[int]:
        return [i for i, each in enumerate(self.function._schema.arguments) if isinstance(each.type, torch.TensorType)]

    def on_metadata(self, *arguments: Any, **options: Any) -> Any:
        return self.function.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *arguments, **options)

    def on_data(self, *arguments: Any, **options: Any) -> Any:
        is_captured = driver.library.fmhaCapturingStreamCount() > 0 and torch.cuda.is_current_stream_capturing()
        if self.draws_numbers:
            options["generator"] = None if is_captured else _next_generator(options.get("generator"))
        if not is_captured:
            return self._run(arguments, options, tensors.on_host)
        # A capture runs nothing. This run is on copies, to learn the sizes of the results.
        results = self._run(arguments, options, lambda tensor: tensors.on_host(tensor).clone(), is_trial=True)
        self._capture(arguments, options, results)
        return results

    def _run(self, arguments: Any, options: Any, view: Callable[[Tensor], Tensor], is_trial: bool = False) -> Any:
        originals: dict[int, tuple[Tensor, Tensor]] = {}

        def to_host(value: Any) -> Any:
            if isinstance(value, torch.Generator):
                return _next_generator(value)
            if isinstance(value, torch.device):
                return tensors.CPU
            if not isinstance(value, Tensor):
                return value
            if not value.is_cuda and value.dim() > 0 and self.name not in _TAKING_CPU_TENSORS:
                raise RuntimeError(
                    f"Expected all tensors to be on the same device, but {self.name} got cuda:0 and {value.device}"
                )
            stand_in = view(value) if value.is_cuda else value.clone() if is_trial else value
            originals[id(stand_in)] = stand_in, value
            return stand_in

        def to_device(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            return originals[id(value)][1] if id(value) in originals else tensors.to_device(value)

        results = self._compute(*_mapped(arguments, to_host), **_mapped(options, to_host))
        for stand_in, original in originals.values():
            if stand_in.shape != original.shape:  # an `out` that the operator resized
                tensors.on_host(tensors.resize(original, stand_in.shape)).copy_(stand_in)
        return _mapped(results, to_device)

    def _compute(self, *arguments: Any, **options: Any) -> Any:
        if self.name in _PRODUCTS and self.overload in ("", "dtype"):
            # As a card does, add in fp32. Most CPUs are also very slow with these types.
            operands, dtype = (arguments[:-1], arguments[-1]) if self.overload else (arguments, arguments[0].dtype)
            if operands[-1].dtype in _HALF_TYPES and operands[-1].dtype == operands[-2].dtype:
                return getattr(aten, self.name)(*(each.float() for each in operands), **options).to(dtype)
        # Only CUDA's softmax changes the type itself.
        if self.name in ("_softmax", "_log_softmax") and arguments[2]:
            return self.function(arguments[0].float(), arguments[1], False, **options)
        if self.name in ("_softmax_backward_data", "_log_softmax_backward_data") and not self.overload:
            return self.function(*arguments[:3], arguments[0].dtype).to(arguments[3])
        # In `x % 2`, C++ made a tensor of the number and Python gets the number again, which needs another overload.
        if any(i < len(arguments) and isinstance(arguments[i], int | float | complex) for i in self.tensor_positions):
            return self.function.overloadpacket(*arguments, **options)
        return self.function(*arguments, **options)

    def _capture(self, arguments: Any, options: Any, results: Any) -> None:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if any(leaf is not None and not isinstance(leaf, Tensor) for leaf in _leaves(results)):
            driver.call("cuStreamSynchronize", stream)  # which fails, as the wait for a result does on a card

        @_below_autograd
        def replay(_: object) -> None:
            fresh = self._run(arguments, options, tensors.on_host)
            for kept, new in zip(_leaves(results), _leaves(fresh), strict=True):
                if kept is not new:
                    tensors.on_host(kept).copy_(tensors.on_host(new))

        _captured.append(_HostFunction(replay))
        driver.call("cuLaunchHostFunc", stream, _captured[-1], None)


def _below_autograd(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """What a kernel does must not be recorded, nor be seen by the program's modes, such as a default device."""

    def guarded(*arguments: Any, **options: Any) -> Any:
        try:
            with torch._C.DisableTorchFunction(), torch._C._AutoDispatchBelowADInplaceOrView():
                return kernel(*arguments, **options)
        except RuntimeError as error:
            raise error.with_traceback(None) from None  # the frames that matter are the program's

    return guarded


def _attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *arguments: Any, **options: Any
) -> Any:
    """Every back end of `scaled_dot_product_attention` becomes the unfused one."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill(~attn_mask, -torch.inf)
    return aten._scaled_dot_product_attention_math(query, key, value, attn_mask, *arguments, **options)[0]


def _unfused_rms_norm(*arguments: Any) -> Any:
    return aten._fused_rms_norm.default._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *arguments)


def _kernels() -> dict[str, Callable[..., Any]]:
    with_kernel_for = torch._C._dispatch_get_registrations_for_dispatch_key
    native = set(with_kernel_for("CUDA"))
    kernels: dict[str, Callable[..., Any]] = {}
    for name in {*native, *with_kernel_for("CPU"), *_CHOOSING_THEMSELVES}:
        operator = _Operator(name)
        if not name.startswith("aten::") or operator.name in _LEFT_ALONE:
            continue
        if operator.name not in _ON_METADATA:
            kernels[name] = operator.on_data
        elif name not in native:
            kernels[name] = operator.on_metadata
    return kernels | {
        "aten::empty.memory_format": tensors.empty,
        "aten::empty_strided": tensors.empty_strided,
        "aten::resize_": tensors.resize,
        "aten::record_stream": lambda tensor, stream: None,
        "aten::_use_cudnn_ctc_loss": lambda *_: False,
        "aten::_use_cudnn_ctc_loss.Tensor": lambda *_: False,
    }


def register(name: str, kernel: Callable[..., Any], key: str = "CUDA") -> None:
    _library.impl(name, _below_autograd(kernel), key, allow_override=True)


def install() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that kernels are replaced
        for name, kernel in _kernels().items():
            register(name, kernel)
        for key in ("CUDA", "AutogradCUDA"):
            _library.impl("aten::scaled_dot_product_attention", _attention, key, allow_override=True)
            # Its fused gradient has no kernel for the CPU.
            _library.impl("aten::_fused_rms_norm", _unfused_rms_norm, key, allow_override=True)
    torch.backends.cudnn.enabled = False
