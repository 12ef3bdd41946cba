"""`fmha_bench.check`, on outputs that NumPy computed."""

import pickle
import shlex
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from numpy_attention import DTYPES, attention, by_head, random_inputs
from safetensors.numpy import load_file
from support.program import BUILD, ROOT

PACKAGE = ROOT / "src/candidates/python/package"
sys.path.insert(0, str(PACKAGE))
from fmha_bench import CheckFailed, check  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error")
SIZES = {"batch": 2, "heads": 4, "kv_heads": 2, "sq": 40, "sk": 200}


@pytest.fixture(autouse=True)
def program(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("FMHA_BENCH", str(BUILD / "fmha-bench"))
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    yield
    assert not list((tmp_path / "temp").iterdir())


def solved(mask="none", scale=None, with_lse=False, **sizes):
    inputs = random_inputs(**SIZES | sizes)
    o, lse = attention(inputs, mask, scale)
    o = o.astype(DTYPES["fp16" if sizes.get("dtype") == "fp16" else "bf16"])
    return inputs | {"o": o} | ({"lse": lse.astype(np.float32)} if with_lse else {})


def heads_first(tensors):
    return {name: x.swapaxes(1, 2) if x.ndim == 4 else x for name, x in tensors.items()}


def cause_of(**arguments):
    with pytest.raises(AssertionError) as failure:
        check(**arguments)
    return failure.value.report["results"][0]["check"]["diagnosis"]["cause"]


@pytest.mark.parametrize("arrange", [dict, heads_first])
@pytest.mark.parametrize("sizes", [{}, {"dtype": "fp16", "hdv": 32}, {"dtype": "fp8"}, {"topk": 16}, {"sq": 1}])
def test_a_right_output_passes_in_the_layout_that_its_shapes_fit(arrange, sizes):
    (result,) = check(**arrange(solved(with_lse=True, **sizes)))["results"]
    assert (result["status"], result["problem"]["heads"], result["problem"]["sk"]) == ("pass", 4, 200)


@pytest.mark.parametrize("arrange", [dict, heads_first])
def test_a_wrong_output_raises_with_the_diagnosis(arrange):
    tensors = solved()
    tensors["o"] = attention(tensors | {x: tensors[x][:, :128] for x in "kv"})[0].astype(np.float32)
    with pytest.raises(CheckFailed, match=r"consistent with tile 1 \(keys 128-255\) being dropped") as failure:
        check(**arrange(tensors))
    assert ".safetensors" not in str(failure.value)
    assert pickle.loads(pickle.dumps(failure.value)).report == failure.value.report


def test_where_both_layouts_fit_it_says_which_it_took():
    tensors = solved(sq=200, kv_heads=4)
    for layout, arranged in (("bshd", tensors), ("bhsd", heads_first(tensors))):
        check(**arranged, layout=layout)
        with pytest.warns(UserWarning, match=f"read as {layout}: sq 200, sk 200, heads 4") as warned:
            check(**arranged)
        assert warned[0].filename == __file__
    # Attention over the heads, as a kernel gives that takes the other layout.
    mixed_up = attention(heads_first(tensors))[0].swapaxes(1, 2).astype(np.float32)
    with pytest.raises(AssertionError, match="were read as bshd"):
        check(**tensors | {"o": mixed_up})
    with pytest.raises(ValueError, match="fit both layouts: pass layout="):
        check(**solved(sq=4, sk=4, kv_heads=4))


def test_masks_scale_and_lse_reach_the_judge():
    check(**solved("causal"), causal=True)
    check(**solved("causal-top-left", 0.2), mask="causal-top-left", scale=np.float32(0.2))
    assert cause_of(**solved("causal-top-left"), causal=True) == "mask-misaligned"
    assert cause_of(**solved("causal"), causal=True, window=16) == "window-ignored"
    assert cause_of(**solved(), softcap=1) == "softcap-ignored"
    assert cause_of(**solved(), sinks=np.full(4, 6, DTYPES["bf16"])) == "sink-wrong"
    tensors = solved(with_lse=True)
    assert cause_of(**tensors | {"lse": tensors["lse"] / np.float32(np.log(2))}) == "lse-base-2"
    with pytest.raises(AssertionError, match="cosine"):
        check(**tensors, min_cosine=0.99999999)


@pytest.mark.parametrize("arrange", [dict, heads_first])
def test_sequences_may_all_be_shorter_than_their_padding(arrange):
    tensors, lengths = solved(with_lse=True), {"q_lens": [7, 30], "kv_lens": np.int32([150, 9])}
    assert cause_of(**arrange(tensors), **lengths) == "length-ignored"
    for b, (sq, sk) in enumerate(zip(*lengths.values(), strict=True)):
        o, lse = attention({x: tensors[x][b : b + 1, : sq if x == "q" else sk] for x in "qkv"})
        tensors["o"][b, :sq], tensors["lse"][b, :, :sq] = o[0], lse[0]
        tensors["o"][b, sq:] = tensors["k"][b, sk:] = np.nan
    check(**arrange(tensors), **lengths)


def test_gradients_are_judged():
    tensors = solved(kv_heads=4, with_lse=True)
    q, k, v = by_head(tensors)
    do = np.random.default_rng(1).standard_normal(q.shape).astype(DTYPES["bf16"])
    p = np.exp(q @ k.swapaxes(2, 3) / 8 - tensors["lse"][..., None])
    dp = do.astype(np.float64) @ v.swapaxes(2, 3)
    ds = p * (dp - (p * dp).sum(3, keepdims=True)) / 8
    exact = {"dq": ds @ k, "dk": ds.swapaxes(2, 3) @ q, "dv": p.swapaxes(2, 3) @ do.astype(np.float64)}
    tensors = heads_first(tensors) | {"do": do} | {name: x.astype(do.dtype) for name, x in exact.items()}
    assert check(**tensors)["summary"]["pass"] == 2
    with pytest.raises(AssertionError, match="dK"):
        check(**tensors | {"dk": tensors["dk"] * 8})


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("seed", range(6))
def test_any_strides_are_saved_as_the_same_values(seed):
    rng = np.random.default_rng(seed)

    def scattered(x):
        order, steps = rng.permutation(x.ndim), rng.choice([1, 1, 2, -1], x.ndim)
        room = np.zeros((abs(steps) * x.shape)[order], x.dtype).transpose(np.argsort(order))
        view = room[tuple(slice(None, None, step) for step in steps)]
        view[...] = x
        return OnlyDlpack(view) if seed % 2 else view

    tensors = solved(dtype="fp16", sq=5, sk=9, topk=3, with_lse=True)
    tensors["indices"] = tensors["indices"].astype(np.int64)
    check(**{name: scattered(x) for name, x in tensors.items()}, save="kept.safetensors")
    np.testing.assert_equal(load_file("kept.safetensors"), tensors)


def test_a_saved_failure_has_a_command_that_repeats_it(bench):
    with pytest.raises(AssertionError) as failure:
        check(**heads_first(solved()), causal=True, save="the file --x.safetensors")
    words = shlex.split(str(failure.value).split("repro: ")[1])
    assert "consistent with no mask" in bench(*words[1:], status=1).stderr


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: {"q": t["q"].astype(np.float32)}, ValueError, "^'q' has dtype F32 .* pass it in the type"),
        (lambda t: {"q": t["q"].astype(np.float64)}, TypeError, "^q is of float64"),
        (lambda t: {"q": t["q"][0]}, ValueError, r"^'q' is \[40, 4, 64\], of rank 3"),
        (lambda t: {"k": t["k"][:, :0]}, ValueError, "^'k' is empty"),
        (lambda t: {"o": (t["o"], None)}, TypeError, "^o is a tuple"),
        (lambda t: {"o": None}, ValueError, "nothing to judge"),
        (lambda t: {"dq": t["q"]}, ValueError, "^dq cannot be judged without do"),
        (lambda t: {"do": t["o"]}, ValueError, "no gradient to judge"),
        (lambda t: {"mask": t["o"]}, TypeError, "^mask is a ndarray"),
        (lambda t: heads_first(t) | {"layout": "bshd"}, ValueError, "add layout='bhsd'"),
        (lambda t: {"layout": "sbhd"}, ValueError, "^layout must be"),
        (lambda t: {"causal": "false"}, TypeError, "^causal must be True or False"),
        (lambda t: {"causal": True, "mask": "none"}, ValueError, "only one of them"),
        (lambda t: {"window": 4}, ValueError, "add causal=True, or window=None. For keys on both sides"),
        (lambda t: {"window": (4, 0)}, TypeError, "^window takes whole numbers"),
        (lambda t: {"scale": "0.1"}, TypeError, "^scale takes plain numbers"),
        (lambda t: {"kv_lens": [1, 900]}, ValueError, "^kv_lens: .* none above those$"),
        (lambda t: {"q_lens": []}, ValueError, "one length for each sequence"),
        (lambda t: {"shared_kv": True}, ValueError, r"^with shared_kv, v must be k\["),
    ],
)
def test_bad_input_is_no_failed_assertion(change, error, message):
    tensors = solved()
    with pytest.raises(error, match=message):
        check(**tensors | change(tensors))


def test_a_missing_program_is_named(monkeypatch):
    monkeypatch.setenv("FMHA_BENCH", "nowhere")
    with pytest.raises(RuntimeError, match=r"nowhere did not start .* FMHA_BENCH"):
        check(**solved())


def test_importing_the_package_loads_nothing_heavy():
    script = "import fmha_bench, sys; print(*{'numpy', 'torch', 'subprocess', 'ctypes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-S", "-c", script], cwd=PACKAGE, text=True) == "\n"
