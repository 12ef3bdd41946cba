import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

REVERSE = """extern "C" __global__ void reverse(const float* x, float* y, float factor) {
  __shared__ float staged[N];
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = factor * staged[N - 1 - threadIdx.x];
}
"""
X = np.arange(128, dtype=np.float32)
LAUNCH = ("launch", "it's mine/reverse.json", "--load", "in.safetensors", "--device", "sim:sm90")


@pytest.fixture(autouse=True)
def source(bench):
    save_file({"x": X, "y": np.zeros_like(X)}, "in.safetensors")
    folder = Path("it's mine")
    folder.mkdir()
    manifest = {
        "source": "reverse.cu",
        "entry": "reverse",
        "defines": {"N": 128},
        "grid": 1,
        "block": 128,
        "workspaces": {"between": 512},
        "launches": [
            {"args": [{"buffer": "x"}, {"buffer": "between"}, {"f32": 2}]},
            {"args": [{"buffer": "between"}, {"buffer": "y"}, {"f32": 3}]},
        ],
    }
    (folder / "reverse.json").write_text(json.dumps(manifest))
    (folder / "reverse.cu").write_text(REVERSE)
    return folder / "reverse.cu"


def test_launches_run_in_order_and_leave_a_dump_and_a_trace(bench):
    (result,) = bench.results(*LAUNCH, "--schedules", 3, "--dump", "out.safetensors", "--trace", "trace.json")
    assert result["status"] == "pass" and result["counters"]["instructions"] > 0
    np.testing.assert_array_equal(load_file("out.safetensors")["y"], 6 * X)
    assert json.loads(Path("trace.json").read_text())


def test_a_race_shows_both_source_lines(bench, source):
    source.write_text(REVERSE.replace("__syncthreads();", ""))
    shown = bench(*LAUNCH, "--json", "report.json", status=1).stdout
    assert "3 | staged[threadIdx.x] = x[threadIdx.x];" in shown and "5 | y[threadIdx.x]" in shown
    assert "race" in {
        finding["kind"] for finding in json.loads(Path("report.json").read_text())["results"][0]["findings"]
    }


def test_an_endless_loop_ends_at_the_timeout(bench, source):
    source.write_text(REVERSE.replace("__syncthreads();", "while (*(volatile float*)x >= 0) {}"))
    (result,) = bench.results(*LAUNCH, "--timeout", 0.2, status=1)
    assert result["status"] == "hang"


def test_a_compile_error_names_the_users_line(bench, source):
    source.write_text(REVERSE.replace("__syncthreads", "__sync_threads"))
    (result,) = bench.results(*LAUNCH, status=1)
    assert result["status"] == "error" and "reverse.cu(4)" in result["reason"]


def test_arguments_that_do_not_fit_the_kernel_are_bad_input(bench, source):
    source.write_text(REVERSE.replace("float factor", "double factor"))
    assert "reverse" in bench(*LAUNCH, status=2).stderr


def test_an_allowed_race_is_reported_and_does_not_fail(bench, source):
    source.write_text(REVERSE.replace("__syncthreads();", ""))
    allow = ("--allow", "race@reverse.cu:5", "--allow", "uninitialized")
    shown = bench(*LAUNCH, *allow, "--schedules", 2, "--json", "report.json").stdout
    assert "allowed race:" in shown and "warning" in shown.splitlines()[-1]
    (result,) = json.loads(Path("report.json").read_text())["results"]
    assert {(finding["severity"], finding["allowed"]) for finding in result["findings"]} == {("warning", True)}
    assert "--allow race@reverse.cu:5,uninitialized" in result["repro"]
    bench(*LAUNCH, "--allow", "race@reverse.cu:4", status=1)


@pytest.mark.parametrize(
    ("rule", "says"), [("rase", "did you mean 'race'"), ("deadlock", "cannot go on"), ("race@a.cu:x", "line number")]
)
def test_a_bad_allow_is_refused(bench, rule, says):
    assert says in bench(*LAUNCH, "--allow", rule, status=2).stderr


def test_a_spill_is_a_warning(bench, source):
    body = """float kept[64];
    for (int i = 0; i < 64; ++i) kept[i] = ((const volatile float*)x)[i];
    __syncthreads();
    for (int i = 0; i < 64; ++i) factor = factor * kept[i] + ((const volatile float*)x)[i];"""
    source.write_text(REVERSE.replace("void", "void __maxnreg__(24)").replace("__syncthreads();", body))
    (result,) = bench.results(*LAUNCH)
    assert [(finding["kind"], finding["severity"]) for finding in result["findings"]] == [("spill", "warning")]
