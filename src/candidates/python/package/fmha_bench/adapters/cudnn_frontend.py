"""The engines that cuDNN's Python front end brings itself, in the CuTe DSL. The C++ front end has none of them."""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import Problem, Unsupported, kernel
from . import DECLARE, library, require_gpu, sides_of_window

_Layout = tuple[tuple[int, ...], tuple[int, ...]]  # sizes and strides, by batch, head, token and column


class _Graph(NamedTuple):
    graph: Any
    operands: tuple[Any, ...]  # Q, K, V, O and the LSE
    workspace: Tensor


def _band(cudnn: Any, problem: Problem, diagonal: int | None) -> dict[str, Any]:
    """A mask that hides nothing is left out, as some engines take none."""
    left, right = sides_of_window(problem)
    if diagonal is not None and (left is not None or diagonal < problem.sk - 1):
        right = 0
    if left is None and right is None:
        return {}
    top_left = diagonal == 0 or problem.sq == problem.sk
    return {
        "diagonal_alignment": cudnn.diagonal_alignment.TOP_LEFT if top_left else cudnn.diagonal_alignment.BOTTOM_RIGHT,
        "diagonal_band_left_bound": None if left is None else left + 1,
        "diagonal_band_right_bound": right,
    }


@functools.lru_cache(maxsize=8)  # every set of buffers shares one graph
def _build(problem: Problem, diagonal: int | None, layouts: tuple[_Layout, ...], plan: int) -> _Graph:
    os.environ.setdefault("CUDNN_FRONTEND_ENABLE_FROST_ENGINES", "1")  # the opt-in ones too
    cudnn = library("cudnn")
    single = cudnn.data_type.FLOAT
    half = cudnn.data_type.BFLOAT16 if problem.dtype == "bf16" else cudnn.data_type.HALF
    graph = cudnn.pygraph(io_data_type=half, intermediate_data_type=single, compute_data_type=single)
    q, k, v = (graph.tensor(list(sizes), list(strides), half) for sizes, strides in layouts[:3])
    outputs = graph.sdpa(q, k, v, generate_stats=True, attn_scale=problem.scale, **_band(cudnn, problem, diagonal))
    for output, (sizes, strides), dtype in zip(outputs, layouts[3:], (half, single), strict=True):
        output.set_output(True).set_dim(list(sizes)).set_stride(list(strides)).set_data_type(dtype)
    try:
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A])
        is_own = library("cudnn.engines.engine_ids").is_python_engine
        own = [index for index, config in enumerate(graph.plans) if is_own(config.engine_id)]
        if not 0 <= plan < len(own):
            raise Unsupported(f"the front end's own engines offer {len(own)} plans for this problem")
        graph.select_plan(own[plan])
        graph.build_plans()
    except cudnn.cudnnGraphNotSupportedError as error:
        raise Unsupported(f"the front end refuses it: {error}") from error
    workspace = torch.empty(max(graph.get_workspace_size(), 1), dtype=torch.uint8, device="cuda")
    return _Graph(graph, (q, k, v, *outputs), workspace)


@kernel(declare=DECLARE, supports=["window", "band"], tuning={"plan": [0, 1, 2]}, setup=True)
def attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, diagonal: int | None, plan: int, problem: Problem
) -> Callable[[], None]:
    require_gpu(q)
    tensors = [*(tensor.transpose(1, 2) for tensor in (q, k, v, out)), lse.unsqueeze(-1)]
    built = _build(problem, diagonal, tuple((tuple(tensor.shape), tensor.stride()) for tensor in tensors), plan)
    bound = dict(zip(built.operands, tensors, strict=True))

    def call() -> None:
        built.graph.execute(bound, built.workspace)

    return call
