"""Python scripts for a card run unchanged on the simulator, under `exec` and as `--kernel`."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.packages import installed_apart
from support.program import BUILD, read_report, statuses

pytestmark = pytest.mark.with_torch

PROGRAMS = Path(__file__).parent / "programs"
SIX_WARPS = PROGRAMS / "six_warps.py"
SMALL = ("--device", "sim:sm100", "--seqlen", 128, "--heads", 1, "--hd", 64, "--jobs", 1)


@pytest.fixture(autouse=True)
def python(monkeypatch):
    monkeypatch.setenv("FMHA_PYTHON", sys.executable)


def execute(bench, *words, flags=(), status=0):
    run = bench("exec", "--json", "report.json", *flags, "--", sys.executable, *words, status=status)
    return read_report("report.json")["results"], run


def edited(source, old, new):
    text = source.read_text()
    assert text.count(old) == 1
    path = Path(source.name).resolve()
    path.write_text(text.replace(old, new))
    return path


def line_of(path, text):
    (number,) = (number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return number


def test_a_cute_dsl_script_is_right_and_clean(bench):
    (kernel, ending), run = execute(bench, SIX_WARPS, flags=["--schedules", 3])
    assert run.stdout.count("cosine 1.0000") == 1
    assert (kernel["kernel"], kernel["findings"], ending["status"]) == ("six_warps", [], "pass")
    assert (kernel["counters"]["launches"], kernel["counters"]["replays"]) == (1, 2)
    assert kernel["counters"]["mma_flops"] == 4 * 2 * 256 * 512 * 64


@pytest.mark.parametrize(
    ("old", "new", "kind", "line"),
    [
        pytest.param(
            "consumer_group=threads(128)",
            "consumer_group=threads(4)",
            "barrier-misuse",
            "o_full.release()",
            marks=pytest.mark.long,
        ),
        ("SOFTMAX_THREADS + 32", "SOFTMAX_THREADS + 64", "deadlock", "tmem.wait_for_alloc()"),
    ],
    ids=["a consumer group of 4", "the TMA warp counted in a barrier"],
)
def test_a_planted_mistake_gets_its_python_line(bench, old, new, kind, line):
    script = edited(SIX_WARPS, old, new)
    (kernel, _), _ = execute(bench, script, status=1)
    first = kernel["findings"][0]
    assert (first["kind"], first["file"], first["line"]) == (kind, str(script), line_of(script, line))


def test_a_layout_mistake_is_named_and_its_mma_inspected(bench):
    script = edited(SIX_WARPS, "p_row = sp[", "p_row = cute.make_tensor(cute.recast_ptr(sp.iterator), sp.layout)[")
    place = f"six_warps.py:{line_of(script, 'cute.gemm(mma')}"
    flags = ["--inspect", place, "--inspect-block", "1,1", "--inspect-visit", 5, "--inspect-dump", "seen.st"]
    (kernel, _), _ = execute(bench, script, flags=flags, status=1)
    (finding,) = kernel["findings"]
    assert (finding["kind"], finding["severity"]) == ("layout-mismatch", "error")
    assert finding["other"]["line"] == line_of(script, "cute.autovec_copy(p_values")
    assert (kernel["inspection"]["block"], kernel["inspection"]["visits"]) == ([1, 1, 0], 4 * (4 + 8))
    seen = load_file("seen.st")
    np.testing.assert_allclose(seen["d"], seen["a"] @ seen["b"].T, atol=1e-4)


@pytest.mark.parametrize("triton", [None, pytest.param("triton==3.9.0", marks=pytest.mark.long)])
def test_the_usual_things_work_under_pytest(bench, monkeypatch, triton):
    if triton:
        monkeypatch.setenv("PYTHONPATH", str(installed_apart(triton)))
    shutil.copy(PROGRAMS / "usual_things.py", "test_usual.py")
    results, run = execute(bench, "-m", "pytest", "-q")
    assert " passed" in run.stdout and "skipped" not in run.stdout
    assert {result["kernel"] for result in results[:-1]} == {"scale_kernel", "product_kernel", "reverse_kernel"}


def test_an_overrun_names_the_tensor_the_line_and_the_test(bench):
    script = edited(PROGRAMS / "usual_things.py", "* factor, index < count)", "* factor)")
    (kernel, _), _ = execute(bench, "-m", "pytest", "-q", script, "-k", "events", status=1)
    (finding,) = kernel["findings"]
    assert (finding["kind"], finding["line"]) == ("out-of-bounds", line_of(script, "tl.store(target"))
    assert f"'float32[200] from usual_things.py:{line_of(script, 'y = torch.empty_like')}'+8" in finding["message"]
    assert "test_streams_and_events" in kernel["notes"][0]


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on PATH")
def test_a_script_builds_and_loads_its_own_library(bench):
    flags = "-arch=sm_100a", "--default-stream=per-thread", "-cudart=static"
    (kernel, _), _ = execute(bench, PROGRAMS / "own_library.py", *flags)
    assert (kernel["kernel"], kernel["counters"]["global_write_bytes"]) == ("add_index", 256)


def test_the_stand_in_has_each_cuda_call_of_the_dsls_own_library():
    def names_in(*libraries):
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
        return set(re.findall(r" (_cu(?:da)?[A-Z]\w+)", symbols))

    files = [file for each in importlib.metadata.distributions() if "cutlass" in each.name for file in each.files]
    theirs = names_in(*(file.locate() for file in files if file.match("lib/libcute_dsl_runtime.so")))
    assert "_cuTensorMapEncodeTiled" in theirs
    assert theirs - names_in(BUILD / "cudart/libcuda.so.1", BUILD / "cudart/libfmha_cudart.so") == set()


def test_python_kernels_and_a_library_share_a_run(bench):
    bench("new", "tri", "--template", "triton")
    Path("plain.py").write_text(
        "import torch\n"
        "def attention(q, k, v):\n"
        "    scores = torch.einsum('bqhd,bkhd->bhqk', q.double(), k.double()) / 8\n"
        "    return torch.einsum('bhqk,bkhd->bqhd', scores.softmax(-1), v.double()).to(q.dtype)\n"
        "def for_the_cpu(q, k, v):\n"
        "    return attention(torch.from_numpy(q.float().numpy()).to(q.dtype), k, v)\n"
    )
    kernels = ["tri/mine.py", "plain.py", "plain.py:for_the_cpu"]
    if nvcc := shutil.which("nvcc"):
        bench("new", "lib", "--template", "library")
        flags = "-arch=sm_80 -shared -Xcompiler -fPIC lib/plugin.cu -o lib/libmine.so"
        subprocess.run([nvcc, *flags.split()], check=True)
        kernels.insert(1, "lib/libmine.so")
    results = bench.results("--kernel", ",".join(kernels), *SMALL, "--inputs", "gauss")
    assert statuses(results) == ["pass"] * len(kernels)
    triton, *_, plain, for_the_cpu = results
    assert triton["counters"]["mma_flops"] == 4 * 128 * 128 * 64
    assert not any("on the CPU" in note for note in triton["notes"])
    assert "it ran on the CPU, not the simulator" in plain["notes"]
    assert any("with tensors on cuda it raised TypeError" in note for note in for_the_cpu["notes"])


@pytest.mark.long
def test_a_wrong_dsl_kernel_gets_our_diagnosis(bench):
    assert statuses(bench.results("--kernel", SIX_WARPS, *SMALL, "--dtype", "fp16")) == ["pass"]
    wrong = edited(SIX_WARPS, "scale * math.log2(math.e)", "scale")
    (result,) = bench.results("--kernel", wrong, *SMALL, "--dtype", "fp16", status=1)
    assert (result["findings"], result["check"]["diagnosis"]["cause"]) == ([], "wrong-scale")


@pytest.mark.long
@pytest.mark.parametrize(
    ("arch", "case"),
    [*((100, case) for case in ("forward", "decode", "hd256", "mla", "backward")), (90, "forward"), (90, "backward")],
)
def test_flash_attention_4_is_right_with_no_error(bench, arch, case):
    flags = ["--device", f"sim:sm{arch}", "--schedules", 2]
    results, _ = execute(bench, PROGRAMS / "flash_attention_4.py", case, flags=flags)
    assert sum(result["counters"].get("mma_flops", 0) for result in results) > 0
    assert len(results) - 1 >= {"decode": 2, "backward": 4}.get(case, 1)
    kinds = {finding["kind"] for result in results for finding in result["findings"]}
    assert not kinds & {"layout-mismatch", "type-mismatch", "unread", "non-finite"}


@pytest.mark.long
def test_flash_attention_4_with_p_at_the_wrong_columns_is_named(bench, monkeypatch):
    (installed,) = importlib.util.find_spec("flash_attn").submodule_search_locations
    shutil.copytree(installed, "copy/flash_attn")
    monkeypatch.setenv("PYTHONPATH", str(Path("copy").resolve()), prepend=os.pathsep)
    source = Path("copy/flash_attn/cute/flash_fwd_sm100.py")
    source.write_text(source.read_text().replace("tSAcc.iterator + self.tmem_s_to_p_offset", "tSAcc.iterator"))
    # A script that checks nothing.
    script = edited(PROGRAMS / "flash_attention_4.py", "    assert error < 0.01, name\n", "")
    (kernel, ending), _ = execute(bench, script, "forward", status=1)
    assert (kernel["status"], ending["status"]) == ("fail", "pass")
    unread = next(finding for finding in kernel["findings"] if finding["kind"] == "unread")
    assert "tcgen05.st" in unread["instruction"] and "tcgen05.mma" in unread["other"]["instruction"]
    assert unread["file"].endswith(source.name)


@pytest.mark.long
@pytest.mark.parametrize("flags", ["--mask causal-top-left --window 50", "--window-left 40 --window-right 9"])
def test_the_engines_of_the_cudnn_front_end_are_a_kernel_on_the_simulator(bench, monkeypatch, flags):
    monkeypatch.setenv("PYTHONPATH", str(installed_apart("nvidia-cudnn-frontend==1.35.1")))
    shape = ("--device", "sim:sm90", "--hd", 128, "--sq", 130, "--sk", 200, "--heads", 2)
    run = bench("--kernel", "cudnn-frontend", *shape, *flags.split(), "--json", "run.json")
    (result,) = read_report("run.json")["results"]
    assert result["status"] == "pass" and result["counters"]["mma_flops"] > 0
    assert "cuCtxGetDevResource" not in run.stderr


@pytest.mark.long
def test_flash_attention_4_is_a_kernel_on_the_simulator(bench):
    (result,) = bench.results("--kernel", "fa4", *SMALL, "--causal")
    assert result["status"] == "pass"
    assert result["counters"]["tmem_read_bytes"] > 0


@pytest.mark.long
@pytest.mark.parametrize(
    "flags",
    [
        "--dtype fp8 --hd 128 --sq 130 --sk 200 --causal",
        "--dtype mxfp8 --hd 128 --heads 2 --sq 130 --sk 200",
        "--hd 576 --hdv 512 --shared-kv --heads 64 --kv-heads 1 --sq 2 --sk 200 --causal",
        "--hd 576 --hdv 512 --shared-kv --heads 64 --kv-heads 1 --sq 2 --sk 200 --dtype fp8",
        "--hd 512 --shared-kv --heads 128 --kv-heads 1 --sq 2 --sk 300 --topk 128",
    ],
)
def test_flash_attention_4_takes_fp8_and_latent_caches(bench, flags):
    (result,) = bench.results("--kernel", "fa4", "--device", "sim:sm100", *flags.split())
    assert result["status"] == "pass"
