"""A kernel on pages with heads before tokens, for test_nvfp4.py. The tuning axis "fault" picks what it does wrong."""

import dataclasses

import fmha_bench
import ml_dtypes
import numpy as np

FAULTS = ["", "next-block", "nibbles", "interleaved", "no-tensor-scale"]


def unpack(codes, scales, fault):
    """From bytes of [pages, heads, page_size, ...] to values."""
    codes, scales = np.from_dlpack(codes), np.from_dlpack(dataclasses.replace(scales, dtype="u8"))
    assert codes.flags.c_contiguous and scales.flags.c_contiguous
    nibbles = [codes & 15, codes >> 4]
    values = np.stack(nibbles[::-1] if fault == "nibbles" else nibbles, -1).view(ml_dtypes.float4_e2m1fn).astype(float)
    scales = scales.view(ml_dtypes.float8_e4m3fn).astype(float)
    if fault == "next-block":
        scales = np.roll(scales, -1, axis=-1)
    if fault == "interleaved":
        scales = scales.reshape(-1, scales.shape[-1], 4).swapaxes(1, 2).reshape(scales.shape)
    return (values.reshape(*scales.shape, 16) * scales[..., None]).reshape(*scales.shape[:3], -1)


@fmha_bench.kernel(supports=["nvfp4", "fp16"], layouts="bhsd", tuning={"fault": 0}, tensors="dlpack")
def attention(q, k, v, k_block_scale, v_block_scale, scales, page_table, problem, fault):
    q, scales, page_table = map(np.from_dlpack, (q, scales, page_table))
    pools = unpack(k, k_block_scale, "" if fault == 3 else FAULTS[fault]), unpack(v, v_block_scale, FAULTS[fault])
    k, v = (
        np.stack([np.concatenate(pool[pages], 1)[:, : problem.sk] for pages in page_table]).repeat(2, 1)
        for pool in pools
    )
    logits = q.astype(float) @ k.swapaxes(-1, -2) * problem.scale * (1 if fault == 4 else scales[1])
    lse = np.logaddexp.reduce(logits, -1)
    return (np.exp(logits - lse[..., None]) @ v * scales[2]).astype(np.float16), lse.astype(np.float32)
