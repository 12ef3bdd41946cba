"""Kernels that Triton compiled give right results on the simulator, with no false finding."""

import inspect
import itertools
import json
import re

import numpy as np
import pytest
import triton_kernels
from ml_dtypes import bfloat16, float8_e4m3fn
from triton import cdiv
from triton_launch import launch

M, N, K = 150, 176, 208


def whole_numbers(seed, shape, dtype):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def assert_clean(run):
    assert run.result["findings"] == []
    assert run.result["status"] == "pass"


def multiply(folder, kernel, dtype, tile, transposed, constants, **options):
    a, b = whole_numbers(1, (M, K), dtype), whole_numbers(2, (K, N), dtype)
    stored_b = np.ascontiguousarray(b.T) if transposed else b
    arguments = {"a": a, "b": stored_b, "c": np.full((M, N), np.nan, np.float32), "m": M, "n": N, "k": K}
    sides = dict(zip(("BM", "BN", "BK"), tile, strict=True))
    run = launch(folder, kernel, [cdiv(M, tile[0]), cdiv(N, tile[1])], arguments, sides | constants, **options)
    return run, a.astype(np.float32) @ b.astype(np.float32)


def pointer_matmul(folder, dtype=bfloat16, tile=(128, 128, 64), transposed=False, **options):
    return multiply(folder, triton_kernels.matmul, dtype, tile, transposed, {"B_TRANSPOSED": transposed}, **options)


def tma_matmul(folder, tile=(128, 64, 64), specialize=False, **options):
    return multiply(folder, triton_kernels.matmul_tma, np.float16, tile, True, {"SPECIALIZE": specialize}, **options)


@pytest.mark.parametrize(
    ("dtype", "tile", "transposed", "options", "instruction"),
    [
        (bfloat16, (128, 128, 64), False, {"num_warps": 8}, "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16"),
        (np.float16, (64, 32, 32), False, {}, "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16"),
        (np.float16, (64, 64, 16), True, {"num_stages": 1}, "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16"),
        (float8_e4m3fn, (64, 64, 64), True, {}, "k32.f32.e4m3"),
        (np.float32, (64, 64, 32), True, {}, "k8.f32.tf32"),
        (bfloat16, (16, 16, 16), False, {}, "mma.sync.aligned.m16n8k16"),
        (bfloat16, (64, 64, 32), False, {"arch": 80}, "ldmatrix"),
    ],
)
def test_matmul(tmp_path, dtype, tile, transposed, options, instruction):
    run, expected = pointer_matmul(tmp_path, dtype, tile, transposed, **options)
    assert instruction in run.ptx
    assert_clean(run)
    np.testing.assert_array_equal(run.tensors["c"], expected)


@pytest.mark.parametrize(
    ("tile", "specialize"), [((128, 64, 64), False), ((64, 64, 16), False), ((128, 128, 64), True)]
)
def test_matmul_through_tensor_maps(tmp_path, tile, specialize):
    run, expected = tma_matmul(tmp_path, tile, specialize)
    assert "cp.async.bulk.tensor" in run.ptx
    assert ("setmaxnreg" in run.ptx) == specialize
    assert_clean(run)
    np.testing.assert_array_equal(run.tensors["c"], expected)


def check_attention(folder, dtype, head_dim, tile_m, causal, **options):
    heads, tokens, scale = 2, 300, head_dim**-0.5
    q, k, v = np.random.default_rng(3).standard_normal((3, heads, tokens, head_dim)).astype(dtype)
    arguments = {"q": q, "k": k, "v": v, "o": np.full(q.shape, np.nan, np.float32), "tokens": tokens, "scale": scale}
    constants = {"BM": tile_m, "BN": 64, "HD": head_dim, "CAUSAL": causal}
    grid = [cdiv(tokens, tile_m), heads]
    run = launch(folder, triton_kernels.attention, grid, arguments, constants, **options)
    assert_clean(run)

    q, k, v = (tensor.astype(np.float64) for tensor in (q, k, v))
    weights = np.exp(q @ k.transpose(0, 2, 1) * scale) * (np.tri(tokens) if causal else 1)
    weights /= weights.sum(axis=2, keepdims=True)
    # Each weight is rounded to the input type before it multiplies V.
    roundoff = 2.0**-8 if dtype is bfloat16 else 2.0**-11
    assert (np.abs(run.tensors["o"] - weights @ v) <= roundoff * (weights @ np.abs(v))).all()
    return run


