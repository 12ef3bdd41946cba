"""FlashMLA's dense decode, sparse decode and sparse prefill. It leaves the sink out of the LSE."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .. import Problem, Unsupported, kernel
from . import DECLARE, library, refusals, require_gpu

_DENSE_PAGE = 64


def _require_taken_by_release(flash: ModuleType, problem: Problem) -> None:
    """The release of 2026-09-30 moved V4.1's scales, and dropped the older models. Its new parameter tells it apart."""
    is_recent = "enable_batch_invariant" in inspect.signature(flash.flash_mla_with_kvcache).parameters
    if not is_recent and problem.kv_dtype == "deepseek-v4.1":
        raise Unsupported("this release reads V4.1's caches in another layout, or not at all: install a newer one")
    if is_recent and not (problem.topk and problem.hd == 512 and problem.kv_dtype in ("bf16", "deepseek-v4.1")):
        raise Unsupported("this release has only V4.1's sparse kernels: commit 9241ae3 has the others")


def _decode(flash: ModuleType, problem: Problem, q: Tensor, k: Tensor, **given: Any) -> Callable[[], Any]:
    # The first call fills in the schedule. A server makes it once for all its layers.
    schedule, _ = flash.get_mla_metadata()
    given = {"block_table": None, "cache_seqlens": None, "tile_scheduler_metadata": schedule} | given
    return functools.partial(
        flash.flash_mla_with_kvcache, q, k, head_dim_v=problem.hdv, softmax_scale=problem.scale, **given
    )


def _dense_cache(problem: Problem, k: Tensor, kv_lens: Tensor | None, page_table: Tensor | None) -> dict[str, Tensor]:
    if problem.sinks or problem.kv_dtype != problem.dtype:
        raise Unsupported("it takes sinks and packed caches only with --topk")
    if problem.page_size != _DENSE_PAGE and (problem.page_size or problem.sk % _DENSE_PAGE):
        raise Unsupported(f"its dense kernel needs pages of {_DENSE_PAGE} keys")
    pages = k.view(-1, _DENSE_PAGE, *k.shape[2:])
    if page_table is None:
        page_table = torch.arange(len(pages), dtype=torch.int32, device=k.device).view(problem.batch, -1)
    if kv_lens is None:
        kv_lens = torch.full([problem.batch], problem.sk, dtype=torch.int32, device=k.device)
    return {"k": pages, "block_table": page_table, "cache_seqlens": kv_lens}


def _sparse_prefill(
    flash: ModuleType, problem: Problem, q: Tensor, k: Tensor, indices: Tensor, sinks: Tensor | None
) -> Callable[[], Any]:
    if problem.batch > 1 or problem.page_size or problem.dtype != "bf16" or problem.kv_dtype != "bf16":
        raise Unsupported("with --topk it takes a packed cache, or one sequence of bf16 keys without pages")

    def call() -> tuple[Tensor, Tensor]:
        o, _, lse = flash.flash_mla_sparse_fwd(
            q[0], k[0], indices[0, :, None], problem.scale, d_v=problem.hdv, attn_sink=sinks
        )
        return o[None], lse.T[None]

    return call


@kernel(
    declare=[*DECLARE, "lse-without-sink"],
    supports=["bf16", "fp16", "deepseek-v3.2", "deepseek-v4", "deepseek-v4.1", "deepseek-v4.1-fp4", "causal"],
    requires=[
        "shared_kv",
        "hd == 512 || hd == 576",
        "hdv == 512",
        "!topk || (kv_heads == 1 && heads % 64 == 0)",
        "kv_dtype != 'deepseek-v4.1-fp4'",
    ],
    setup=True,
)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sinks: Tensor | None,
    kv_lens: Tensor | None,
    page_table: Tensor | None,
    indices: Tensor | None,
    indices_in_kvcache: Tensor | None,
    extra_k: Tensor | None,
    extra_indices_in_kvcache: Tensor | None,
    problem: Problem,
) -> Callable[[], Any]:
    require_gpu(q)
    flash = library("flash_mla")
    _require_taken_by_release(flash, problem)
    if set(problem.q_lens) - {problem.sq}:
        raise Unsupported("it takes padded sequences only if they have as many queries each")
    if indices is None:
        run = _decode(
            flash, problem, q, causal=problem.mask == "causal", **_dense_cache(problem, k, kv_lens, page_table)
        )
    elif k.dtype != torch.uint8:
        run = _sparse_prefill(flash, problem, q, k, indices, sinks)
    else:
        run = _decode(
            flash,
            problem,
            q,
            k,
            is_fp8_kvcache=True,
            indices=indices_in_kvcache,
            attn_sink=sinks,
            extra_k_cache=extra_k,
            extra_indices_in_kvcache=extra_indices_in_kvcache,
        )

    def call() -> Any:
        with refusals():
            return run()

    return call
