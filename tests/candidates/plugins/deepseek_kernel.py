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


@fmha_bench.kernel(supports=list(deepseek.FORMATS), declare=["lse-without-sink"], tuning={"fault": 0}, tensors="dlpack")
def attention(q, k, v, out, lse, sinks, indices_in_kvcache, extra_k, extra_indices_in_kvcache, fault):
    assert v == k
    caches = [(k, indices_in_kvcache)]
    if extra_k and FAULTS[fault] != "no-second-cache":
        caches.append((extra_k, extra_indices_in_kvcache))
    with np.errstate(all="ignore"):
        lists = [(deepseek.unpack(np.from_dlpack(cache), FAULTS[fault]), np.from_dlpack(at)) for cache, at in caches]
        results = deepseek.attention(bf16_array(q), lists, sinks and np.from_dlpack(sinks))
    bf16_array(out)[:], np.from_dlpack(lse)[:] = results
