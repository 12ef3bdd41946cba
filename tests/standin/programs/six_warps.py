"""Attention for Blackwell in the CuTe DSL, as a script for a card: four softmax warps, an MMA warp and a TMA warp.

Pipeline   Filled by        Released by      Holds
q, k, v    the TMA warp     the MMA warp     a tile in shared memory
s          the MMA warp     softmax threads  Q K^T in tensor memory
p          softmax threads  the MMA warp     the probabilities in shared memory
o          the MMA warp     softmax threads  P V of one KV tile in tensor memory, which they add up in registers
"""

import functools
import math

import cuda.bindings.driver as cuda
import cutlass
import cutlass.cute as cute
import cutlass.pipeline as pipeline
import cutlass.utils.blackwell_helpers as blackwell
import torch
from cutlass import Float16, Float32
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, tcgen05
from cutlass.cute.runtime import from_dlpack
from cutlass.memory import SmemAllocator, TmemAllocator

TILE, HEAD_DIM, STAGES = 128, 64, 2
QK_TILE, PV_TILE = (TILE, TILE, HEAD_DIM), (TILE, HEAD_DIM, TILE)
SOFTMAX_THREADS, MMA_WARP, TMA_WARP = 128, 4, 5
TILE_BYTES = TILE * HEAD_DIM * 2


def threads(count):
    return pipeline.CooperativeGroup(pipeline.Agent.Thread, count)


def tma_views(atom, shared, partitioned):
    return cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(shared, 0, 3), cute.group_modes(partitioned, 0, 3)
    )


@cute.jit
def multiply(tiled_mma, accumulator, a, b):
    mma = cute.make_tiled_mma(tiled_mma.op)  # a copy, since `set` changes it
    for step in cutlass.range_constexpr(cute.size(a, mode=[2])):
        mma.set(tcgen05.Field.ACCUMULATE, step > 0)
        cute.gemm(mma, accumulator, a[None, None, step], b[None, None, step], accumulator)


@cute.jit
def load_row(accumulator, columns: cutlass.Constexpr):
    """This thread's row of an accumulator."""
    tile = accumulator[(None, None), 0, 0]
    atom = cute.make_copy_atom(tcgen05.Ld32x32bOp(tcgen05.Repetition(32)), Float32)
    copy = tcgen05.make_tmem_copy(atom, tile)
    mine = copy.get_slice(cute.arch.thread_idx()[0])
    row = cute.make_rmem_tensor(mine.partition_D(cute.make_identity_tensor((TILE, columns))).shape, Float32)
    cute.copy(copy, mine.partition_S(tile), row)
    cute.arch.fence_view_async_tmem_load()
    return cute.make_tensor(row.iterator, cute.make_layout(columns)).load()


