"""DeepSeek's caches and attention on them in NumPy, written from docs/deepseek.md."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

BF16, E4M3, E2M1, E8M0 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu


@dataclass(frozen=True)
class Format:
    token_bytes: int
    columns: int
    coded: int
    block: int
    code: Any
    scale: Any


FORMATS = {
    "deepseek-v3.2": Format(656, 576, 512, 128, E4M3, np.float32),
    "deepseek-v4": Format(584, 512, 448, 64, E4M3, E8M0),
    "deepseek-v4.1": Format(528, 512, 512, 32, E4M3, E8M0),
    "deepseek-v4.1-fp4": Format(288, 512, 512, 16, E2M1, E4M3),
}


def as_bytes(values):
    return np.ascontiguousarray(values).view(np.uint8)


def pack(name, keys, power_of_two=True):
    """From [pages, page_size, columns] to [pages, page_size, 1, bytes]."""
    form, (pages, size, _) = FORMATS[name], keys.shape
    blocks = keys[..., : form.coded].reshape(pages, size, -1, form.block)
    scales = abs(blocks).max(-1) / float(ml_dtypes.finfo(form.code).max)
    if form.code == E4M3 and power_of_two:
        scales = 2 ** np.ceil(np.log2(scales))
    scales = scales.astype(form.scale)
    codes = as_bytes((blocks / scales.astype(float)[..., None]).astype(form.code)).reshape(pages, size, -1)
    if form.code == E2M1:
        codes = codes[..., 0::2] | codes[..., 1::2] << 4
    scales, plain = as_bytes(scales), as_bytes(keys[..., form.coded :].astype(BF16))
    if name != "deepseek-v4":
        return np.concatenate([codes, scales, plain], -1)[:, :, None]
    parts = np.concatenate([codes, plain], -1), np.pad(scales, ((0, 0), (0, 0), (0, 1)))
    return np.concatenate([part.reshape(pages, -1) for part in parts], -1).reshape(pages, size, 1, -1)


def unpack(cache, fault=""):
    """From [pages, page_size, 1, bytes] to [pages * page_size, columns]."""
    pages, size, _, token_bytes = cache.shape
    form = next(form for form in FORMATS.values() if form.token_bytes == token_bytes)
    if token_bytes == 584 and fault != "scales-in-rows":
        rows, scales = (part.reshape(pages, size, -1) for part in np.split(cache.reshape(pages, -1), [size * 576], 1))
        codes, plain, scales = rows[..., :448], rows[..., 448:], scales[..., :7]
    elif token_bytes == 584:
        codes, plain, scales, _ = np.split(cache[:, :, 0], [448, 576, 583], -1)
    else:
        codes, scales, plain = np.split(cache[:, :, 0], [256, 288] if form.code == E2M1 else [512, 528], -1)
    if form.code == E2M1:
        nibbles = [codes & 15, codes >> 4]
        codes = np.stack(nibbles[::-1] if fault == "nibbles" else nibbles, -1)
    codes, scales, plain = (
        np.ascontiguousarray(part).view(dtype).astype(float)
        for part, dtype in ((codes, form.code), (scales, form.scale), (plain, BF16))
    )
    if fault == "next-block":
        scales = np.roll(scales, -1, axis=-1)
    if fault == "first-row":
        scales = scales[:, :1]
    values = codes.reshape(pages, size, -1, form.block) * scales[..., None]
    return np.concatenate([values.reshape(pages, size, -1), plain], -1).reshape(pages * size, -1)


def attention(q, lists, sinks=None):
    """O and the LSE as FlashMLA has them, with no sink in the LSE. `lists` pairs unpacked caches with their indices."""
    keys = np.concatenate([np.where(at[..., None] < 0, 0, cache[at]) for cache, at in lists], -2)
    named = np.concatenate([at >= 0 for _, at in lists], -1)[:, :, None]
    logits = np.where(named, q.astype(float) @ keys.swapaxes(-1, -2) * q.shape[-1] ** -0.5, -np.inf)
    lse = np.logaddexp.reduce(logits, -1)
    total = (lse if sinks is None else np.logaddexp(lse, sinks)).clip(-1e300)
    o = np.exp(logits - total[..., None]) @ keys[..., :512]
    return o.astype(BF16), np.where(np.isinf(lse), np.inf, lse).astype(np.float32).swapaxes(1, 2)
