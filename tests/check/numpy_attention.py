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
DTYPES = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16}


def random_inputs(batch=1, heads=1, kv_heads=1, sq=1, sk=1, hd=64, hdv=64, dtype="bf16", spread=1.0):
    rng = np.random.default_rng(0)
    shapes = {"q": (batch, sq, heads, hd), "k": (batch, sk, kv_heads, hd), "v": (batch, sk, kv_heads, hdv)}
    return {name: (spread * rng.standard_normal(shape)).astype(DTYPES[dtype]) for name, shape in shapes.items()}


def by_head(inputs):
    """q, k and v in fp64, as [batch, heads, tokens, columns]."""
    q, k, v = (inputs[name].astype(np.float64).transpose(0, 2, 1, 3) for name in "qkv")
    group = q.shape[1] // k.shape[1]
    return q, k.repeat(group, 1), v.repeat(group, 1)


def visible(sq, sk, mask):
    diagonal = {"none": sk, "causal": sk - sq, "causal-top-left": 0}[mask]
    return np.tri(sq, sk, diagonal, dtype=bool)


def softmax_parts(q, k, mask, scale=None):
    """The weights e = exp(logit - maximum), their sums, and the LSE."""
    logits = (q * (q.shape[-1] ** -0.5 if scale is None else scale)) @ k.swapaxes(-1, -2)
    if mask != "none":
        logits[..., ~visible(q.shape[2], k.shape[2], mask)] = -np.inf
    top = logits.max(-1, keepdims=True).clip(-1e300)
    logits -= top
    weights = np.exp(logits, out=logits)
    total = weights.sum(-1, keepdims=True)
    return weights, total.clip(1), np.where(total == 0, -np.inf, top + np.log(total.clip(1)))


def attention(inputs, mask="none", scale=None):
    """o [batch, sq, heads, hdv] and lse [batch, heads, sq]."""
    q, k, v = by_head(inputs)
    weights, total, lse = softmax_parts(q, k, mask, scale)
    return np.ascontiguousarray((weights @ v / total).transpose(0, 2, 1, 3)), lse[..., 0].copy()


def bounds(inputs, mask, kind):
    """The bounds on o and lse, both as [batch, sq, heads, columns]."""
    q, k, v = by_head(inputs)
    info = ml_dtypes.finfo(inputs["q"].dtype)
    u, tiny, hd = float(info.eps) / 2, float(info.smallest_normal), q.shape[-1]
    weights, total, lse = softmax_parts(q, k, mask)
    p = weights / total
    o = abs(p @ v)
    norms = np.linalg.norm(q, axis=-1)[..., None] * np.linalg.norm(k, axis=-1)[..., None, :] / np.sqrt(hd)
    keys = visible(q.shape[2], k.shape[2], mask).sum(-1, keepdims=True)
    drift = 2**-13 + 2**-23 * ((hd / 8 + 4) * norms + keys / 8 + 4)
    w = np.maximum(u * p, np.minimum(p, u * tiny / total)) + p * drift
    mass = w.sum(-1, keepdims=True)
    kept = np.maximum(1 - mass, 0.5 / total)
    spread = w @ abs(v)
    if kind == "tight":
        spread = np.minimum(spread, 4 * np.sqrt(w**2 @ v**2) + abs(w @ v))
    o_bound = 1.5 * ((spread + mass * o) / kept + u * (o + tiny) + 1e-30)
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
