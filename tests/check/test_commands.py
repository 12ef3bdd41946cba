"""`check` on files that the safetensors library wrote, and the planted faults of `selftest`."""

import json
import shlex
import subprocess

import numpy as np
import pytest
from numpy_attention import DTYPES, attention, random_inputs
from planted_faults import PROGRAM
from safetensors.numpy import load_file, save_file


def fmha_bench(*words):
    return subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, check=False)


def tensors_for(mask="none", scale=None, **shape):
    tensors = random_inputs(**{"batch": 2, "heads": 4, "kv_heads": 2, "sq": 40, "sk": 300, "hdv": 32, **shape})
    o, lse = attention(tensors, mask, scale)
    o_dtype = DTYPES["bf16"] if shape.get("dtype") == "fp8" else tensors["q"].dtype
    return {**tensors, "o": o.astype(o_dtype), "lse": lse.astype(np.float32)}


@pytest.fixture
def check(tmp_path):
    def run(tensors, *flags, metadata=None):
        path = tmp_path / "my output.safetensors"
        save_file({name: np.ascontiguousarray(x) for name, x in tensors.items()}, path, metadata or {"format": "pt"})
        return fmha_bench("check", path, *flags)

    return run


def result_of(done):
    return json.loads(done.stdout)["results"][0]


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp8"])
def test_a_right_output_passes_with_or_without_its_lse(check, dtype):
    tensors = tensors_for("causal", 0.2, dtype=dtype)
    assert check(tensors, "--mask", "causal", "--scale", 0.2).returncode == 0
    del tensors["lse"]
    tensors["o"] = tensors["o"].astype(np.float32)
    assert check(tensors, metadata={"mask": "causal", "scale": "0.2"}).returncode == 0


def test_every_sequence_may_be_shorter_than_the_file(check):
    tensors = tensors_for()
    lengths = ("--q-lens", "7,7", "--kv-lens", "150,150")
    assert check(tensors, *lengths).returncode == 1
    o, lse = attention({name: tensors[name][:, : 7 if name == "q" else 150] for name in "qkv"})
    tensors["o"][:, :7], tensors["lse"][..., :7] = o, lse
    tensors["o"][:, 7:] = tensors["v"][:, 150:] = np.nan
    assert check(tensors, *lengths).returncode == 0
    for flags, message in [(lengths[:2], "give --kv-lens too"), ((*lengths[:3], "301,1"), "none above those")]:
        done = check(tensors, *flags)
        assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("computed", "flags", "cause"),
    [
        ({"mask": "causal-top-left"}, ["--causal"], "mask-misaligned"),
        ({"mask": "causal"}, [], "mask-unwanted"),
        ({"scale": 1.0}, [], "wrong-scale"),
    ],
)
def test_a_wrong_output_is_diagnosed_and_its_repro_works(check, computed, flags, cause):
    done = check(tensors_for(**computed), *flags)
    result = result_of(done)
    assert (done.returncode, result["check"]["diagnosis"]["cause"]) == (1, cause)
    assert "consistent with" in done.stderr
    assert "in cells of 4 by 1" in done.stderr
    assert result_of(fmha_bench(*shlex.split(result["repro"])[1:]))["check"] == result["check"]


@pytest.mark.parametrize("name", ["softmax_lse", "LSE", "logsumexp"])
def test_an_lse_is_checked_under_its_usual_names(check, name):
    tensors = tensors_for()
    lse = tensors.pop("lse")
    assert result_of(check(tensors | {name: lse}))["notes"] == []
    assert check(tensors | {name: np.full_like(lse, 123)}).returncode == 1


def test_a_pass_says_what_it_left_unchecked(check):
    tensors = tensors_for()
    tensors["my_lse"] = tensors.pop("lse")
    done = check(tensors)
    assert done.returncode == 0 and "only O is checked" in done.stderr and "ignored: 'my_lse'" in done.stderr


@pytest.mark.parametrize("shape", [{}, {"kv_heads": 4, "sq": 300}])
def test_heads_may_come_before_tokens(check, tmp_path, shape):
    tensors = {name: x.transpose(0, 2, 1, 3) if x.ndim == 4 else x for name, x in tensors_for(**shape).items()}
    assert "add --layout bhsd" in check(tensors).stderr
    assert "--layout bhsd" in result_of(check(tensors, "--layout", "bhsd"))["repro"]
    assert check(tensors, "--layout", "bhsd").returncode == 0
    load = ("--load", tmp_path / "my output.safetensors", "--device", "sim:sm90", "--dry-run")
    assert "-h4-" in fmha_bench(*load, "--layout", "bhsd").stdout
    assert "add --layout bhsd" in fmha_bench(*load).stderr


def test_a_size_with_a_thousands_separator_is_noted():
    for sizes, is_noted in [("16,384", True), ("1,536", True), ("64,128", False), ("128,256,384,512", False)]:
        assert ("for the one number" in fmha_bench("--sk", sizes, "--device", "sim", "--dry-run").stderr) == is_noted


