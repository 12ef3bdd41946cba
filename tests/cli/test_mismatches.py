"""What is known of a result decides whether a mismatch is a warning or an error."""

import json
from pathlib import Path

import numpy as np
import pytest
from check.planted_faults import plant
from safetensors.numpy import save_file

SIX_WARP = ("--device", "sim:sm100", "--kernel", "sm100-6warp", "--seqlen", 256, "--inputs", "gauss")
P_OVER_SCORES = {"issue_values(output(), tmem_probs()": "issue_values(output(), scores()"}
# The MMA takes as bf16 what was converted to fp16, in which 60000 has the bits of 1e36.
MISREAD = """extern "C" __global__ void misread(float* y, float x) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(x));
  float d[4]{};
  asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %4}, {%4}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(pair));
  y[threadIdx.x] = d[0];
}
"""


def severities(result):
    return {(finding["kind"], finding["severity"]) for finding in result["findings"]}


def run_edited(bench, edits, *flags):
    plant(edits, Path("edited"))
    (result,) = bench.results(*SIX_WARP, "--kernel-dir", "edited", *flags, status=1)
    return result


def launch_misread(bench, x, *flags, status, source=MISREAD):
    Path("misread.cu").write_text(source)
    arguments = [{"buffer": "y"}, {"f32": x}]
    manifest = {"source": "misread.cu", "entry": "misread", "grid": 1, "block": 32, "args": arguments}
    Path("misread.json").write_text(json.dumps(manifest))
    save_file({"y": np.zeros(32, np.float32)}, "in.safetensors")
    (result,) = bench.results(
        "launch", "misread.json", "--load", "in.safetensors", "--device", "sim:sm90", *flags, status=status
    )
    return result


def test_a_wrong_result_makes_errors_of_them(bench):
    result = run_edited(bench, P_OVER_SCORES)
    assert severities(result) == {("type-mismatch", "error"), ("unread", "error"), ("non-finite", "error")}
    assert result["findings"][0]["file"].startswith("sm100/")


def test_an_allowed_kind_stays_a_warning_and_the_result_wrong(bench):
    result = run_edited(bench, P_OVER_SCORES, "--allow", "unread")
    assert {("type-mismatch", "error"), ("unread", "warning")} <= severities(result)


def test_a_tile_that_an_earlier_kernel_arranged_is_no_mismatch(bench):
    flags = ("--device", "sim:sm90", "--kernel", "sm90-prefill", "--sk", 300, "--dtype", "fp8", "--inputs", "gauss")
    (result,) = bench.results(*flags, "--tile-n", 96)  # the last tile reaches past the tensor
    assert result["findings"] == []


def test_with_no_reference_a_mismatch_alone_is_a_warning(bench):
    assert severities(launch_misread(bench, 1, status=0)) == {("type-mismatch", "warning")}


def test_with_no_reference_a_mismatch_and_an_infinity_fail(bench):
    result = launch_misread(bench, 60000, status=1)
    assert severities(result) == {("type-mismatch", "error"), ("non-finite", "warning")}
    assert result["reason"].startswith("type-mismatch")
    launch_misread(bench, 60000, "--allow", "type-mismatch", status=0)


@pytest.mark.parametrize(("x", "expected"), [(60000, set()), (1e30, {("non-finite", "warning")})])
def test_with_no_reference_an_infinity_alone_is_a_warning(bench, x, expected):
    right = MISREAD.replace("f16x2", "bf16x2")
    assert severities(launch_misread(bench, x, status=0, source=right)) == expected
