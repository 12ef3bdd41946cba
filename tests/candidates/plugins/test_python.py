"""`--kernel mine.py:attention`, with NumPy in the place of PyTorch."""

import json
import os
import sys
from pathlib import Path

import pytest
from support.program import QUICK, statuses

KERNELS = Path(__file__).with_name("numpy_kernels.py")
SMALL = ("--device", "sim:sm90", "--dtype", "fp16", "--sq", 5, "--sk", 9, "--heads", 4, "--kv-heads", 2, "--batch", 2)


@pytest.fixture(autouse=True)
def python(monkeypatch):
    monkeypatch.setenv("FMHA_PYTHON", sys.executable)


def test_returned_tensors_are_judged_and_printing_spares_the_report(bench):
    flags = ("--mask", "none,causal,causal-top-left", "--v-layout", "row,transposed", "--scale", 0.2, "--hdv", 32)
    run = bench("--kernel", KERNELS, *SMALL, *flags)
    results = json.loads(run.stdout)["results"]
    assert statuses(results) == ["pass"] * 6
    assert all(result["check"]["lse_worst_ratio"] > 0 for result in results)
    assert "chatter 7" in run.stderr
    assert "it ran on the CPU" in run.stderr
    assert statuses(bench.results("--kernel", KERNELS, *SMALL, "--shared-kv", "--hdv", 32, "--in-process")) == ["pass"]


def test_traits_and_setup(bench):
    results = bench.results("--kernel", f"{KERNELS}:writes", *SMALL, "--tuning", "gain=1,2", status=1)
    assert statuses(results) == ["pass", "fail"]
    assert results[1]["check"]["diagnosis"] is not None


def test_a_feature_needs_its_parameter(bench):
    for flags, reason in [(("--causal",), "supports causal"), (("--scale", 0.2), "no parameter 'scale'")]:
        assert reason in bench.results("--kernel", f"{KERNELS}:writes", *SMALL, *flags, status=3)[0]["reason"]


def test_the_padding_of_a_returned_ragged_tensor_may_hold_anything(bench):
    flags = ("--dtype", "fp16", "--q-lens", "1,3", "--kv-lens", "40,7", "--page-size", 16)
    assert statuses(bench.results("--kernel", f"{KERNELS}:paged", "--device", "sim:sm90", *flags)) == ["pass"]


def test_each_way_of_going_wrong_costs_one_result(bench):
    expected = {
        "throws": ("error", f"KeyError: 'lost'\n  File \"{KERNELS}\", line"),
        "exits": ("error", "SystemExit"),
        "crashes": ("fault", "Aborted"),
        "refuses": ("unsupported", "not today"),
        "overruns": ("fail", "before the start of 'o'"),
        "scribbles": ("fail", "changed its input 'k'"),
        "widens": ("error", "as fp32 [2, 5, 4, 64], and it must be fp16"),
        "forgets": ("error", "returned no O"),
        "misspells": ("error", "did you mean 'causal'?"),
        "atention": ("error", "did you mean 'attention'?"),
        "attention": ("pass", ""),
    }
    results = bench.results("--kernel", ",".join(f"{KERNELS}:{name}" for name in expected), *SMALL, status=1)
    for result, (status, reason) in zip(results, expected.values(), strict=True):
        assert result["status"] == status, result["kernel"]
        assert reason in (result["reason"] or "")


@pytest.mark.parametrize(
    ("text", "status"),
    [("raise KeyError", "error"), ("import os; os.abort()", "fault"), ("import time; time.sleep(600)", "hang")],
)
def test_a_file_that_cannot_be_loaded_costs_only_its_results_of_a_tuning_sweep(bench, text, status):
    Path("broken.py").write_text(text)
    flags = ("--tuning", "gain=1,2", "--timeout", 2 if status == "hang" else 60)
    results = bench.results("--kernel", "broken.py,sm80-attention", *SMALL, *flags, status=1)
    assert statuses(results) == [status, status, "pass"]
    assert "broken could not be loaded" in bench("--kernel", "broken.py", *SMALL, *flags, "--dry-run").stderr


