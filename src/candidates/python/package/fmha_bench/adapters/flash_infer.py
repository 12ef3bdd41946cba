"""FlashInfer's batch kernels. It plans on the host first, packs the tokens of a batch, and gives the LSE in base 2."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import Problem, Unsupported, kernel
from . import DECLARE, library, refusals, require_gpu

_WORKSPACE_BYTES = 256 << 20
_LARGEST_PAGE = 64


def _offsets(lengths: list[int]) -> Tensor:
    return torch.tensor([0, *lengths]).cumsum(0).int()


def _is_packed(problem: Problem) -> bool:
    return problem.sq > 1 and not problem.page_size and not problem.kv_lens


def _page_size(problem: Problem) -> int:
    """A cache that is not paged is cut into pages all the same, as FlashInfer splits the keys only between pages."""
    return problem.page_size or math.gcd(problem.sk, _LARGEST_PAGE)


@functools.lru_cache(maxsize=1)  # every set of buffers shares one plan, and its workspace
def _plan(problem: Problem, table: tuple[tuple[int, ...], ...], dtype: torch.dtype, device: torch.device) -> Any:
    flashinfer = library("flashinfer")
    workspace = torch.zeros(_WORKSPACE_BYTES, dtype=torch.uint8, device=device)
    heads = (problem.heads, problem.kv_heads, problem.hd)
    common = {
        "sm_scale": problem.scale,
        "window_left": problem.window - 1 if problem.window else -1,
        "logits_soft_cap": problem.softcap,
        "q_data_type": dtype,
    }
    prefill = {"causal": problem.mask == "causal", "head_dim_vo": problem.hdv, **common}
    queries = _offsets([problem.sq] * problem.batch)
    lengths = list(problem.kv_lens or [problem.sk] * problem.batch)
    if _is_packed(problem):
        wrapper = flashinfer.BatchPrefillWithRaggedKVCacheWrapper(workspace, "NHD")
        wrapper.plan(queries, _offsets(lengths), *heads, **prefill)
        return wrapper

    page_size = _page_size(problem)
    used = [row[: math.ceil(length / page_size)] for row, length in zip(table, lengths, strict=True)]
    pages = (
        _offsets([len(row) for row in used]),
        torch.tensor([page for row in used for page in row], dtype=torch.int32, device=device),
        torch.tensor([(length - 1) % page_size + 1 if length else 0 for length in lengths], dtype=torch.int32),
    )
    if problem.sq == 1 and problem.hd == problem.hdv:
        wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace, "NHD", use_tensor_cores=True)
        wrapper.plan(*pages, *heads, page_size, **common)
    else:
        wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace, "NHD")
        wrapper.plan(queries, *pages, *heads, page_size, **prefill)
    return wrapper


@kernel(declare=DECLARE, supports=["causal", "window", "softcap", "ragged"], lse=2, setup=True)
def attention(q: Tensor, k: Tensor, v: Tensor, page_table: Tensor | None, problem: Problem) -> Callable[[], Any]:
    require_gpu(q)
    if problem.q_lens and set(problem.q_lens) != {problem.sq}:
        raise Unsupported("it takes padded sequences only if they have as many queries each")
    pages = [tensor.view(-1, _page_size(problem), *tensor.shape[2:]) for tensor in (k, v)]
    table = torch.arange(len(pages[0])).view(problem.batch, -1) if page_table is None else page_table
    with refusals():
        wrapper = _plan(problem, tuple(map(tuple, table.tolist())), q.dtype, q.device)
    cache = (k.flatten(0, 1), v.flatten(0, 1)) if _is_packed(problem) else (tuple(pages),)

    def call() -> tuple[Tensor, Tensor]:
        with refusals():
            o, lse = wrapper.run(q.flatten(0, 1), *cache, return_lse=True)
        return o.unflatten(0, q.shape[:2]), lse.unflatten(0, q.shape[:2]).transpose(1, 2)

    return call
