"""FlashAttention 2, 3 and 4. All align a causal mask bottom right, and give the LSE in base e."""

import inspect
import itertools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .. import Problem, Unsupported, kernel
from . import DECLARE, library, refusals, require_gpu, sides_of_window

_AUTOMATIC = 0  # splits
_LATENT_COLUMNS = 512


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
    deterministic: bool,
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
            o, lse, _ = flash.flash_attn_func(q, k, v, return_attn_probs=True, deterministic=deterministic, **common)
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
    setup=True,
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
    deterministic: bool,
    problem: Problem,
) -> Callable[[], Any]:
    require_gpu(q)
    flash = library("flash_attn_interface", "flash_attn_3.flash_attn_interface")
    window = (problem.window - 1, 0) if problem.window else (-1, -1)
    common = {"causal": causal, "window_size": window, "num_splits": splits}
    given: dict[str, Any] = {"softmax_scale": problem.scale, "softcap": problem.softcap or 0.0, **common}
    if problem.shared_kv and problem.hd > problem.hdv >= 256:
        # MLA: it adds qv V^T to the scores, so Q and K keep only the columns past V's.
        given["qv"], q, k = q[..., : problem.hdv], q[..., problem.hdv :], k[..., problem.hdv :]
    if scales is not None:
        given |= {f"{name}_descale": scales[i].expand(problem.batch, problem.kv_heads) for i, name in enumerate("qkv")}
    if problem.op == "backward":
        if kv_lens is not None:
            raise Unsupported("its backward pass is not set up for a ragged batch")

        def differentiable() -> Any:
            with refusals():
                return flash.flash_attn_func(q, k, v, deterministic=deterministic, **given | {"num_splits": 1})

        return differentiable
    is_uneven = len(set(problem.q_lens)) > 1
    if kv_lens is not None:
        # A server makes this once for all its layers, as the built-in kernels' work lists are made once.
        starts = [0, *itertools.accumulate(problem.q_lens)]
        with refusals():
            given["scheduler_metadata"] = flash.get_scheduler_metadata(
                problem.batch,
                problem.sq,
                problem.sk if page_table is None else page_table.shape[1] * problem.page_size,
                problem.heads,
                problem.kv_heads,
                q.shape[-1],
                kv_lens,
                qkv_dtype=q.dtype,
                headdim_v=problem.hdv,
                cu_seqlens_q=torch.tensor(starts, dtype=torch.int32, device=q.device) if is_uneven else None,
                page_size=problem.page_size or None,
                has_softcap=bool(problem.softcap),
                **common,
            )

    def call() -> tuple[Tensor, Tensor]:
        with refusals():
            if is_uneven:
                o, lse, *_ = _padded_forward(
                    flash, q=q, k=k, v=v, seqused_q=q_lens, seqused_k=kv_lens, page_table=page_table, **given
                )
            else:
                o, lse, *_ = flash.flash_attn_with_kvcache(
                    q, k, v, cache_seqlens=kv_lens, page_table=page_table, return_softmax_lse=True, **given
                )
        return o, lse

    return call


def _padded_forward(flash: ModuleType, **given: Any) -> Any:
    """No public function takes padded queries together with pages, so this calls the one beneath them all."""
    forward = flash._flash_attn_forward
    parameters = inspect.signature(forward).parameters
    if "window_size" in parameters:  # a plain function up to v2.8.3, with few defaults
        return forward(**{name: None for name, one in parameters.items() if one.default is one.empty} | given)
    given["window_size_left"], given["window_size_right"] = given.pop("window_size")
    return forward(**given)


# It splits the keys only on Blackwell, and not under block scales.
@kernel(
    declare=DECLARE,
    supports=["bf16", "fp16", "fp8", "mxfp8", "shared-kv", "window", "band", "strides"],
    requires=["arch >= 100 || (dtype != 'fp8' && dtype != 'mxfp8' && hdv < 512)"],
    tuning={"splits": f"arch >= 100 && dtype != 'mxfp8' ? {_AUTOMATIC} : 1"},
    setup=True,
)
def version_4(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    softcap: float | None,
    sinks: Tensor | None,
    q_lens: Tensor | None,
    kv_lens: Tensor | None,
    page_table: Tensor | None,
    indices: Tensor | None,
    scales: Tensor | None,
    q_block_scale: Tensor | None,
    k_block_scale: Tensor | None,
    v_block_scale: Tensor | None,
    splits: int,
    problem: Problem,
) -> Callable[[], tuple[Tensor, Tensor]]:
    require_gpu(q)
    flash = library("flash_attn.cute")
    is_latent = problem.shared_kv and problem.hdv == _LATENT_COLUMNS
    _require_taken_by_version_4(flash, problem, is_latent)
    given: dict[str, Any] = {
        "softmax_scale": problem.scale,
        "causal": causal and indices is None,  # a query sees its indexed keys whatever the mask
        "window_size": sides_of_window(problem),
        "softcap": softcap or 0.0,
        "learnable_sink": sinks,
        "num_splits": splits,
        "return_lse": True,
    }
    if is_latent and problem.hd > problem.hdv:
        given["qv"], q, k = q[..., : problem.hdv], q[..., problem.hdv :], k[..., problem.hdv :]
    elif is_latent:
        k = v  # it knows a latent cache with no rotary columns by their being one object
    if indices is not None:
        given["gather_kv_indices"] = indices
    if scales is not None:
        of_q, of_k, of_v = (torch.full((problem.batch, problem.kv_heads), one).to(q.device) for one in scales.tolist())
        given["scales"] = flash.TensorwiseScales(of_q, of_k, of_k if is_latent else of_v)
    if block_scales := [tiles for tiles in (q_block_scale, k_block_scale, v_block_scale) if tiles is not None]:
        given["scales"] = flash.BlockScales(*(tiles.view(torch.float8_e8m0fnu) for tiles in block_scales))

    def call() -> tuple[Tensor, Tensor]:
        with refusals():
            if kv_lens is None:
                o, lse, *_ = flash.flash_attn_func(q, k, v, **given)
            else:
                o, lse, *_ = flash.flash_attn_varlen_func(
                    q, k, v, seqused_q=q_lens, seqused_k=kv_lens, page_table=page_table, **given
                )
        return o, lse.mT if is_latent else lse

    return call


def _require_taken_by_version_4(flash: ModuleType, problem: Problem, is_latent: bool) -> None:
    """It refuses these with an assertion that says nothing, or computes something else."""
    has_window = sides_of_window(problem) != (None, None)
    if "fp8" in problem.dtype and not hasattr(flash, "BlockScales"):
        raise Unsupported("this version takes no scales: install a newer flash-attn-4")
    if problem.dtype == "mxfp8" and problem.mask != "none":
        raise Unsupported("in MXFP8, it needs V in bf16 as well for a causal mask")
    if is_latent and (problem.hd not in (_LATENT_COLUMNS, _LATENT_COLUMNS + 64) or has_window or problem.softcap):
        raise Unsupported("it takes a latent cache of 576 or 512 columns, with no window and no softcap")
    if problem.topk and (not is_latent or problem.topk % 128):
        raise Unsupported("it takes top-k only on a latent cache, with a multiple of 128 indices")
