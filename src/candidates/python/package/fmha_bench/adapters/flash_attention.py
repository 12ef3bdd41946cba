"""FlashAttention 2, 3 and 4. All align a causal mask bottom right, and give the LSE in base e."""

from typing import Any

from torch import Tensor

from .. import Problem, Unsupported, kernel
from . import DECLARE, library, refusals, require_gpu

_AUTOMATIC = 0  # splits


@kernel(declare=DECLARE, requires=["hd == hdv"], tuning={"splits": _AUTOMATIC})
def version_2(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    scale: float,
    window: int | None,
    softcap: float | None,
    kv_lens: Tensor | None,
    page_table: Tensor | None,
    splits: int,
    problem: Problem,
) -> tuple[Tensor, Tensor]:
    require_gpu(q)
    flash = library("flash_attn.flash_attn_interface")
    if len(set(problem.q_lens)) > 1:
        raise Unsupported("it takes padded sequences only if they have as many queries each")
    band = (window - 1, 0) if window else (-1, -1)
    common = {"softmax_scale": scale, "causal": causal, "window_size": band, "softcap": softcap or 0.0}
    with refusals():
        if kv_lens is None and splits == _AUTOMATIC:
            o, lse, _ = flash.flash_attn_func(q, k, v, return_attn_probs=True, **common)
        else:
            o, lse = flash.flash_attn_with_kvcache(
                q,
                k,
                v,
                cache_seqlens=kv_lens,
                block_table=page_table,
                num_splits=splits,
                return_softmax_lse=True,
                **common,
            )
    return o, lse


@kernel(
    declare=DECLARE,
    supports=["bf16", "fp16", "fp8", "window", "softcap", "shared-kv"],
    requires=["arch <= 90"],
    tuning={"splits": _AUTOMATIC},
)
def version_3(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    q_lens: Tensor | None,
    kv_lens: Tensor | None,
    page_table: Tensor | None,
    scales: Tensor | None,
    splits: int,
    problem: Problem,
) -> tuple[Tensor, Tensor]:
    require_gpu(q)
    flash = library("flash_attn_interface", "flash_attn_3.flash_attn_interface")
    more: dict[str, Any] = {}
    if problem.shared_kv and problem.hd > problem.hdv >= 256:
        # MLA: it adds qv V^T to the scores, so Q and K keep only the columns past V's.
        more["qv"], q, k = q[..., : problem.hdv], q[..., problem.hdv :], k[..., problem.hdv :]
    if scales is not None:
        more |= {f"{name}_descale": scales[i].expand(problem.batch, problem.kv_heads) for i, name in enumerate("qkv")}
    if problem.window:
        more |= {"window_size_left": problem.window - 1, "window_size_right": 0}
    with refusals():
        o, lse, *_ = flash._flash_attn_forward(
            q,
            k,
            v,
            seqused_q=q_lens if len(set(problem.q_lens)) > 1 else None,
            seqused_k=kv_lens,
            page_table=page_table,
            softmax_scale=problem.scale,
            causal=causal,
            softcap=problem.softcap or 0.0,
            num_splits=splits,
            **more,
        )
    return o, lse


# It splits the keys only on Blackwell.
@kernel(declare=DECLARE, tuning={"splits": f"arch >= 100 ? {_AUTOMATIC} : 1"})
def version_4(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    scale: float,
    window: int | None,
    softcap: float | None,
    sinks: Tensor | None,
    q_lens: Tensor | None,
    kv_lens: Tensor | None,
    page_table: Tensor | None,
    splits: int,
) -> tuple[Tensor, Tensor]:
    require_gpu(q)
    flash = library("flash_attn.cute")
    common = {
        "softmax_scale": scale,
        "causal": causal,
        "window_size": (window - 1, 0) if window else (None, None),
        "softcap": softcap or 0.0,
        "learnable_sink": sinks,
        "num_splits": splits,
        "return_lse": True,
    }
    with refusals():
        if kv_lens is None:
            o, lse, *_ = flash.flash_attn_func(q, k, v, **common)
        else:
            o, lse, *_ = flash.flash_attn_varlen_func(
                q, k, v, seqused_q=q_lens, seqused_k=kv_lens, page_table=page_table, **common
            )
    return o, lse
