"""The reference and its bounds, against NumPy in fp64."""

import numpy as np
import pytest
from numpy_attention import DTYPES, attention, bounds, random_inputs, run_reference

CASES = [
    ("none", {"sq": 1, "sk": 1}),
    ("none", {"sq": 1, "sk": 4099, "hd": 256, "hdv": 256, "heads": 3}),
    ("none", {"batch": 2, "heads": 6, "kv_heads": 2, "sq": 37, "sk": 389, "hd": 72, "hdv": 40, "dtype": "fp16"}),
    ("none", {"sq": 9, "sk": 200, "hd": 5, "hdv": 3}),
    ("causal", {"heads": 2, "kv_heads": 2, "sq": 300, "sk": 300, "hd": 128, "hdv": 128}),
    ("causal", {"sq": 150, "sk": 67, "dtype": "fp16"}),
    ("causal", {"sq": 20, "sk": 500, "dtype": "fp16", "spread": 3.0}),
    ("causal-top-left", {"heads": 4, "sq": 70, "sk": 333}),
    ("causal", {"heads": 2, "sq": 30, "sk": 200, "hd": 80, "dtype": "fp8"}),
    ("none", {"heads": 5, "sk": 300, "hd": 576, "hdv": 512, "kv_dtype": "fp8"}),
    ("causal", {"batch": 2, "heads": 6, "kv_heads": 2, "sq": 9, "sk": 150, "topk": 100}),
]


@pytest.mark.parametrize(("mask", "shape"), CASES)
def test_answers_agree_to_1e_12(mask, shape):
    inputs = random_inputs(**shape)
    ours, _ = run_reference(inputs, mask, "none")
    o, lse = attention(inputs, mask)
    np.testing.assert_allclose(ours["o"], o, rtol=0, atol=1e-12)
    np.testing.assert_allclose(ours["lse"][..., 0].transpose(0, 2, 1), lse, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", ["hard", "tight"])
@pytest.mark.parametrize(("mask", "shape"), CASES)
def test_bounds_are_the_documented_ones(mask, shape, kind):
    inputs = random_inputs(**shape)
    ours, _ = run_reference(inputs, mask, kind)
    o_bound, lse_bound = bounds(inputs, mask, kind)
    np.testing.assert_allclose(ours["o_bound"], o_bound, rtol=1e-9)
    np.testing.assert_allclose(ours["lse_bound"], lse_bound, rtol=1e-9)


def test_every_fp8_code_has_the_value_that_ml_dtypes_gives_it():
    codes = np.array([code for code in range(256) if code % 128 != 127], np.uint8).view(DTYPES["fp8"])
    inputs = {**random_inputs(dtype="fp8"), "v": codes.reshape(1, 1, 1, -1), "v_scale": np.float32([1])}
    ours, _ = run_reference(inputs, "none", "none")
    np.testing.assert_array_equal(ours["o"].ravel(), codes.astype(np.float64))
