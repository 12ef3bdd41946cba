"""Kernels for test_python.py. NumPy has no bf16, so they take fp16."""

import ctypes
import os
import sys

import fmha_bench
import numpy as np


def kernel(**traits):
    return fmha_bench.kernel(supports=["fp16", *traits.pop("supports", ())], tensors="dlpack", **traits)


def attend(q, k, v, scale=None, diagonal=None):
    """One sequence, as [tokens, heads, columns]."""
    k, v = (np.repeat(tensor.astype(np.float64), q.shape[1] // k.shape[1], axis=1) for tensor in (k, v))
    scores = np.einsum("qhd,khd->hqk", q.astype(np.float64), k) * (scale or q.shape[-1] ** -0.5)
    if diagonal is not None:
        scores = np.where(np.tri(len(q), len(k), diagonal), scores, -np.inf)
    lse = np.logaddexp.reduce(scores, axis=-1)
    return np.einsum("hqk,khd->qhd", np.exp(scores - lse[..., None]), v).astype(np.float16), lse.astype(np.float32)


def attend_all(q, k, v, *more):
    o, lse = zip(*(attend(*one, *more) for one in zip(*map(np.from_dlpack, (q, k, v)), strict=True)), strict=True)
    return np.stack(o), np.stack(lse)


@kernel(supports=["transposed-v", "shared-kv"], declare=["reads-unseen-keys"])
def attention(q, k, v, diagonal, scale, unrelated=7):
    print("chatter", unrelated)
    o, lse = attend_all(q, k, v, scale, diagonal)
    return np.asfortranarray(o), lse


@kernel(layouts="bhsd", lse=2, tuning={"gain": [1, 2], "window": 5}, setup=True)
def writes(q, k, v, out, lse, gain, window):
    assert window == 5  # an axis hides the parameter of its name
    q, k, v, out = (np.from_dlpack(tensor).swapaxes(1, 2) for tensor in (q, k, v, out))
    assert k.swapaxes(1, 2).flags.c_contiguous

    def call():
        o, natural = attend_all(q, k, v)
        out[:] = gain * o
        np.from_dlpack(lse)[:] = natural / np.log(2)

    return call


@kernel()
def paged(q, k, v, q_lens, kv_lens, page_table, problem):
    q, k, v, q_lens, kv_lens, page_table = map(np.from_dlpack, (q, k, v, q_lens, kv_lens, page_table))
    assert tuple(kv_lens) == problem.kv_lens
    o = np.ones_like(q)
    for i, (queries, keys) in enumerate(zip(q_lens, kv_lens, strict=True)):
        cache = (np.concatenate(pool[page_table[i]])[:keys] for pool in (k, v))
        o[i, :queries], _ = attend(q[i, :queries], *cache)
    return o


@kernel()
def throws(q, k, v):
    raise KeyError("lost")


@kernel()
def exits(q, k, v):
    sys.exit(0)


@kernel()
def crashes(q, k, v):
    os.abort()


@kernel()
def refuses(q, k, v):
    raise fmha_bench.Unsupported("not today")


@kernel()
def overruns(q, k, v, out):
    ctypes.memset(out.address - 2, 0, 2)
    return attend_all(q, k, v)


@kernel()
def scribbles(q, k, v):
    results = attend_all(q, k, v)
    np.from_dlpack(k)[0, 0, 0, 0] = 9
    return results


@kernel()
def widens(q, k, v):
    return attend_all(q, k, v)[0].astype(np.float32)


@kernel()
def forgets(q, k, v):
    attend_all(q, k, v)


@kernel()
def misspells(q, k, v, casual): ...
