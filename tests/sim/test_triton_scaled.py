"""Block-scaled and integer products, whose layouts Triton chose, equal what NumPy and ml_dtypes compute."""

import numpy as np
import pytest
import triton_kernels
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu
from triton_launch import launch

DEPTH = 256
TYPES = {"e2m1": float4_e2m1fn, "e4m3": float8_e4m3fn, "e5m2": float8_e5m2}


def scaled_operand(seed, rows, name, block):
    """The stored elements, their scales, and the values that they stand for. All sums of products are exact."""
    random = np.random.default_rng(seed)
    elements = random.choice([-6, -3, -1.5, -0.5, 0, 1, 2, 4], (rows, DEPTH)).astype(TYPES[name])
    is_nvfp4 = block == 16
    choices = [0.5, 1, 1.5, 3] if is_nvfp4 else [0.5, 1, 2, 4]
    scales = random.choice(choices, (rows, DEPTH // block)).astype(float8_e4m3fn if is_nvfp4 else float8_e8m0fnu)
    values = elements.astype(np.float64) * scales.astype(np.float64).repeat(block, axis=1)
    codes = elements.view(np.uint8)
    stored = codes[:, ::2] | codes[:, 1::2] << 4 if name == "e2m1" else codes
    return stored, scales if is_nvfp4 else scales.view(np.uint8), values


@pytest.mark.parametrize(
    ("arch", "types", "block", "columns", "instruction"),
    [
        (100, ("e4m3", "e5m2"), 32, 128, "kind::mxf8f6f4"),
        (100, ("e4m3", "e2m1"), 32, 128, "kind::mxf8f6f4"),
        (100, ("e2m1", "e2m1"), 32, 256, "kind::mxf4."),
        (103, ("e2m1", "e2m1"), 16, 128, "kind::mxf4nvf4"),
        (120, ("e4m3", "e5m2"), 32, 32, "kind::mxf8f6f4"),
        (120, ("e2m1", "e2m1"), 32, 32, "scale_vec::2X"),
        (120, ("e2m1", "e2m1"), 16, 32, "scale_vec::4X"),
    ],
)
def test_scaled_product(tmp_path, arch, types, block, columns, instruction):
    a, a_scales, left = scaled_operand(1, 128, types[0], block)
    b, b_scales, right = scaled_operand(2, columns, types[1], block)
    c = np.full((128, columns), np.nan, np.float32)
    arguments = {"a": a, "a_scales": a_scales, "b": b, "b_scales": b_scales, "c": c}
    constants = {"A": types[0], "B": types[1], "BLOCK": block, "N": columns}
    run = launch(tmp_path, triton_kernels.scaled_matmul, [1], arguments, constants, arch=arch)
    assert instruction in run.ptx
    assert run.result["findings"] == []
    np.testing.assert_array_equal(run.tensors["c"], left @ right.T)


@pytest.mark.parametrize(("arch", "instruction"), [(80, "k32.row.col.satfinite.s32"), (90, "k32.s32.s8")])
def test_integer_product(tmp_path, arch, instruction):
    a, b = np.random.default_rng(3).integers(-128, 128, (2, 64, 64), np.int8)
    arguments = {"a": a, "b": b, "c": np.zeros((64, 64), np.int32)}
    run = launch(tmp_path, triton_kernels.integer_matmul, [1], arguments, {}, arch=arch)
    assert instruction in run.ptx
    assert run.result["findings"] == []
    np.testing.assert_array_equal(run.tensors["c"], a.astype(np.int32) @ b.T.astype(np.int32))
