"""FlexAttention, compiled for each problem."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as flex

from .. import Problem, kernel
from . import DECLARE, refusals, require_gpu, sides_of_window

# PyTorch 2.9 brought the first, and deprecated the second.
_ASKS_FOR_LSE: dict[str, Any] = (
    {"return_aux": flex.AuxRequest(lse=True)} if hasattr(flex, "AuxRequest") else {"return_lse": True}
)


Modifier = Callable[..., Tensor]


def _mask_of(problem: Problem, by_pair: Modifier | None) -> Modifier | None:
    left, right = sides_of_window(problem)
    right, chunk = right if problem.mask == "none" else 0, problem.chunk
    first_position = 0 if problem.mask == "causal-top-left" else problem.sk - problem.sq
    masks = [] if by_pair is None else [by_pair]
    if left is not None:
        masks.append(lambda batch, head, query, key: query + first_position - key <= left)
    if right is not None:
        masks.append(lambda batch, head, query, key: key - query - first_position <= right)
    if chunk:
        masks.append(lambda batch, head, query, key: (query + first_position) // chunk == key // chunk)
    return None if not masks else masks[0] if len(masks) == 1 else flex.and_masks(*masks)


def _score_of(problem: Problem, by_pair: Modifier | None, slopes: Tensor | None) -> Modifier | None:
    softcap, first_position = problem.softcap, 0 if problem.mask == "causal-top-left" else problem.sk - problem.sq

    def changed(score: Tensor, batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        if softcap:
            score = softcap * torch.tanh(score / softcap)
        if by_pair is not None:
            score = by_pair(score, batch, head, query, key)
        return score if slopes is None else score - slopes[head] * (query + first_position - key).abs()

    return changed if softcap or by_pair is not None or slopes is not None else None


# The first set of buffers of each problem makes its entry.
@functools.lru_cache(maxsize=1)
def _compiled_for(problem: Problem) -> list[Callable[..., Any]]:
    return []


def _compiled(
    problem: Problem, mask: Modifier | None, planes: tuple[int, ...], score: Modifier | None, device: torch.device
) -> Callable[..., Any]:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Any:
        gqa = problem.heads != problem.kv_heads
        o, extra = flex.flex_attention(q, k, v, score, blocks, problem.scale, gqa, **_ASKS_FOR_LSE)
        return o, extra if "return_lse" in _ASKS_FOR_LSE else extra.lse

    batches, heads = (size if size > 1 else None for size in planes)
    blocks = None if mask is None else flex.create_block_mask(mask, batches, heads, problem.sq, problem.sk, device)
    # After a few shapes of one function PyTorch would stop compiling it, and quietly run it unfused.
    torch._dynamo.eval_frame.remove_from_cache(attend.__code__)
    compiled: Callable[..., Any] = torch.compile(attend, dynamic=False, fullgraph=True)
    return compiled


@kernel(
    declare=DECLARE,
    supports=["causal", "causal-top-left", "window", "softcap", "band", "chunk", "strides", "mask", "score", "alibi"],
    requires=["hd >= 16 && hdv >= 16"],
    setup=True,
)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    mask_mod: Modifier | None,
    score_mod: Modifier | None,
    alibi_slopes: Tensor | None,
    problem: Problem,
) -> Callable[[], Any]:
    require_gpu(q)
    kept = _compiled_for(problem)
    if not kept:
        score = _score_of(problem, score_mod, None if alibi_slopes is None else alibi_slopes.detach().clone())
        kept.append(
            _compiled(problem, _mask_of(problem, mask_mod), (1, 1) if mask is None else mask.shape[:2], score, q.device)
        )
    attend = kept[0]
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))

    def call() -> tuple[Tensor, Tensor]:
        with refusals():
            o, lse = attend(q, k, v)
        return o.transpose(1, 2), lse

    return call
