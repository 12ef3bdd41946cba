"""Causal attention in Triton on [batch, heads, tokens, 64], as a script for a card: triton_attention.py CASE [CAP]"""

import sys

import torch
import triton
import triton.language as tl

BATCH, HEADS, TOKENS, HD, TILE = 2, 2, 128, 64, 64


@triton.jit
def forward(q, k, v, o, pitch, scale, diagonal, gain, CAP: tl.constexpr,
            TOKENS: tl.constexpr, HD: tl.constexpr, TILE: tl.constexpr):  # fmt: skip
    first, columns = tl.program_id(1) * TOKENS, tl.arange(0, HD)
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    queries = tl.load(q + (first + rows[:, None]) * pitch + columns)
    maximum, total = tl.full((TILE,), -1e30, tl.float32), tl.zeros((TILE,), tl.float32)
    output = tl.zeros((TILE, HD), tl.float32)
    for start in range(0, tl.minimum((tl.program_id(0) + 1) * TILE + diagonal, TOKENS), TILE):
        keys = start + tl.arange(0, TILE)
        offsets = (first + keys[:, None]) * pitch + columns
        scores = tl.dot(queries, tl.load(k + offsets).T) * scale
        if CAP > 0:
            scores = CAP * (2 * tl.sigmoid(2 * scores / CAP) - 1)
        scores = tl.where(keys <= rows[:, None] + diagonal, scores, float("-inf"))
        raised = tl.maximum(maximum, tl.max(scores, 1))
        weights, correction = tl.exp(scores - raised[:, None]), tl.exp(maximum - raised)
        total = total * correction + tl.sum(weights, 1)
        output = tl.dot(weights.to(tl.float16), tl.load(v + offsets), output * correction[:, None])
        maximum = raised
    tl.store(o + (first + rows[:, None]) * HD + columns, gain * output / total[:, None])


def main(case, cap=0):
    torch.manual_seed(0)
    fused = torch.randn(BATCH, HEADS, TOKENS, 3, HD, device="cuda", dtype=torch.float16)
    query, key, value = (part if case == "fused" else part.contiguous() for part in fused.unbind(3))
    result = torch.empty(query.shape, device="cuda", dtype=torch.float16)
    forward[TOKENS // TILE, BATCH * HEADS](
        query, key, value, result, query.stride(2), 0.3 if case == "other_scale" else HD**-0.5,
        int(case == "one_key_more"), 2.0 if case == "wrong_output" else 1.0, float(cap), TOKENS, HD, TILE,
    )  # fmt: skip
    assert case != "asserts"


if __name__ == "__main__":
    main(*sys.argv[1:])
