"""Triton kernels for the simulator's tests: code whose layouts, descriptors and barriers a compiler chose."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, B_TRANSPOSED: tl.constexpr):
    """c = a b, through pointers, which Triton pipelines with cp.async."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * k + depth, (rows[:, None] < m) & (depth < k), other=0.0)
        offsets = depth[:, None] + columns * k if B_TRANSPOSED else depth[:, None] * n + columns
        right = tl.load(b + offsets, (depth[:, None] < k) & (columns < n), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns, total, (rows[:, None] < m) & (columns < n))


@triton.jit
def matmul_tma(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPECIALIZE: tl.constexpr):
    """c = a b^T, through tensor maps that the kernel builds itself."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, BK])
    result = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN])
    row = tl.program_id(0) * BM
    column = tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for start in tl.range(0, k, BK, warp_specialize=SPECIALIZE):
        total = tl.dot(left.load([row, start]), right.load([column, start]).T, total)
    result.store([row, column], total)


@triton.jit
def attention(q, k, v, o, tokens, scale, BM: tl.constexpr, BN: tl.constexpr, HD: tl.constexpr, CAUSAL: tl.constexpr):
    """Online-softmax attention on tensors of [heads, tokens, HD]."""
    head = tl.program_id(1) * tokens * HD + tl.arange(0, HD)
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    queries = tl.load(q + head + rows[:, None] * HD, rows[:, None] < tokens, other=0.0)
    maximum = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    output = tl.zeros((BM, HD), tl.float32)
    end = tl.minimum((tl.program_id(0) + 1) * BM, tokens) if CAUSAL else tokens
    for start in range(0, end, BN):
        columns = start + tl.arange(0, BN)
        keys = tl.load(k + head + columns[:, None] * HD, columns[:, None] < tokens, other=0.0)
        values = tl.load(v + head + columns[:, None] * HD, columns[:, None] < tokens, other=0.0)
        visible = columns[None, :] < tokens
        if CAUSAL:
            visible &= columns[None, :] <= rows[:, None]
        scores = tl.where(visible, tl.dot(queries, keys.T) * scale, float("-inf"))
        new_maximum = tl.maximum(maximum, tl.max(scores, 1))
        weights = tl.exp(scores - new_maximum[:, None])
        correction = tl.exp(maximum - new_maximum)
        total = total * correction + tl.sum(weights, 1)
        output = tl.dot(weights.to(values.dtype), values, output * correction[:, None])
        maximum = new_maximum
    tl.store(o + head + rows[:, None] * HD, output / total[:, None], rows[:, None] < tokens)


@triton.jit
def scaled_matmul(a, a_scales, b, b_scales, c, A: tl.constexpr, B: tl.constexpr, BLOCK: tl.constexpr, N: tl.constexpr):
    """c = a b^T for 128 rows and a depth of 256, where each BLOCK elements share a scale. e2m1 comes two to a byte."""
    a_bytes: tl.constexpr = 64 if A == "e2m1" else 128
    b_bytes: tl.constexpr = 64 if B == "e2m1" else 128
    blocks: tl.constexpr = 128 // BLOCK
    rows = tl.arange(0, 128)[:, None]
    columns = tl.arange(0, N)
    total = tl.zeros((128, N), tl.float32)
    for step in range(2):
        left = tl.load(a + (2 * rows + step) * a_bytes + tl.arange(0, a_bytes))
        right = tl.load(b + (2 * columns + step) * b_bytes + tl.arange(0, b_bytes)[:, None])
        left_scales = tl.load(a_scales + (2 * rows + step) * blocks + tl.arange(0, blocks))
        right_scales = tl.load(b_scales + (2 * columns[:, None] + step) * blocks + tl.arange(0, blocks))
        total = tl.dot_scaled(left, left_scales, A, right, right_scales, B, total)
    tl.store(c + rows * N + columns, total)


@triton.jit
def integer_matmul(a, b, c):
    """c = a b^T, on 64 by 64 bytes."""
    side = tl.arange(0, 64)
    square = side[:, None] * 64 + side
    tl.store(c + square, tl.dot(tl.load(a + square), tl.load(b + square).T))
