"""The stand-in driver, called through ctypes, beside what an H100's driver answered."""

import json
import lzma
import shutil
import sys
from pathlib import Path

import pytest
from support.program import BUILD, Program, read_report

HERE = Path(__file__).parent
RULES = HERE / "programs/driver_rules.py"
PRELUDE = f"""
import sys
sys.path[:0] = [{str(HERE)!r}, {str(RULES.parent)!r}]
from driver_rules import *
contexts()
"""
LAUNCH = "function, buffer = code()\n"


def run_script(bench, text, *flags, status=0):
    Path("script.py").write_text(PRELUDE + text)
    run = bench("exec", "--json", "report.json", *flags, "--", sys.executable, "script.py", status=status)
    return {result["id"]: result for result in read_report("report.json")["results"]}, run


def test_the_rules_are_those_of_a_card(bench):
    """To record them again, run the script on an H100."""
    run = bench("exec", "--device", "sim:sm90", "--json", "report.json", "--", sys.executable, RULES)
    answers, _ = json.JSONDecoder().raw_decode(run.stdout)
    assert answers == json.loads((HERE / "fixtures/driver-rules-h100.json").read_text())


def test_tensor_maps_are_the_h100_drivers_byte_for_byte(bench):
    """record_tensor_maps.py makes the recording."""
    with lzma.open(HERE / "fixtures/tensor-maps-h100.jsonl.xz") as file:
        recorded = [json.loads(line) for line in file]
    assert sum(row["map"] is not None for row in recorded) >= 1000
    Path("arguments.json").write_text(json.dumps(recorded))
    script = """
from record_tensor_maps import encode
json.dump([row | encode(driver, row) for row in json.load(open("arguments.json"))], open("maps.json", "w"))
"""
    run_script(bench, LAUNCH + script, "--device", "sim:sm90")
    for ours, cards in zip(json.loads(Path("maps.json").read_text()), recorded, strict=True):
        assert ours == cards


@pytest.mark.parametrize(
    ("library", "function"), [("libcuda.so.1", "cuTexObjectCreate"), ("libcudart.so.12", "cudaMallocArray")]
)
def test_a_missing_function_fails_by_name_though_the_program_ignores_it(bench, library, function):
    results, run = run_script(bench, LAUNCH + f"print(ctypes.CDLL({library!r}).{function}())", status=1)
    assert run.stdout.startswith("801")
    assert f"does not have {function}" in run.stderr
    assert (results[function]["status"], results["program"]["status"]) == ("error", "pass")


def test_the_runtime_describes_the_card_to_both_majors(bench):
    script = """
runtime, room = ctypes.CDLL("libcudart.so.13"), (c_int * 300)()
for name, sm_count_at in ("cudaGetDeviceProperties_v2", 388), ("cudaGetDeviceProperties", 384):
    assert getattr(runtime, name)(room, 0) == 0
    assert (room[360 // 4], room[sm_count_at // 4]) == (10, 148)
"""
    run_script(bench, LAUNCH + script)


def test_a_freed_buffer_and_a_host_pointer_are_named(bench):
    results, _ = run_script(bench, LAUNCH + "call('cuMemFree_v2', buffer); launch(function, buffer, 1)", status=1)
    assert "'cuMemAlloc #1'+0, but that buffer was freed" in results["add"]["reason"]
    script = "host = (c_int * 1000)(); launch(function, c_uint64(ctypes.addressof(host)), 1)"
    results, _ = run_script(bench, LAUNCH + script, status=1)
    assert "looks like a pointer to the host's memory" in results["add"]["reason"]
    results, _ = run_script(bench, LAUNCH + "driver.cuMemFree_v2(c_uint64(buffer.value + 4))", status=1)
    assert "cannot be freed" in results["memory"]["reason"]


def test_registered_memory_has_bounds(bench):
    script = """
host = (c_uint * 4)()
call("cuMemHostRegister_v2", host, c_size_t(8), 0)
launch(function, c_uint64(ctypes.addressof(host) + 4), 1)
assert list(host) == [0, 2, 0, 0]
launch(function, c_uint64(ctypes.addressof(host) + 8), 1)
"""
    results, _ = run_script(bench, LAUNCH + script, status=1)
    assert "'registered host memory'+8, but that buffer has 8 bytes" in results["add"]["reason"]
    assert results["program"]["status"] == "pass"


def test_schedules_replay_a_launch_from_the_same_memory(bench):
    results, run = run_script(bench, LAUNCH + "print('sum', answers['after two launches'])", "--schedules", 5)
    assert run.stdout.count("sum 116") == 1
    assert (results["add"]["counters"]["launches"], results["add"]["counters"]["replays"]) == (3, 12)
    assert results["add"]["notes"] == []


