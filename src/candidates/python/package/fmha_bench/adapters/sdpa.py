"""The back ends of torch.nn.functional.scaled_dot_product_attention.

The fused ones are called through the operators that it dispatches to, as those give the LSE too.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .. import Problem, Unsupported, kernel
from . import DECLARE, refusals, require_gpu

_NO_MASK, _TOP_LEFT, _BOTTOM_RIGHT = range(3)  # of the memory-efficient back end


def _masks_anything(diagonal: int | None, keys: int) -> bool:
    return diagonal is not None and diagonal < keys - 1


@kernel(declare=DECLARE)
def cudnn(q: Tensor, k: Tensor, v: Tensor, scale: float, diagonal: int | None) -> tuple[Tensor, Tensor]:
    require_gpu(q)
    causal = _masks_anything(diagonal, k.shape[1])
    if causal and diagonal != 0:
        raise Unsupported("PyTorch aligns a causal mask top left")
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))
    with refusals():
        o, lse, *_ = torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, 0.0, causal, scale=scale)
    return o.transpose(1, 2), lse.view(q.shape[:3])


@kernel(declare=DECLARE, requires=["hd == hdv"])
def flash(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool, window: int | None) -> tuple[Tensor, Tensor]:
    require_gpu(q)
    band = {"window_size_left": window - 1, "window_size_right": 0} if window else {}
    with refusals():
        o, lse, *_ = torch.ops.aten._flash_attention_forward(
            q, k, v, None, None, q.shape[1], k.shape[1], 0.0, causal, False, scale=scale, **band
        )
    return o, lse


@kernel(declare=DECLARE, requires=["kv_heads == heads", "mask != 'causal' || sq <= sk"])
def efficient(q: Tensor, k: Tensor, v: Tensor, scale: float, diagonal: int | None) -> tuple[Tensor, Tensor]:
    require_gpu(q)
    mask = _NO_MASK if diagonal is None else _TOP_LEFT if diagonal == 0 else _BOTTOM_RIGHT
    with refusals():
        o, lse, *_ = torch.ops.aten._efficient_attention_forward(
            q, k, v, None, None, None, None, None, 0.0, mask, True, scale=scale
        )
    return o, lse[:, :, : q.shape[1]]  # its rows are padded


@kernel(declare=DECLARE, supports=["transposed-v", "shared-kv"], setup=True)
def math(
    q: Tensor, k: Tensor, v: Tensor, diagonal: int | None, window: int | None, problem: Problem
) -> Callable[[], Any]:
    visible = None
    if diagonal is not None:
        visible = torch.ones(problem.sq, problem.sk, dtype=torch.bool, device=q.device).tril(diagonal)
        visible = visible.triu(diagonal - window + 1) if window else visible
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))

    def call() -> Any:
        with sdpa_kernel(SDPBackend.MATH):
            o = torch.nn.functional.scaled_dot_product_attention(
                q, k, v, visible, scale=problem.scale, enable_gqa=problem.heads != problem.kv_heads
            )
        return o.transpose(1, 2)

    return call