@cute.kernel
def six_warps(qk, pv, q_atom, mq, k_atom, mk, v_atom, mv, mo, q_layout, k_layout, p_layout, v_layout, scale: Float32):
    thread = cute.arch.thread_idx()[0]
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    q_tile, head, _ = cute.arch.block_idx()
    kv_tiles = cute.size(mk, mode=[0]) // TILE

    smem = SmemAllocator()
    sq = smem.allocate_tensor(Float16, q_layout.outer, 1024, swizzle=q_layout.inner)
    sk = smem.allocate_tensor(Float16, k_layout.outer, 1024, swizzle=k_layout.inner)
    sp = smem.allocate_tensor(Float16, p_layout.outer, 1024, swizzle=p_layout.inner)
    sv = smem.allocate_tensor(Float16, v_layout.outer, 1024, swizzle=v_layout.inner)
    barriers = smem.allocate_array(cutlass.Int64, 8 + 4 * STAGES)

    one = threads(1)
    loads = {"producer_group": one, "consumer_group": one, "tx_count": TILE_BYTES}
    q_pipe = pipeline.PipelineTmaUmma.create(num_stages=1, barrier_storage=barriers, **loads)
    k_pipe = pipeline.PipelineTmaUmma.create(num_stages=STAGES, barrier_storage=barriers + 8, **loads)
    v_pipe = pipeline.PipelineTmaUmma.create(num_stages=STAGES, barrier_storage=barriers + 8 + 2 * STAGES, **loads)
    s_pipe = pipeline.PipelineUmmaAsync.create(
        num_stages=1, producer_group=one, consumer_group=threads(SOFTMAX_THREADS), barrier_storage=barriers + 2
    )
    p_pipe = pipeline.PipelineAsyncUmma.create(
        num_stages=1, producer_group=threads(SOFTMAX_THREADS), consumer_group=one, barrier_storage=barriers + 4
    )
    o_pipe = pipeline.PipelineUmmaAsync.create(
        num_stages=1, producer_group=one, consumer_group=threads(128), barrier_storage=barriers + 6
    )
    allocated = pipeline.NamedBarrier(barrier_id=1, num_threads=SOFTMAX_THREADS + 32)
    finished = pipeline.NamedBarrier(barrier_id=2, num_threads=SOFTMAX_THREADS)
    tmem = TmemAllocator(smem.allocate_array(cutlass.Int32, 1), barrier_for_retrieve=allocated)
    tmem.allocate(256)

    if warp == TMA_WARP:
        q_loads, k_loads, v_loads = q_pipe.make_producer(), k_pipe.make_producer(), v_pipe.make_producer()
        gq = cute.local_tile(mq, (TILE, HEAD_DIM), (None, 0, head))
        gk = cute.local_tile(mk, (TILE, HEAD_DIM), (None, 0, head))
        gv = cute.local_tile(mv, (HEAD_DIM, TILE), (0, None, head))
        q_to, q_from = tma_views(q_atom, sq, qk.get_slice(0).partition_A(gq))
        k_to, k_from = tma_views(k_atom, sk, qk.get_slice(0).partition_B(gk))
        v_to, v_from = tma_views(v_atom, sv, pv.get_slice(0).partition_B(gv))
        q_slot = q_loads.acquire_and_advance()
        cute.copy(q_atom, q_from[None, q_tile], q_to[None, 0], tma_bar_ptr=q_slot.barrier)
        for kv_tile in cutlass.range(kv_tiles):
            k_slot = k_loads.acquire_and_advance()
            cute.copy(k_atom, k_from[None, kv_tile], k_to[None, k_slot.index], tma_bar_ptr=k_slot.barrier)
            v_slot = v_loads.acquire_and_advance()
            cute.copy(v_atom, v_from[None, kv_tile], v_to[None, v_slot.index], tma_bar_ptr=v_slot.barrier)
        k_loads.tail()
        v_loads.tail()
    else:
        tmem.wait_for_alloc()
        columns = tmem.retrieve_ptr(Float32)
        ts = cute.make_tensor(columns, qk.make_fragment_C(qk.partition_shape_C((TILE, TILE))).layout)
        to = cute.make_tensor(columns + TILE, pv.make_fragment_C(pv.partition_shape_C((TILE, HEAD_DIM))).layout)
        if warp == MMA_WARP:
            k_tiles, v_tiles, p_tiles = k_pipe.make_consumer(), v_pipe.make_consumer(), p_pipe.make_consumer()
            scores, outputs = s_pipe.make_producer(), o_pipe.make_producer()
            q_pipe.make_consumer().wait_and_advance()
            fq, fk = qk.make_fragment_A(sq), qk.make_fragment_B(sk)
            fp, fv = pv.make_fragment_A(sp), pv.make_fragment_B(sv)
            for _ in cutlass.range(kv_tiles):
                k_full = k_tiles.wait_and_advance()
                s_empty = scores.acquire_and_advance()
                multiply(qk, ts, fq[None, None, None, 0], fk[None, None, None, k_full.index])
                s_empty.commit()
                k_full.release()

                v_full = v_tiles.wait_and_advance()
                p_full = p_tiles.wait_and_advance()
                o_empty = outputs.acquire_and_advance()
                multiply(pv, to, fp[None, None, None, 0], fv[None, None, None, v_full.index])
                o_empty.commit()
                p_full.release()
                v_full.release()
        else:
            s_tiles, o_tiles, probabilities = s_pipe.make_consumer(), o_pipe.make_consumer(), p_pipe.make_producer()
            p_row = sp[(thread, None), 0, None, 0]
            p_values = cute.make_rmem_tensor(p_row.shape, Float16)
            output = cute.make_rmem_tensor(HEAD_DIM, Float32)
            output.fill(0.0)
            row_max, row_sum = -Float32.inf, Float32(0.0)
            for _ in cutlass.range(kv_tiles):
                s_full = s_tiles.wait_and_advance()
                s = load_row(ts, TILE) * scale
                s_full.release()
                new_max = s.reduce(cute.ReductionOp.MAX, row_max, 0)
                correction = cute.math.exp2(row_max - new_max, fastmath=True)
                p = cute.math.exp2(s - new_max, fastmath=True)
                row_max, row_sum = new_max, p.reduce(cute.ReductionOp.ADD, row_sum * correction, 0)

                p_empty = probabilities.acquire_and_advance()
                cute.make_tensor(p_values.iterator, cute.make_layout(TILE)).store(p.to(Float16))
                cute.autovec_copy(p_values, p_row)
                cute.arch.fence_view_async_shared()
                p_empty.commit()

                o_full = o_tiles.wait_and_advance()
                output.store(output.load() * correction + load_row(to, HEAD_DIM))
                o_full.release()
            mo[q_tile * TILE + thread, None, head].store((output.load() * (1.0 / row_sum)).to(Float16))
            tmem.relinquish_alloc_permit()
            finished.arrive_and_wait()
            tmem.free(columns)


