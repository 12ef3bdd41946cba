"""FlexAttention, compiled for each problem."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as flex

from .. import Problem, kernel
from . import DECLARE, refusals, require_gpu

# PyTorch 2.9 brought the first, and deprecated the second.
_ASKS_FOR_LSE: dict[str, Any] = (
    {"return_aux": flex.AuxRequest(lse=True)} if hasattr(flex, "AuxRequest") else {"return_lse": True}
)


@functools.lru_cache(maxsize=1)
def _compiled(problem: Problem, diagonal: int | None, device: torch.device) -> Callable[..., Any]:
    window, softcap = problem.window, problem.softcap

    def is_visible(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        age = query + diagonal - key
        return (age >= 0) & (age < window) if window else age >= 0

    def capped(score: Tensor, batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return softcap * torch.tanh(score / softcap)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Any:
        gqa = problem.heads != problem.kv_heads
        o, extra = flex.flex_attention(
            q, k, v, capped if softcap else None, blocks, problem.scale, gqa, **_ASKS_FOR_LSE
        )
        return o, extra if "return_lse" in _ASKS_FOR_LSE else extra.lse

    blocks = (
        None if diagonal is None else flex.create_block_mask(is_visible, None, None, problem.sq, problem.sk, device)
    )
    # After a few shapes of one function PyTorch would stop compiling it, and quietly run it unfused.
    torch._dynamo.eval_frame.remove_from_cache(attend.__code__)
    compiled: Callable[..., Any] = torch.compile(attend, dynamic=False, fullgraph=True)
    return compiled


@kernel(declare=DECLARE, supports=["window", "softcap"], requires=["hd >= 16 && hdv >= 16"], setup=True)
def attention(q: Tensor, k: Tensor, v: Tensor, diagonal: int | None, problem: Problem) -> Callable[[], Any]:
    require_gpu(q)
    attend = _compiled(problem, diagonal, q.device)
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))

    def call() -> tuple[Tensor, Tensor]:
        with refusals():
            o, lse = attend(q, k, v)
        return o.transpose(1, 2), lse

    return call
