"""Ordinary CUDA programs run on the simulator through `fmha-bench exec`."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.packages import installed_apart
from support.program import read_report

PROGRAMS = Path(__file__).parent / "programs"
SOURCE = PROGRAMS / "stand_alone.cu"
NVCC = shutil.which("nvcc")
needs_nvcc = pytest.mark.skipif(NVCC is None, reason="nvcc is not on PATH")


def build(folder, source, *flags, arch="100a", code="compute"):
    program = folder / "it's a test"
    target = ["-gencode", f"arch=compute_{arch},code={code}_{arch}"]
    subprocess.run(
        [NVCC, "-std=c++17", "-lineinfo", "-cudart", "shared", *target, *flags, source, "-o", folder / "built"],
        check=True,
    )
    return (folder / "built").rename(program)


def execute(bench, *command, flags=(), status=0):
    run = bench("exec", "--json", "report.json", *flags, "--", *command, status=status)
    return read_report("report.json")["results"], run.stdout


def cutlass_headers():
    return installed_apart("nvidia-cutlass==4.2.0.0") / "cutlass_library/source/include"


def line_of(text):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if NVCC is None:
        pytest.skip("nvcc is not on PATH")
    return build(tmp_path_factory.mktemp("exec"), SOURCE)


def test_a_stand_alone_test_passes(bench, program):
    (kernel, ending), output = execute(bench, program, flags=["--schedules", 2])
    assert output.count("the device says 32") == 4
    assert "0 wrong on sm_100" in output
    assert (kernel["kernel"], kernel["status"], kernel["device"]) == ("transpose", "pass", "sim:sm100")
    assert (kernel["counters"]["launches"], kernel["counters"]["global_write_bytes"]) == (2, 2 * 32 * 32 * 4)
    assert ending["status"] == "pass"


@pytest.mark.parametrize(
    ("mistake", "status", "kind", "line"),
    [("--no_wait", "fail", "race", "const T value"), ("--wrong_count", "hang", "deadlock", "kNoWait) wait(barrier)")],
)
def test_a_planted_fault_gets_its_line(bench, program, mistake, status, kind, line):
    (kernel, _), output = execute(bench, program, mistake, status=1)
    finding = kernel["findings"][0]
    assert (kernel["status"], finding["kind"]) == (status, kind)
    assert (finding["file"], finding["line"]) == (str(SOURCE), line_of(line))
    assert ("cudaErrorLaunchTimeout" in output) == (status == "hang")


def test_the_programs_own_verdict_counts(bench, program):
    (kernel, ending), _ = execute(bench, program, "--wrong_sum", status=1)
    assert (kernel["status"], ending["status"]) == ("pass", "fail")
    assert "status 1" in ending["reason"]


def test_a_copy_past_a_buffer_fails_though_the_program_ignores_it(bench, program):
    results, _ = execute(bench, program, "--long_copy", status=1)
    assert [result["status"] for result in results if result["id"] == "memory"] == ["error"]


def test_a_launch_that_a_gpu_would_refuse_is_reported(bench, program):
    (kernel, _), _ = execute(bench, program, "--too_much_shared", status=1)
    assert "cudaFuncAttributeMaxDynamicSharedMemorySize" in kernel["reason"]
    (kernel, _), _ = execute(bench, program, flags=["--device", "sim:sm90"], status=1)
    assert "code=compute_90a" in kernel["reason"]


def test_the_programs_output_stays_out_of_a_piped_report(bench, program):
    run = bench("exec", "--", program)
    assert run.stdout.startswith("{")
    assert "0 wrong" in run.stderr


@needs_nvcc
@pytest.mark.parametrize("flags", [["--no-compress", "-DLINK_DRIVER", "-lcuda"], ["--compress-mode=speed"]])
def test_other_ways_to_build(bench, tmp_path, flags):
    stubs = Path(NVCC).resolve().parents[1] / "lib64/stubs"
    _, output = execute(bench, build(tmp_path, SOURCE, f"-L{stubs}", *flags, arch="90a"))
    assert "0 wrong on sm_90" in output


@needs_nvcc
def test_the_runtime_keeps_the_rules_of_a_card(bench, tmp_path):
    program = build(tmp_path, PROGRAMS / "runtime_rules.cu", arch="90")
    assert "occupancy of 256 threads: 6" in execute(bench, program, flags=["--device", "sim:sm120"], status=1)[1]
    results, output = execute(bench, program, status=1)
    answers = dict(line.split(": ", 1) for line in output.splitlines() if ": " in line)
    expected = {
        "cluster of 16": "cudaErrorInvalidClusterSize",
        "cluster of 16, allowed": "cudaSuccess",
        "required cluster": "4",
        "another cluster": "cudaErrorInvalidClusterSize",
        "occupancy of 256 threads": "8",
        "occupancy of 2048 threads": "0",
        "occupancy of 100 KB": "0",
        "dynamic shared limit": "100000",
        "occupancy of 100 KB, allowed": "2",
        "occupancy of 400 KB": "0",
        "properties of device 7": "cudaErrorInvalidDevice",
        "attribute of device 7": "cudaErrorInvalidDevice",
        "fault": "cudaErrorLaunchFailure",
        "reset": "cudaSuccess",
        "allocation after the reset": "cudaSuccess",
        "variable after the reset": "5",
    }
    if "release 12." not in subprocess.check_output([NVCC, "--version"], text=True):
        expected["threads of 3 sized clusters"] = str(3 * 2 * 64)
    assert {name: answers[name] for name in expected} == expected
    assert [result["status"] for result in results if result["kernel"] == "fault"] == ["fault"]


@needs_nvcc
@pytest.mark.parametrize("flags", [(), ("-rdc=true",)])
def test_a_kernel_with_no_ptx_is_refused_by_name(bench, tmp_path, flags):
    (kernel, _), _ = execute(bench, build(tmp_path, SOURCE, *flags, code="sm"), status=1)
    assert (kernel["kernel"], kernel["status"]) == ("transpose", "error")
    assert "'transpose' cannot run: it has no PTX for sim:sm100" in kernel["reason"]
    assert "without `-rdc`" in kernel["reason"]


@needs_nvcc
def test_a_static_runtime_is_replaced_unless_it_is_stripped(bench, tmp_path):
    program = build(tmp_path, SOURCE, "-cudart=static")
    (kernel, _), output = execute(bench, program)
    assert (kernel["counters"]["launches"], "0 wrong on sm_100" in output) == (2, True)
    subprocess.run(["strip", program], check=True)
    assert "Do not strip it, or build it with `nvcc -cudart shared`" in bench("exec", "--", program, status=2).stderr


def test_a_race_can_be_allowed(bench, program):
    (kernel, _), _ = execute(
        bench, "sh", "-c", '"$0" --no_wait; true', program, flags=["--allow", "race,uninitialized"]
    )
    assert kernel["findings"][0]["allowed"] and "--allow race" in kernel["repro"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_program_is_ended_and_its_findings_are_kept(bench, program, how):
    script = '"$0" --no_wait >&2; echo $$; exec sleep 600'
    command = [bench.path, "exec", "--json", "report.json", "--", "sh", "-c", script, program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as run:
        sleeper = Path("/proc", run.stdout.readline().strip())
        (os.killpg if how == signal.SIGINT else os.kill)(run.pid, how)
        assert "race" in run.stdout.read()
    assert (run.returncode, sleeper.exists()) == (130, False)
    report = read_report("report.json")
    assert ([result["status"] for result in report["results"]], report["coverage"]["planned"]) == (["fail"], 2)


@needs_nvcc
def test_a_map_that_passes_a_programs_own_buffer_is_an_error(bench, tmp_path):
    program = build(tmp_path, PROGRAMS / "large_map.cu")
    (kernel, _), _ = execute(bench, program, 4096, status=1)
    assert "bit 85" in kernel["findings"][0]["message"]
    (kernel, _), _ = execute(bench, program, 128 << 10)
    assert kernel["findings"] == []


def test_what_cannot_run_is_bad_input(bench):
    assert "cannot run ./absent" in bench("exec", "--", "./absent", status=2).stderr
    assert "-cudart shared" in bench("exec", "--", "true", status=2).stderr
    assert "run the program by itself" in bench("exec", "--device", "cuda", "--", "true", status=2).stderr


@needs_nvcc
@pytest.mark.long
@pytest.mark.parametrize(("arch", "pair"), [(100, 0), (100, 1), (90, 0)])
def test_a_cutlass_gemm_is_right_and_clean(bench, tmp_path, arch, pair):
    flags = [
        "-O1",
        "-w",
        "-DNDEBUG",
        "--expt-relaxed-constexpr",
        f"-I{cutlass_headers()}",
        f"-DARCH={arch}",
        f"-DPAIR={pair}",
    ]
    gemm = build(tmp_path, PROGRAMS / "cutlass_gemm.cu", *flags, arch=f"{arch}a")
    (kernel, _), output = execute(bench, gemm, flags=["--schedules", 4])
    assert output.count("0 of 78144 elements are wrong") == 4
    # A pair initialises its barrier for freeing tensor memory after the last fence, before a relaxed cluster barrier.
    found = [(finding["severity"], "is not published" in finding["message"]) for finding in kernel["findings"]]
    assert found == [("warning", True)] * pair
    assert (kernel["counters"]["tmem_read_bytes"] > 0) == (arch == 100)
