"""--explain names the stage and the line of a planted mistake, and finds every stage of a right kernel right."""

import dataclasses
import shutil
import subprocess
from pathlib import Path

import pytest
from planted_faults import plant
from planted_layouts import CUTE, MISTAKES, SIX_WARPS, SM100, TRITON, explained, source_line
from support.program import QUICK, ROOT

INCLUDE = ROOT / "src/candidates/library/include"
STAGES = ["operands", "scores", "probabilities", "accumulator", "output"]
IN_DEFAULT_TIER = {"P in shared memory with no swizzle", "S and O overlap", "V's descriptor does not advance"}


def in_its_tier(mistake):
    is_quick = mistake.kernel.name == SM100.name and mistake.name in IN_DEFAULT_TIER
    return pytest.param(
        mistake, id=f"{mistake.kernel.name}: {mistake.name}", marks=() if is_quick else pytest.mark.long
    )


@pytest.mark.parametrize("mistake", map(in_its_tier, MISTAKES))
def test_a_planted_mistake_gets_its_stage_and_its_line(mistake, tmp_path):
    result = explained(mistake.kernel, mistake.edits, tmp_path)
    found = result["explanation"]
    assert result["status"] != "pass"
    assert found["stage"] == mistake.stage, found["message"]
    assert getattr(mistake.kernel, mistake.line) in source_line(found)
    assert mistake.says in found["message"]
    assert mistake.stored_at in source_line(found["stored_at"])
    assert found["right"] == STAGES[: min(len(found["right"]), STAGES.index(mistake.stage))]


def assert_all_right(results):
    ran = [result for result in results if result["status"] != "unsupported"]
    assert ran
    assert {r["id"]: r["explanation"]["message"] for r in ran if r["explanation"]["right"] != STAGES} == {}
    assert {r["id"]: r["findings"] for r in ran if r["findings"]} == {}


@pytest.mark.parametrize(
    "flags",
    [
        "--device sim:sm90 --kernel sm90-prefill --sq 70 --sk 257 --heads 2 --kv-heads 1 --causal",
        "--device sim:sm90 --kernel sm90-decode --sq 2 --sk 300 --heads 4 --kv-heads 2 --kv-dtype fp8 --page-size 16",
    ],
)
def test_a_right_kernel_has_every_stage_right(bench, flags):
    assert_all_right(bench.results(*flags.split(), "--inputs", "gauss", "--explain"))


@pytest.mark.long
@pytest.mark.parametrize(("device", "kernels"), [("sim:sm90", "sm80-attention,sm90-*"), ("sim:sm100", "sm100-*")])
@pytest.mark.parametrize(
    "problem",
    [
        "--sq 3,200 --sk 257 --heads 4 --kv-heads 2 --causal",
        "--sq 70 --sk 300 --hd 128 --dtype fp8 --heads 2 --kv-heads 1 --causal",
        "--sq 2 --sk 700 --kv-dtype fp8 --heads 8 --kv-heads 2 --page-size 16 --batch 2",
        "--sq 2 --sk 300 --hd 576 --hdv 512 --shared-kv --heads 16 --kv-heads 1 --topk 96",
        "--q-lens 1,0,140 --kv-lens 129,5,300 --hd 40 --dtype fp16 --causal --window 50 --softcap 20 --sinks",
        "--sq 1 --sk 1,2000 --v-layout transposed",
        "--sq 1 --sk 1,2000 --kv-dtype fp8",
        "--sq 17 --sk 257 --hd 80 --kv-dtype fp8 --causal --window 17",
        "--sq 32 --sk 150 --hd 256 --dtype fp8 --heads 16 --kv-heads 1 --topk 65",
    ],
)
def test_every_built_in_kernel_has_every_stage_right(bench, device, kernels, problem):
    flags = ["--device", device, "--kernel", kernels, *problem.split(), "--inputs", "gauss"]
    assert_all_right(bench.results(*flags, "--explain"))


