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
    findings = [finding for finding in result["findings"] if finding["kind"] != "non-finite"]  # what it read early
    assert {(finding["severity"], finding["allowed"]) for finding in findings} == {("warning", True)}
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
    for (int i = 0; i < 64; ++i) factor = fminf(factor * kept[i], 1) + ((const volatile float*)x)[i];"""
    source.write_text(REVERSE.replace("void", "void __maxnreg__(24)").replace("__syncthreads();", body))
    (result,) = bench.results(*LAUNCH)
    assert [(finding["kind"], finding["severity"]) for finding in result["findings"]] == [("spill", "warning")]


def test_a_serialised_mma_is_a_warning(bench, source):
    mma = """float d[4] = {};
    asm volatile("wgmma.fence.sync.aligned;");
    for (int i = 0; i < x[2]; ++i) {
      asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
                   : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(y));
      d[0] *= factor;
    }
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
    factor = d[0] + d[1] + d[2] + d[3];"""
    source.write_text(REVERSE.replace("__syncthreads();", "__syncthreads(); if (factor < 0) {" + mma + "}"))
    (result,) = bench.results(*LAUNCH)
    assert {(finding["kind"], finding["severity"]) for finding in result["findings"]} == {("ptxas", "warning")}
    assert all(finding["message"].startswith("(C75") for finding in result["findings"])


@pytest.mark.parametrize(("dependent", "waits"), [(False, False), (True, False), (True, True)])
def test_a_dependent_launch_must_wait_for_the_one_before(bench, source, dependent, waits):
    start = 'asm volatile("griddepcontrol.launch_dependents;' + "griddepcontrol.wait;" * waits + '" ::: "memory");'
    source.write_text(REVERSE.replace("__shared__", start + "__shared__"))
    path = source.with_suffix(".json")
    manifest = json.loads(path.read_text())
    manifest["launches"][1]["dependent"] = dependent
    path.write_text(json.dumps(manifest))
    races = dependent and not waits
    (result,) = bench.results(*LAUNCH, status=int(races))
    assert ["griddepcontrol.wait" in finding["message"] for finding in result["findings"]] == [True] * races


@pytest.mark.parametrize(("dtype", "swizzle"), [("u4", 0), ("u4-padded", "128-atom-32")])
def test_a_tensor_map_may_have_blackwells_types(bench, source, dtype, swizzle):
    source.write_text("""struct alignas(64) Map { char bytes[128]; };
    extern "C" __global__ void reverse(const __grid_constant__ Map map) {
      asm volatile(R"({ .shared .align 1024 .b8 row[128]; .shared .u64 full; .reg .pred done;
        mbarrier.init.shared.b64 [full], 1;
        fence.proxy.async;
        mbarrier.arrive.expect_tx.shared.b64 _, [full], 64;
        cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [row], [%0, {0, 0}], [full];
        WAIT: mbarrier.try_wait.parity.shared.b64 done, [full], 0;
        @!done bra WAIT; })" ::"l"(&map));
    }""")
    shape = {"dtype": dtype, "swizzle": swizzle, "sizes": [128, 8], "strides_bytes": [64], "box": [128, 1]}
    launch = {"source": source.name, "entry": "reverse", "grid": 1, "block": 1}
    source.with_suffix(".json").write_text(json.dumps(launch | {"args": [{"tensor_map": {"buffer": "x"} | shape}]}))
    (result,) = bench.results(*LAUNCH[:-1], "sim:sm100")
    assert result["counters"]["global_read_bytes"] == 64