@cute.jit
def launch(q, k, v, o, scale: Float32, stream: cuda.CUstream):
    """The tensors are (tokens, columns, heads), except that V is (columns, tokens, heads)."""
    k_major, group = OperandMajorMode.K, tcgen05.CtaGroup.ONE
    qk = blackwell.make_trivial_tiled_mma(Float16, Float16, k_major, k_major, Float32, group, QK_TILE[:2])
    pv = blackwell.make_trivial_tiled_mma(Float16, Float16, k_major, OperandMajorMode.MN, Float32, group, PV_TILE[:2])
    q_layout = blackwell.make_smem_layout_a(qk, QK_TILE, Float16, 1)
    k_layout = blackwell.make_smem_layout_b(qk, QK_TILE, Float16, STAGES)
    p_layout = blackwell.make_smem_layout_a(pv, PV_TILE, Float16, 1)
    v_layout = blackwell.make_smem_layout_b(pv, PV_TILE, Float16, STAGES)
    load = cpasync.CopyBulkTensorTileG2SOp(group)
    q_tma = cute.nvgpu.make_tiled_tma_atom_A(load, q, cute.select(q_layout, mode=[0, 1, 2]), QK_TILE, qk)
    k_tma = cute.nvgpu.make_tiled_tma_atom_B(load, k, cute.select(k_layout, mode=[0, 1, 2]), QK_TILE, qk)
    v_tma = cute.nvgpu.make_tiled_tma_atom_B(load, v, cute.select(v_layout, mode=[0, 1, 2]), PV_TILE, pv)
    six_warps(qk, pv, *q_tma, *k_tma, *v_tma, o, q_layout, k_layout, p_layout, v_layout, scale).launch(
        grid=(cute.size(q, mode=[0]) // TILE, cute.size(q, mode=[2]), 1), block=(6 * 32, 1, 1), stream=stream
    )


compiled = {}


def attention(q, k, v, scale):
    """On [1, tokens, heads, 64] in fp16, with whole tiles of 128 tokens."""
    assert q.is_cuda and torch.cuda.get_device_capability() == (10, 0)
    o = torch.empty_like(q)
    views = q[0].permute(0, 2, 1), k[0].permute(0, 2, 1), v[0].permute(2, 0, 1), o[0].permute(0, 2, 1)
    stream = cuda.CUstream(torch.cuda.current_stream().cuda_stream)
    arguments = *map(functools.partial(from_dlpack, assumed_align=16), views), scale * math.log2(math.e), stream
    if (q.shape, k.shape) not in compiled:
        compiled[q.shape, k.shape] = cute.compile(launch, *arguments)
    compiled[q.shape, k.shape](*arguments)
    return o


if __name__ == "__main__":
    torch.manual_seed(0)
    q, k, v = (torch.randn(1, tokens, 2, HEAD_DIM, device="cuda", dtype=torch.float16) for tokens in (256, 512, 512))
    o = attention(q, k, v, HEAD_DIM**-0.5)
    torch.cuda.synchronize()
    expected = torch.nn.functional.scaled_dot_product_attention(*(x.transpose(1, 2).float() for x in (q, k, v)))
    expected = expected.transpose(1, 2)
    print(f"cosine {torch.cosine_similarity(o.flatten().float(), expected.flatten(), dim=0).item():.5f}")
    torch.testing.assert_close(o.float(), expected, atol=2e-3, rtol=0)
