"""Faults that attention libraries have shipped, on inputs whose answers are plain arithmetic.

`check` must pass each right answer and fail the shipped one. The config edge-cases takes kernels to the same shapes.
"""

import math
import subprocess

import numpy as np
import pytest
from numpy_attention import DTYPES
from planted_faults import PROGRAM
from safetensors.numpy import save_file

NAN, INF, LN2 = math.nan, math.inf, math.log(2)


def case(name, values, right, shipped, flags="", dtype="bf16", **more):
    """Q and K are zero. `values` has each sequence's V, and an answer is (O, LSE) for each row in turn."""
    return pytest.param(values, right, shipped, flags, dtype, more, id=name)


CASES = [
    case("an unused slot", [[1, NAN]], [(1, 0)], [(NAN, 0)], "--mask causal-top-left"),
    case("left of a window", [[NAN, 1, 3]], [(2, LN2)], [(NAN, LN2)], "--causal --window 2"),
    case("a window off by one", [[NAN, 1, 3]], [(2, LN2)], [(3, 0)], "--causal --window 2"),
    case("an unmasked tail", [[1]], [(1, 0)], [(1 / 128, 0)]),
    case("empty splits", [[1]], [(0, -INF), (1, 0)], [(NAN, NAN), (1, 0)], "--causal"),
    case("empty sequences", [[NAN], [1], [NAN]], [(0, -INF), (1, 0), (0, -INF)], [(0, -INF), (1, 0), (1, 0)],
         "--kv-lens 0,1,0"),
    case("an LSE in base 2", [[1, 1]], [(1, LN2)], [(1, 1)]),
    case("small terms dropped", [[1] * 2**17], [(1, 17 * LN2)], [(1 / 8, 17 * LN2)], dtype="fp8"),
    case("a rounded scale", [[1]], [(1.5, 0)], [(2, 0)], dtype="fp8", v_scale=np.float32([1.5])),
    case("-1 as a key", [[NAN, 3]], [(3, 0)], [(1.5, LN2)], indices=np.int32([[[-1, 1]]])),
    case("a sink left out of the LSE", [[1]], [(0.5, LN2)], [(0.5, 0)], sinks=np.float32([0])),
]  # fmt: skip


@pytest.mark.parametrize(("values", "right", "shipped", "flags", "dtype", "more"), CASES)
def test_only_the_right_answer_passes(tmp_path, values, right, shipped, flags, dtype, more):
    batch, columns = len(values), 16
    v = np.float32(values)[:, :, None, None].repeat(columns, 3).astype(DTYPES[dtype])
    q = np.zeros((batch, len(right) // batch, 1, columns), v.dtype)
    for answer, status in ((right, 0), (shipped, 1)):
        o, lse = np.float32(answer).T.copy()
        outputs = {"o": o.repeat(columns).reshape(q.shape), "lse": lse.reshape(batch, 1, -1)}
        save_file({"q": q, "k": np.zeros_like(v), "v": v, **outputs, **more}, tmp_path / "case.safetensors")
        command = [PROGRAM, "check", tmp_path / "case.safetensors", *flags.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
