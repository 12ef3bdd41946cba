"""A kernel with FlashMLA's arguments, for test_deepseek.py. The tuning axis "fault" picks what it does wrong."""

import ctypes
import sys
from pathlib import Path

import fmha_bench
import numpy as np

sys.path.append(str(Path(__file__).parents[2]))
from support import deepseek

FAULTS = ["", "next-block", "first-row", "nibbles", "scales-in-rows", "no-second-cache"]


def bf16_array(view):
    """NumPy's from_dlpack has no bf16."""
    memory = (ctypes.c_uint16 * int(np.prod(view.shape))).from_address(view.address)
    return np.frombuffer(memory, deepseek.BF16).reshape(view.shape)


def cut_short(indices, lengths):
    """The lengths are no longer than they must be."""
    indices, lengths = np.from_dlpack(indices), np.from_dlpack(lengths)
    assert all(length == 0 or (lists[:, length - 1] >= 0).any() for lists, length in zip(indices, lengths, strict=True))
    return np.where(np.arange(indices.shape[-1]) < lengths[:, None, None], indices, -1)


@fmha_bench.kernel(supports=list(deepseek.FORMATS), declare=["lse-without-sink"], tuning={"fault": 0}, tensors="dlpack")
def attention(
    q,
    k,
    v,
    out,
    lse,
    sinks,
    indices_in_kvcache,
    extra_k,
    extra_indices_in_kvcache,
    topk_length,
    extra_topk_length,
    fault,
):
    assert v == k
    caches = [(k, cut_short(indices_in_kvcache, topk_length))]
    if extra_k and FAULTS[fault] != "no-second-cache":
        caches.append((extra_k, cut_short(extra_indices_in_kvcache, extra_topk_length)))
    with np.errstate(all="ignore"):
        lists = [(deepseek.unpack(np.from_dlpack(cache), FAULTS[fault]), at) for cache, at in caches]
        results = deepseek.attention(bf16_array(q), lists, sinks and np.from_dlpack(sinks))
    bf16_array(out)[:], np.from_dlpack(lse)[:] = results
