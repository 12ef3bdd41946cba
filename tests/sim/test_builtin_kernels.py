"""The built-in attention kernels run clean on the simulator, under several schedules."""

import json
import os
import subprocess

import pytest
from paths import BUILD


def run(*flags, device="sim:sm90", **options):
    command = [BUILD / "fmha-bench", "--device", device, "--json", "-", *flags]
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)["results"]


def test_the_first_run():
    [result] = run("--hd", "128", "--sk", "512")
    assert (result["status"], result["findings"], result["timing"]) == ("pass", [], None)
    assert result["counters"]["global_read_bytes"] >= 2 * 512 * 128 * 2
    assert result["counters"]["model_floor_ns"] > 0


@pytest.mark.parametrize("kernel", ["sm90-prefill", "sm90-decode"])
@pytest.mark.parametrize(
    "shape",
    [
        "--hd 128 --sq 1,131 --sk 1,257 --heads 3",
        "--hd 64 --sq 7 --sk 1031 --batch 2 --heads 6 --kv-heads 2 --dtype fp16 --v-layout transposed",
        "--hd 256 --sq 193 --sk 129",
    ],
)
def test_odd_shapes_and_all_masks(kernel, shape):
    results = run("--kernel", kernel, *shape.split(), "--mask", "none,causal,causal-top-left", "--schedules", "3")
    assert len(results) >= 3
    assert [(result["status"], result["findings"]) for result in results] == [("pass", [])] * len(results)


def test_counters_do_not_depend_on_the_schedule():
    flags = ["--kernel", "sm90-prefill", "--hd", "128", "--sq", "300", "--sk", "300", "--mask", "causal"]
    assert run(*flags)[0]["counters"] == run(*flags, "--schedule-seed", "5")[0]["counters"]


def test_persistent_ctas_give_the_same_report_on_any_cores_and_are_not_hung():
    # Each of the 132 CTAs draws several tiles, and takes more steps than the limit.
    flags = ["--kernel", "sm90-prefill", "--hd", "8", "--sk", "1", "--batch", "700", "--inputs", "gauss"]
    flags += ["--step-limit", "10000"]
    [on_all] = run(*flags)
    [on_one] = run(*flags, preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
    assert on_all["counters"]["instructions"] > 132 * 10000
    assert (on_all["status"], on_all["counters"], on_all["check"]) == ("pass", on_one["counters"], on_one["check"])


@pytest.mark.parametrize(("device", "kernel"), [("sim:sm103", "sm100-decode"), ("sim:sm120", "sm80-attention")])
def test_the_other_blackwell_simulators_choose_a_kernel_that_they_can_run(device, kernel):
    [result] = run("--hd", "128", "--sk", "257", device=device)
    assert (result["kernel"], result["device"], result["status"], result["findings"]) == (kernel, device, "pass", [])