def test_an_axis_is_not_ignored_when_only_the_first_load_fails(bench):
    once = "import pathlib\npathlib.Path('seen').exists() or pathlib.Path('seen').touch() or 1 / 0\n"
    Path("flaky.py").write_text(once + KERNELS.read_text())
    (result,) = bench.results("--kernel", "flaky.py", *SMALL, "--tuning", "gain=2", status=3)
    assert result["reason"] == "it has no tuning axis 'gain'"


def test_two_checkouts_each_get_their_own_modules(bench):
    for folder, gain in [(Path("old"), 1), (Path("new"), 2)]:
        (folder / "parts").mkdir(parents=True)
        (folder / "parts/gain.py").write_text(f"GAIN = {gain}")
        (folder / "helper.py").write_text(KERNELS.read_text() + f"\nGAIN = {gain}")
        (folder / "mine.py").write_text(
            "import helper\n"
            "@helper.kernel()\n"
            "def attention(q, k, v):\n"
            "    from parts.gain import GAIN\n"
            f"    assert GAIN == helper.GAIN == {gain}\n"
            "    return helper.attend_all(q, k, v)[0] * GAIN\n"
        )
    results = bench.results("--kernel", "old=old/mine.py,new=new/mine.py", *SMALL, "--sk", 3, "--jobs", 1, status=1)
    assert statuses(results) == ["pass", "fail"] * 2


def test_a_syntax_error_has_its_line(bench):
    Path("it's.py").write_text("import math\ndef attention(q, k v): ...\n")
    (result,) = bench.results("--kernel", "it's.py", *SMALL, status=1)
    assert result["reason"].startswith("SyntaxError")
    assert "it's.py\", line 2" in result["reason"]


def test_python_is_optional(bench):
    missing = os.environ | {"FMHA_PYTHON": "absent-python"}
    assert "set FMHA_PYTHON" in bench("--kernel", "fa3", *QUICK, env=missing, status=3).stderr
    bench("--kernel", "*", *QUICK, "--dry-run", env=missing)


def test_adapters_that_cannot_run_are_unsupported(bench):
    results = bench.results("--kernel", "fa?,fl*,sdpa-cudnn", *SMALL, status=3)
    assert [result["kernel"] for result in results] == [
        "fa2",
        "fa3",
        "fa4",
        "flex",
        "flashinfer",
        "flashmla",
        "sdpa-cudnn",
    ]


def test_a_missing_adapter_excuses_no_mistyped_axis(bench):
    flags = ("--kernel", "fa3,sm80-attention", *SMALL, "--tuning")
    assert statuses(bench.results(*flags, "tile_n=32,64")) == ["unsupported", "pass", "pass"]
    message = bench(*flags, "tilen=32,64", status=2).stderr
    assert "fa3 could not be loaded" in message
    assert "did you mean 'tile_n'?" in message


def test_a_function_for_the_forward_pass_alone_is_unsupported_backward(bench):
    [result] = bench.results("--kernel", KERNELS, *SMALL, "--op", "backward", status=3)
    assert result["reason"] == "it does not declare that it supports backward"


@pytest.mark.long
def test_pytorch_functions_run_backward(bench):
    file = KERNELS.with_name("torch_kernels.py")
    kernels = f"{file}:attention,{file}:gradients,{file}:detached,sdpa-math"
    shape = ("--device", "sim:sm90", "--sq", 33, "--sk", 70, "--heads", 2, "--batch", 2, "--causal")
    results = bench.results("--kernel", kernels, *shape, "--op", "forward,backward", "--declare", "reads-unseen-keys")
    assert statuses(results) == ["pass", "unsupported", "pass", "pass", "pass", "pass", "unsupported", "pass"]
