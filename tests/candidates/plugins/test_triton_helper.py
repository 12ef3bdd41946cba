"""fmha_bench.triton, beyond what the walk-through shows."""

import os
import subprocess
import sys

import pytest
import triton
import triton.language as tl
from support.packages import installed_apart
from support.program import BUILD, ROOT

os.environ.setdefault("TRITON_CACHE_DIR", str(BUILD / "cache/triton"))
sys.path.append(str(ROOT / "src/candidates/python/package"))
from fmha_bench.triton import compile_for, write_manifest


@triton.jit
def one_tile(queries, keys, values, o, tokens, scale, N: tl.constexpr):
    row = tl.program_id(0) * tokens
    scores = tl.dot(queries.load([row, 0]), keys.load([row, 0]).T) * scale
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    output = tl.dot(weights.to(tl.float16), values.load([row, 0])) / tl.sum(weights, 1)[:, None]
    tl.store(o + (row + tl.arange(0, N)[:, None]) * N + tl.arange(0, N), output)


@pytest.mark.parametrize("arch", [80, 90])
def test_descriptors_become_arguments_and_assumptions_become_conditions(bench, arch):
    buffers = {"queries": "q", "keys": "k", "values": "v"}
    types = dict.fromkeys(buffers, "tensordesc<fp16[64, 64]>") | {"o": "*fp16", "scale": "fp32"}
    compiled = compile_for(arch, one_tile, types, {"N": 64}, multiples_of_16=["tokens"])
    args = {name: {"buffer": b, "shape": ["heads * sk", "hd"], "strides": ["hd", 1]} for name, b in buffers.items()}
    write_manifest("k.json", compiled, ["heads"], args | {"tokens": "sk", "N": "sq"}, layouts="bhsd", lse="none")

    flags = ("--device", f"sim:sm{arch}", "--inputs", "gauss", "--heads", 2, "--dtype", "fp16", "--seqlen", "64,65,80")
    reasons = [result["reason"] for result in bench.results("--kernel", "k.json", *flags)]
    assert reasons == [None, "it requires (sk) % 16 == 0", "it requires (sq) == 64"]
    with pytest.raises(ValueError, match="no parameter 'token'"):
        write_manifest("k.json", compiled, [1], {"token": "sk"})


@pytest.mark.long
def test_the_same_with_triton_3_9():
    """It passes another flag for each descriptor, and keeps a parameter's address in 32 bits."""
    folder = installed_apart("triton==3.9.0")
    tests = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "descriptors"]
    subprocess.run(tests, env=os.environ | {"PYTHONPATH": str(folder)}, check=True)