ATTENTION = pytest.mark.parametrize(
    ("dtype", "head_dim", "tile_m", "causal", "warps"),
    [(bfloat16, 128, 128, True, 8), (np.float16, 64, 64, False, 4), (bfloat16, 64, 128, False, 4)],
)


@ATTENTION
def test_attention(tmp_path, dtype, head_dim, tile_m, causal, warps):
    assert "wgmma" in check_attention(tmp_path, dtype, head_dim, tile_m, causal, num_warps=warps).ptx


@ATTENTION
def test_blackwell_attention(tmp_path, dtype, head_dim, tile_m, causal, warps):
    run = check_attention(tmp_path, dtype, head_dim, tile_m, causal, num_warps=warps, arch=100)
    assert re.search(r"tcgen05\.mma\S* \[[^]]*\], \[", run.ptx), "P does not go through tensor memory"


@pytest.mark.parametrize(
    ("matmul", "options", "evidence"),
    [
        (pointer_matmul, {"tile": (128, 128, 64)}, "32x32b"),
        (pointer_matmul, {"tile": (64, 64, 32), "transposed": True}, "16x32bx2"),
        (pointer_matmul, {"tile": (128, 16, 16), "dtype": np.float16}, "kind::f16"),
        (pointer_matmul, {"tile": (128, 64, 64), "dtype": float8_e4m3fn}, "kind::f8f6f4"),
        (pointer_matmul, {"tile": (128, 64, 32), "dtype": np.float32, "transposed": True}, "kind::tf32"),
        (tma_matmul, {"tile": (128, 64, 32)}, "cp.async.bulk.tensor"),
        (tma_matmul, {"tile": (128, 128, 64), "specialize": True}, "setmaxnreg"),
    ],
)
def test_blackwell_matmul(tmp_path, matmul, options, evidence):
    run, expected = matmul(tmp_path, arch=100, **options)
    assert "tcgen05.mma" in run.ptx
    assert evidence in run.ptx
    assert_clean(run)
    np.testing.assert_array_equal(run.tensors["c"], expected)


def test_a_dropped_wait_is_traced_to_its_line_of_python(tmp_path):
    run, _ = pointer_matmul(tmp_path, edit=lambda ptx: re.sub(r"cp\.async\.wait_group\s+\d+;", "", ptx))
    finding = run.result["findings"][0]
    lines, first = inspect.getsourcelines(triton_kernels.matmul.fn)
    assert finding["kind"] == "race"
    assert finding["file"].endswith("triton_kernels.py")
    assert "tl.dot" in lines[finding["line"] - first]


def test_a_trace_shows_waits_copies_and_mmas_in_causal_order(tmp_path):
    tma_matmul(tmp_path, flags=["--trace", "trace.json"])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X" and event["pid"] == 1]
    first = {kind: min((s for s in slices if s["cat"] == kind), key=lambda s: s["ts"]) for kind in ("copy", "mma")}
    assert first["mma"]["ts"] >= first["copy"]["ts"] + first["copy"]["dur"]
    assert {s["args"]["warp"] for s in slices if s["cat"] == "wait"} == {0, 1, 2, 3}

    for track in {s["tid"] for s in slices}:
        spans = sorted((s["ts"], s["ts"] + s["dur"]) for s in slices if s["tid"] == track)
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))
