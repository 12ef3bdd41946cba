"""A Triton attention kernel to start from.

On a GPU:          fmha-bench --kernel mine.py:attention
On the simulator:  python3 mine.py && fmha-bench --kernel mine.json --device sim:sm100
"""

from pathlib import Path
from typing import Any

import fmha_bench
import triton
import triton.language as tl


@triton.jit
def forward(
    q, k, v, o, lse, sq, sk, heads, group, diagonal, scale,
    HD: tl.constexpr, TILE_M: tl.constexpr, TILE_N: tl.constexpr,
):  # fmt: skip
    """Tensors are [batch, token, head, column]. Query i sees the keys up to i + diagonal."""
    head, batch = tl.program_id(1), tl.program_id(2).to(tl.int64)
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    columns = tl.arange(0, HD)
    row_offsets = ((batch * sq + rows[:, None]) * heads + head) * HD + columns
    queries = tl.load(q + row_offsets, rows[:, None] < sq, other=0.0)

    maximum = tl.full((TILE_M,), -1e30, tl.float32)
    total = tl.zeros((TILE_M,), tl.float32)
    output = tl.zeros((TILE_M, HD), tl.float32)
    end = tl.minimum(tl.minimum((tl.program_id(0) + 1) * TILE_M, sq) + diagonal, sk)
    for start in range(0, end, TILE_N):
        keys = start + tl.arange(0, TILE_N)
        key_offsets = ((batch * sk + keys[:, None]) * (heads // group) + head // group) * HD + columns
        scores = tl.dot(queries, tl.load(k + key_offsets, keys[:, None] < end, other=0.0).T) * scale
        scores = tl.where((keys < end) & (keys <= rows[:, None] + diagonal), scores, float("-inf"))
        new_maximum = tl.maximum(maximum, tl.max(scores, 1))
        weights = tl.exp(scores - new_maximum[:, None])
        correction = tl.exp(maximum - new_maximum)
        total = total * correction + tl.sum(weights, 1)
        values = tl.load(v + key_offsets, keys[:, None] < end, other=0.0)
        output = tl.dot(weights.to(values.dtype), values, output * correction[:, None])
        maximum = new_maximum

    tl.store(o + row_offsets, output / tl.where(total > 0, total, 1.0)[:, None], rows[:, None] < sq)
    tl.store(lse + (batch * heads + head) * sq + rows, maximum + tl.log(total), rows < sq)


@fmha_bench.kernel(
    requires=["hd == hdv", "hd >= 16 && hd <= 256 && hd == next_pow2(hd)"],
    tuning={"tile_m": [64, 128], "tile_n": [64, 32, 128], "stages": [2, 1, 3]},
)
def attention(q: Any, k: Any, v: Any, out: Any, lse: Any, diagonal: int | None, scale: float,
              tile_m: int, tile_n: int, stages: int) -> None:  # fmt: skip
    batch, sq, heads, hd = q.shape
    _, sk, kv_heads, _ = k.shape
    forward[triton.cdiv(sq, tile_m), heads, batch](
        q, k, v, out, lse, sq, sk, heads, heads // kv_heads, sk if diagonal is None else diagonal, scale,
        HD=hd, TILE_M=tile_m, TILE_N=tile_n, num_stages=stages,
    )  # fmt: skip


if __name__ == "__main__":
    from fmha_bench.triton import compile_for, write_manifest

    types = {"q": "*bf16", "k": "*bf16", "v": "*bf16", "o": "*bf16", "lse": "*fp32", "scale": "fp32"}
    compiled = compile_for(100, forward, types, {"HD": 64, "TILE_M": 64, "TILE_N": 64}, num_stages=2)
    # The other parameters have the names of the manifest's buffers and of the problem's fields.
    write_manifest(
        Path(__file__).with_suffix(".json"),
        compiled,
        grid=["ceil_div(sq, 64)", "heads", "batch"],
        args={"HD": "hd"},
        supports=["gqa", "causal", "causal-top-left"],
    )
