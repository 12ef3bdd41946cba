"""A CuTe DSL attention kernel to start from: right, short and slow. A warp takes one query of one head.

On a GPU:          fmha-bench --kernel mine.py:attention
On the simulator:  python3 mine.py && fmha-bench --kernel mine.json --device sim:sm100
"""

import functools
from pathlib import Path
from typing import Any

import cutlass
import fmha_bench
from cuda.bindings.driver import CUstream
from cutlass import BFloat16, Float32, Int32, cute
from cutlass.cute.runtime import make_fake_stream, make_ptr

LANES = 32
HD = 64
COLUMNS = HD // LANES  # of each lane
REQUIRES = [f"hd == {HD} && hdv == {HD}", "kv_heads == heads", "dtype == 'bf16'"]


@cute.kernel
def forward(q: cute.Pointer, k: cute.Pointer, v: cute.Pointer, o: cute.Pointer, sk: Int32, scale: Float32) -> None:
    lane, _, _ = cute.arch.thread_idx()
    query, head, batch = cute.arch.block_idx()
    sq, heads, batches = cute.arch.grid_dim()
    # Column, head, token, batch: the first mode is the innermost.
    query_layout = cute.make_layout(((LANES, COLUMNS), heads, sq, batches))
    key_layout = cute.make_layout(((LANES, COLUMNS), heads, sk, batches))
    queries = cute.make_tensor(q, query_layout)[(lane, None), head, query, batch].load().to(Float32)
    keys, values = cute.make_tensor(k, key_layout), cute.make_tensor(v, key_layout)

    maximum, total = Float32(-1e30), Float32(0)
    output = cute.zeros_like(queries)
    for key in cutlass.range(sk):
        products = queries * keys[(lane, None), head, key, batch].load().to(Float32)
        score = scale * cute.arch.warp_reduction_sum(products.reduce(cute.ReductionOp.ADD, 0.0, 0))
        new_maximum = cute.arch.fmax(maximum, score)
        correction, weight = cute.math.exp(maximum - new_maximum), cute.math.exp(score - new_maximum)
        total = total * correction + weight
        output = output * correction + values[(lane, None), head, key, batch].load().to(Float32) * weight
        maximum = new_maximum
    cute.make_tensor(o, query_layout)[(lane, None), head, query, batch].store((output / total).to(BFloat16))


@cute.jit
def launch(q: cute.Pointer, k: cute.Pointer, v: cute.Pointer, o: cute.Pointer, batch: Int32, heads: Int32, sq: Int32,
           sk: Int32, scale: Float32, stream: CUstream) -> None:  # fmt: skip
    forward(q, k, v, o, sk, scale).launch(grid=(sq, heads, batch), block=(LANES, 1, 1), stream=stream)


def pointer(address: int) -> Any:
    return make_ptr(BFloat16, address, cutlass.AddressSpace.gmem)


def placeholders() -> tuple[Any, ...]:
    return *(pointer(0) for _ in range(4)), *(Int32(1) for _ in range(4)), Float32(1), make_fake_stream()


@functools.cache
def compiled() -> Any:
    return cute.compile(launch, *placeholders())


@fmha_bench.kernel(tensors="dlpack", requires=REQUIRES)
def attention(q: Any, k: Any, v: Any, out: Any, problem: fmha_bench.Problem, stream: int) -> None:
    if stream == 0:
        raise fmha_bench.Unsupported("it needs a GPU or the simulator")
    sizes = (problem.batch, problem.heads, problem.sq, problem.sk)
    compiled()(*(pointer(t.address) for t in (q, k, v, out)), *sizes, problem.scale, CUstream(stream))


if __name__ == "__main__":
    from fmha_bench.cute import compile_for, write_manifest

    write_manifest(
        Path(__file__).with_suffix(".json"),
        compile_for(100, launch, *placeholders()),
        grid=["sq", "heads", "batch"],
        args=[*({"buffer": name} for name in "qkvo"), {"i32": "sk"}, {"f32": "scale"}],
        requires=REQUIRES,
        lse="none",
    )