def test_fp16_is_checked_past_its_range_and_each_overflow_is_named(check, tmp_path):
    case = ("--device", "sim:sm80", "--hd", 32, "--sk", 40)
    for dtype in ("bf16", "fp16"):
        inputs = [one["inputs"] for one in result_of(fmha_bench(*case, "--dtype", dtype))["check"]["comparisons"]]
        assert ("huge" in inputs) == (dtype == "fp16")
    fmha_bench(*case, "--dtype", "fp16", "--inputs", "huge", "--dump", tmp_path / "huge.safetensors")
    tensors = load_file(tmp_path / "huge.safetensors")
    del tensors["lse"]
    q, k, v = (tensors[name][0, :, 0].astype(np.float32) for name in "qkv")

    def cause(score_type, sum_type):
        with np.errstate(all="ignore"):
            logits = (q @ k.T).astype(score_type).astype(np.float32) / np.sqrt(32)
            weights = np.exp(logits - logits.max())
            o = (weights @ v).astype(sum_type) / weights.sum()
        diagnosis = result_of(check(tensors | {"o": o.astype(np.float16)[None, :, None]}))["check"]["diagnosis"]
        return diagnosis and diagnosis["cause"]

    assert cause(np.float32, np.float32) is None
    assert cause(np.float16, np.float32) == "score-overflow"
    assert cause(np.float32, np.float16) == "sum-overflow"


def test_lists_and_scales_are_read_and_a_scale_that_the_kernel_left_out_is_named(check):
    tensors = tensors_for(kv_dtype="fp8", topk=50)
    assert check({**tensors, "indices": tensors["indices"].astype(np.int64)}).returncode == 0
    wrong = {**tensors, "o": attention({**tensors, "v_scale": 1})[0].astype(np.float32)}
    assert result_of(check(wrong))["check"]["diagnosis"]["explanation"] == "V's scale left out"


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_scales_whose_product_leaves_fp32_are_refused(check, scale):
    scales = dict.fromkeys(("q_scale", "k_scale"), np.float32([scale]))
    assert "q_scale times k_scale is 1e" in check({**tensors_for(kv_dtype="fp8"), **scales}).stderr


def test_an_output_of_zeros_is_called_that(check):
    tensors = tensors_for()
    done = check({**tensors, "o": np.zeros_like(tensors["o"])})
    assert result_of(done)["check"]["diagnosis"]["cause"] == "zeros"


def test_a_cosine_is_required_only_when_asked_for(check):
    assert "the cosine is" in result_of(check(tensors_for(), "--min-cosine", 0.99999999))["reason"]


def test_a_large_file_is_compared_in_full_unless_a_sample_is_asked_for(check):
    tensors = tensors_for(batch=1, heads=1, kv_heads=1, sq=3000, sk=3000, hd=128, hdv=128)
    for flags, method in (([], "full"), (["--sample"], "sampled-rows")):
        (comparison,) = result_of(check(tensors, *flags))["check"]["comparisons"]
        assert (comparison["passed"], comparison["method"]) == (True, method)


def heads_first(tensors):
    return {name: x.swapaxes(1, 2) for name, x in tensors.items() if name != "lse"}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda t: {**t, "q": t["q"][0]}, "'q' is [40, 4, 64], of rank 3"),
        (lambda t: {**t, "q": t["q"].astype(np.float32)}, "'q' has dtype F32"),
        (lambda t: {**t, "v": t["v"].astype(np.float16)}, "'v' has dtype F16 and must have BF16"),
        (lambda t: {**t, "v": t["v"].transpose(0, 2, 3, 1)}, "transpose it"),
        (lambda t: {**t, "o": t["o"].swapaxes(1, 2)}, "transpose it"),
        (lambda t: {**t, "lse": t["lse"].swapaxes(1, 2)}, "[batch, heads, sq] = [2, 4, 40]"),
        (lambda t: {**t, "k": t["k"][:, :0]}, "'k' is empty"),
        (lambda t: {**t, "k": np.full_like(t["k"], np.nan)}, "k[0, 0, 0, 0] is nan"),
        (lambda t: {("result" if name == "o" else name): x for name, x in t.items()}, "no tensor 'o'"),
        (lambda t: {**t, "k_scale": np.float32([2])}, "'k_scale' goes with K and V in fp8"),
        (lambda t: {**t, "k_scale": np.float32([1, 1])}, "must be one F32"),
        (lambda t: {**t, "v_scale": np.float32([0])}, "above 0"),
        (lambda t: {**t, "indices": np.full((2, 40, 3), 300, np.int32)}, "indices[0, 0, 0] is 300"),
        (lambda t: {**t, "indices": np.zeros((2, 40, 3), np.float32)}, "must have I32 or I64"),
        (lambda t: {**t, "indices": np.zeros((40, 2, 3), np.int32)}, "[batch, sq, topk] = [2, 40, 3]"),
        (heads_first, "add --layout bhsd"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(check, spoil, words):
    done = check(spoil(tensors_for()))
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize("kv_heads", [4, 2])
def test_heads_before_tokens_is_named_even_where_the_shapes_are_valid(check, kv_heads):
    done = check(heads_first(tensors_for(sq=64, sk=64, kv_heads=kv_heads)))
    assert done.returncode == 1
    assert "add --layout bhsd" in result_of(done)["reason"]


def test_a_dump_is_read_by_the_library_and_by_check(tmp_path):
    path = tmp_path / "dump.safetensors"
    flags = ["--sq", 5, "--sk", 70, "--causal", "--v-layout", "transposed", "--device", "sim:sm90", "--dump", path]
    assert fmha_bench(*flags).returncode == 0
    tensors = load_file(path)
    np.testing.assert_allclose(tensors["o"].astype(float), attention(tensors, "causal")[0], atol=0.01)
    assert fmha_bench("check", path).returncode == 0


def test_selftest_says_what_the_shapes_cannot_reach():
    words = "no ragged sk without a mask: an unmasked tail would pass"
    output = fmha_bench("selftest", "--sk", 512, "--batch", 2, "--device", "sim:sm90").stderr
    assert words in output
    assert "the wrong batch entry would pass" not in output