def test_a_result_that_depends_on_the_schedule_is_noted(bench):
    script = """
ptx = PTX.replace(b"red.global.add.u32 [p], v;", b"mov.u32 v, %tid.x; atom.global.exch.b32 v, [p], v;")
function = get(c_void_p, "cuModuleGetFunction", get(c_void_p, "cuModuleLoadData", ptx), b"add")
buffer = get(c_uint64, "cuMemAlloc_v2", c_size_t(4))
call("cuLaunchKernel", function, 1, 1, 1, 512, 1, 1, 0, None, arguments_of(buffer, 0), None)
"""
    results, _ = run_script(bench, script, "--schedules", 8)
    assert "leave different bytes at 'cuMemAlloc #1'" in results["add"]["notes"][0]


@pytest.mark.parametrize(
    ("package", "text", "message"),
    [
        ("triton", "__version__ = '2.1.0'", "Triton 2.1.0 cannot run on the simulator (AttributeError"),
        ("cutlass", "", "hooks fit the CuTe DSL 4."),
    ],
)
def test_a_version_that_the_hooks_do_not_fit_is_named(bench, package, text, message):
    Path(package).mkdir()
    Path(package, "__init__.py").write_text(text)
    _, run = run_script(bench, LAUNCH + f"import {package}")
    assert message in run.stderr


def test_the_programs_own_sitecustomize_still_runs(bench, monkeypatch):
    Path("site_of_mine").mkdir()
    Path("site_of_mine/sitecustomize.py").write_text("import sys; sys.is_customized = True")
    monkeypatch.setenv("PYTHONPATH", "site_of_mine")
    run_script(bench, LAUNCH + "assert sys.is_customized")


def test_the_stand_in_can_be_moved(bench, tmp_path):
    home = tmp_path / "it's moved"
    home.mkdir()
    shutil.copy(BUILD / "fmha-bench", home)
    shutil.copytree(BUILD / "cudart", home / "cudart")
    script = "import fmha_standin; print(fmha_standin.__file__, open('/proc/self/maps').read())"
    _, run = run_script(Program(home / "fmha-bench"), LAUNCH + script)
    assert f"{home}/cudart/python" in run.stdout
    assert str(BUILD / "cudart") not in run.stdout


def launching(body):
    """A script that runs this PTX in one thread, with the address of a buffer of 128 zeros in `p`."""
    return f"""
ptx = PTX.replace(b"red.global.add.u32 [p], v;", {body.encode()!r}) + b'.file 1 "mine.py"'
function = get(c_void_p, "cuModuleGetFunction", get(c_void_p, "cuModuleLoadData", ptx), b"add")
buffer = get(c_uint64, "cuMemAlloc_v2", c_size_t(128))
call("cuMemsetD8_v2", buffer, 0, c_size_t(128))
call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, arguments_of(buffer, 0), None)
"""


def test_an_inline_asm_has_the_line_of_its_statement(bench):
    body = ".loc 1 7 0\n// begin inline asm\n.loc 1 10 0\ntrap;\n// end inline asm\n"
    results, _ = run_script(bench, launching(body), status=1)
    assert results["add"]["findings"][0]["line"] == 7


def test_a_kernel_cannot_write_a_stride_that_a_tensor_map_cannot_hold(bench):
    body = "tensormap.replace.tile.global_stride.global.b1024.b64 [p], 0, 136;"
    script = launching(body).replace("PTX.", "PTX.replace(b'sm_90', b'sm_90a').")
    results, _ = run_script(bench, script, "--device", "sim:sm90", status=1)
    assert "its global_stride cannot be 136" in results["add"]["reason"]


def test_under_predict_only_an_exit_code_gets_a_note_and_a_signal_fails(bench):
    flags = ("--device", "sim:sm90", "--predict-only", "--cache", "warm")
    script = LAUNCH + "launch(function, buffer, 1)\n"
    results, run = run_script(bench, script + "sys.exit(7)", *flags)
    assert {result["status"] for result in results.values()} == {"unchecked"} and "status 7" in run.stderr
    assert results["add"]["prediction"]["cache"] == "warm" and "--cache warm --predict-only" in results["add"]["repro"]
    results, _ = run_script(bench, script + "import os; os.abort()", *flags, status=1)
    assert results["program"]["status"] == "fail"


def test_a_bad_calibration_is_refused_before_the_program_starts(bench):
    run = bench("exec", "--calibration", "absent.json", "--", "touch", "started", status=2)
    assert "absent.json" in run.stderr and not Path("started").exists()
