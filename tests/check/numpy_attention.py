"""Attention and its error bounds in NumPy, written from docs/checking.md. Run it to race the C++ reference."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file

BUILD = Path(os.environ.get("FMHA_BUILD_DIR", Path(__file__).parents[2] / "build"))
DTYPES = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16, "fp8": ml_dtypes.float8_e4m3fn}


def random_inputs(
    batch=1, heads=1, kv_heads=1, sq=1, sk=1, hd=64, hdv=64, dtype="bf16", kv_dtype=None, spread=1.0, topk=0
):
    """Lists have gaps and repeats, and the very first is empty."""
    rng = np.random.default_rng(0)
    shapes = {"q": (batch, sq, heads, hd), "k": (batch, sk, kv_heads, hd), "v": (batch, sk, kv_heads, hdv)}
    types = {"q": dtype, "k": kv_dtype or dtype, "v": kv_dtype or dtype}
    inputs = {name: (spread * rng.standard_normal(shape)).astype(DTYPES[types[name]]) for name, shape in shapes.items()}
    inputs |= {f"{name}_scale": np.float32([rng.uniform(0.5, 1.5)]) for name in "qkv" if types[name] == "fp8"}
    if topk:
        inputs["indices"] = rng.integers(-sk // 4, sk, (batch, sq, topk), dtype=np.int32).clip(-1)
        inputs["indices"][0, 0] = -1
    return inputs


def by_head(inputs):
    """q, k and v times their scales in fp64, as [batch, heads, tokens, columns]."""
    q, k, v = (inputs[x].astype(np.float64).transpose(0, 2, 1, 3) * inputs.get(f"{x}_scale", 1) for x in "qkv")
    group = q.shape[1] // k.shape[1]
    return q, k.repeat(group, 1), v.repeat(group, 1)


def visible(inputs, mask):
    """How many times each query sees each key, to be broadcast over [batch, heads, sq, sk]."""
    sq, sk = inputs["q"].shape[1], inputs["k"].shape[1]
    if "indices" in inputs:
        return (inputs["indices"][:, None, :, :, None] == np.arange(sk)).sum(3)
    return np.tri(sq, sk, {"none": sk, "causal": sk - sq, "causal-top-left": 0}[mask], dtype=int)


def softmax_parts(q, k, counts, scale=None):
    """The weights e = exp(logit - maximum) of each key, their sums over the `counts`, and the LSE."""
    logits = (q * (q.shape[-1] ** -0.5 if scale is None else scale)) @ k.swapaxes(-1, -2)
    if counts is not None:
        logits = np.where(counts > 0, logits, -np.inf)
    top = logits.max(-1, keepdims=True).clip(-1e300)
    logits -= top
    weights = np.exp(logits, out=logits)
    total = (weights if counts is None else weights * counts).sum(-1, keepdims=True)
    return weights, total.clip(1), np.where(total == 0, -np.inf, top + np.log(total.clip(1)))


def attention(inputs, mask="none", scale=None):
    """o [batch, sq, heads, hdv] and lse [batch, heads, sq]."""
    q, k, v = by_head(inputs)
    counts = visible(inputs, mask) if mask != "none" or "indices" in inputs else None
    weights, total, lse = softmax_parts(q, k, counts, scale)
    o = (weights if counts is None else weights * counts) @ v / total
    return np.ascontiguousarray(o.transpose(0, 2, 1, 3)), lse[..., 0].copy()


def precision(dtype):
    info = ml_dtypes.finfo(dtype)
    return float(info.eps) / 2, float(info.smallest_normal)


def dot_error(hd, is_fp8, kind):
    if not is_fp8:
        return 2**-23 * (hd / 8 + 4)
    cuts = hd if kind == "hard" else min(hd, 4 / 1.5 * np.sqrt(hd / 3))
    return 2**-13 * (cuts + 2 * np.ceil(hd / 32))


def bounds(inputs, mask, kind):
    """The bounds on o and lse, both as [batch, sq, heads, columns]."""
    q, k, v = by_head(inputs)
    hd, is_fp8 = q.shape[-1], inputs["q"].itemsize == 1
    u, tiny = precision(inputs["q"].dtype)
    u_out, tiny_out = precision(DTYPES["bf16"]) if is_fp8 else (u, tiny)
    counts = visible(inputs, mask)
    weights, total, lse = softmax_parts(q, k, counts)
    p = weights / total
    o = abs(counts * p @ v)
    norms = np.linalg.norm(q, axis=-1)[..., None] * np.linalg.norm(k, axis=-1)[..., None, :] / np.sqrt(hd)
    keys = counts.sum(-1, keepdims=True)
    drift = 2**-13 + dot_error(hd, is_fp8, kind) * norms + 2**-23 * (keys / 8 + 4)
    each = np.maximum(u * p, np.minimum(p, u * tiny / total)) + p * drift
    w = counts * each
    mass = w.sum(-1, keepdims=True)
    kept = np.maximum(1 - mass, 0.5 / total)
    spread = w @ abs(v)
    if kind == "tight":
        spread = np.minimum(spread, 4 * np.sqrt(w * each @ v**2) + abs(w @ v))
    o_bound = 1.5 * ((spread + mass * o) / kept + u_out * (o + tiny_out) + 1e-30)
    lse_bound = np.where(keys == 0, 0, 1.5 * mass / kept + 2**-21 * abs(lse))
    return o_bound.transpose(0, 2, 1, 3), lse_bound.transpose(0, 2, 1, 3)


def run_reference(inputs, mask, kind):
    """The C++ reference's tensors, and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        source, answer = Path(folder) / "in", Path(folder) / "out"
        save_file(inputs, source)
        seconds = subprocess.check_output([BUILD / "tests/check/reference_tool", source, answer, mask, kind])
        return load_file(answer), float(seconds)


def numpy_seconds(inputs):
    start = time.perf_counter()
    attention(inputs)
    return time.perf_counter() - start


def main():
    print("| Case, no mask | NumPy | Reference | With bounds |\n|---|---|---|---|")
    for shape in (
        {"heads": 4, "kv_heads": 4, "sq": 2048, "sk": 2048, "hd": 128, "hdv": 128},
        {"heads": 16, "kv_heads": 16, "sq": 512, "sk": 512, "hd": 64, "hdv": 64},
        {"heads": 8, "kv_heads": 8, "sq": 1, "sk": 16384, "hd": 128, "hdv": 128},
    ):
        inputs = random_inputs(**shape)
        rounds = [
            (numpy_seconds(inputs), run_reference(inputs, "none", "none")[1], run_reference(inputs, "none", "tight")[1])
            for _ in range(7)
        ]
        cells = " | ".join(f"{1e3 * seconds:.0f} ms" for seconds in np.min(rounds, axis=0))
        print("| {heads} heads, {sq} by {sk}, hd {hd} | ".format(**shape) + cells + " |")


if __name__ == "__main__":
    main()