@pytest.mark.long
@pytest.mark.parametrize("device", ["sim:sm80", "sim:sm90", "sim:sm100"])
def test_triton_with_the_scale_folded_into_q_has_every_stage_right(device, tmp_path):
    kernel = dataclasses.replace(TRITON, flags=f"--device {device} --sq 100 --sk 150 --causal --inputs gauss")
    edits = {
        "    maximum = tl.full(": "    queries = (queries * scale).to(queries.dtype)\n    maximum = tl.full(",
        ".T) * scale": ".T)",
    }
    assert_all_right([explained(kernel, edits, tmp_path)])


@pytest.mark.long
def test_sums_in_registers_have_every_stage_right(tmp_path):
    assert_all_right([explained(CUTE, {}, tmp_path)])


def test_a_failure_suggests_the_flag_and_the_flag_changes_nothing_else(bench, tmp_path):
    plant(next(mistake for mistake in MISTAKES if mistake.name == "S and O overlap").edits, tmp_path / "kernels")
    flags = [*SIX_WARPS.split(), "--kernel-dir", "kernels", "--inputs", "gauss"]
    assert "add --explain" in bench(*flags, "--json", "plain.json", status=1).stdout
    printed = bench(*flags, "--explain", "--json", "explained.json", status=1).stdout
    assert "first wrong stage: accumulator (inputs: gauss)" in printed
    assert "add --explain" not in printed
    assert "cause: unknown" not in printed
    (plain,), (with_flag,) = bench.results(*flags, status=1), bench.results(*flags, "--explain", status=1)
    assert plain == {**with_flag, "explanation": None}


def test_a_manifest_and_a_file_of_tensors_are_explained(bench):
    bench("export", "copy", "--kernel", "sm100-6warp", "--sk", 256)
    flags = ["--device", "sim:sm100", "--kernel", "copy/sm100-6warp.json", "--explain"]
    assert_all_right(bench.results(*flags, "--sk", 256, "--inputs", "gauss", "--dump", "tensors.safetensors"))
    (result,) = bench.results(*flags, "--load", "tensors.safetensors")
    assert (result["explanation"]["inputs"], result["explanation"]["right"]) == ("file", STAGES)


@pytest.mark.long
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on PATH")
def test_a_library_is_explained(bench):
    source = Path(__file__).parent / "programs/mma_library.cu"
    flags = f"-arch=sm_80 -lineinfo -cudart shared -shared -Xcompiler -fPIC -I{INCLUDE} {source}".split()
    subprocess.run(["nvcc", *flags, "-o", "libright.so"], check=True)
    subprocess.run(["nvcc", *flags, "-DV_BY_ROWS", "-o", "libwrong.so"], check=True)
    right, wrong = bench.results(
        "--kernel", "libright.so,libwrong.so", *QUICK, "--sq", 8, "--sk", 16, "--hd", 16, "--explain", status=1
    )
    assert_all_right([right])
    assert wrong["explanation"]["stage"] == "operands"
    assert "The A operand at mma_library.cu" in wrong["explanation"]["message"]
    assert "is V transposed" in wrong["explanation"]["message"]


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("--kernel mine/mine.json --sk 16", "no MMA"),
        ("--op backward --seqlen 64", "Only a forward pass"),
    ],
)
def test_it_says_why_it_cannot_follow_a_kernel(bench, flags, why):
    bench("new", "mine")
    (result,) = bench.results(*QUICK, *flags.split(), "--explain")
    assert (result["status"], result["explanation"]["stage"], result["explanation"]["right"]) == ("pass", None, [])
    assert why in result["explanation"]["message"]


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--tensors q=a", "add that"),
        ("--explain --tensors x=a", "is not q, k, v or o"),
        ("--explain --tensors q=a,q=b", "q is named twice"),
        ("--explain --tensors q", "as in q=query"),
        ("--explain --mask none --window 4", "needs a causal mask"),
    ],
)
def test_exec_refuses_a_bad_description(bench, flags, error):
    assert error in bench("exec", *flags.split(), "--", "true", status=2).stderr
