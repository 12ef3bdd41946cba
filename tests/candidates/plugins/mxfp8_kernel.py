"""An MXFP8 kernel for test_mxfp8.py. The tuning axis "fault" picks what it does wrong."""

import dataclasses

import fmha_bench
import ml_dtypes
import numpy as np

FAULTS = ["", "first-block of k", "rows-in-order of q k v", "rows-in-order of v", "twice of q"]


def values_of(codes, tiles, name, fault):
    """From [batch, heads, tokens, columns] and the tiles of scales."""
    codes = np.from_dlpack(dataclasses.replace(codes, dtype="u8")).view(ml_dtypes.float8_e4m3fn).astype(float)
    fault = fault.split()[0] if name in fault.split() else ""
    summed_last = codes.swapaxes(-1, -2) if name == "v" else codes
    batch, heads, rows, length = summed_last.shape
    tiles = np.from_dlpack(tiles).reshape(batch, heads, -(-rows // 128), -1, 32, 4, 4)
    if fault == "first-block":
        tiles = tiles[..., :1].repeat(4, -1)
    tiles = tiles.transpose((0, 1, 2, 4, 5, 3, 6) if fault == "rows-in-order" else (0, 1, 2, 5, 4, 3, 6))
    exponents = tiles.reshape(batch, heads, tiles.shape[2] * 128, -1).repeat(32, -1)[:, :, :rows, :length]
    scaled = summed_last * 2.0 ** (exponents - (126.0 if fault == "twice" else 127.0))
    return scaled.swapaxes(-1, -2) if name == "v" else scaled


@fmha_bench.kernel(supports=["mxfp8"], layouts="bhsd", tuning={"fault": 0}, tensors="dlpack")
def attention(q, k, v, q_block_scale, k_block_scale, v_block_scale, out, scale, lse, fault):
    given = zip((q, k, v), (q_block_scale, k_block_scale, v_block_scale), "qkv", strict=True)
    q, k, v = (values_of(*tensor, FAULTS[fault]) for tensor in given)
    logits = q @ k.repeat(2, 1).swapaxes(-1, -2) * scale
    sums = np.logaddexp.reduce(logits, -1)
    o = (np.exp(logits - sums[..., None]) @ v.repeat(2, 1)).astype(ml_dtypes.bfloat16)
    np.from_dlpack(dataclasses.replace(out, dtype="fp16"))[...] = o.view(np.float16)
    np.from_dlpack(lse)[...] = sums
