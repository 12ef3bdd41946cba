"""An NVFP4 cache, as plug-ins get it and as tensor files hold it."""

import json
import struct
import sys
from pathlib import Path

import pytest
from support.program import QUICK, statuses

KERNEL = ("--kernel", Path(__file__).with_name("nvfp4_kernel.py"), "--device", "sim:sm90")
SIZES = "--batch 2 --heads 4 --kv-heads 2 --sq 9 --sk 72 --hd 128 --hdv 64"
PROBLEM = f"--kv-dtype nvfp4 --dtype fp16 --page-size 8 {SIZES}".split()


@pytest.fixture(autouse=True)
def python(monkeypatch):
    monkeypatch.setenv("FMHA_PYTHON", sys.executable)


def test_a_right_kernel_passes_and_a_misread_cache_is_named(bench):
    right, *wrong = bench.results(*KERNEL, *PROBLEM, "--inputs", "all", "--tuning", "fault=0,1,2,3,4", status=1)
    assert right["status"] == "pass"
    causes = [result["check"]["diagnosis"]["cause"] for result in wrong]
    assert causes == ["block-scale-wrong", "nibbles-swapped", "scale-row-misplaced", "fp8-scale-wrong"]
    assert wrong[2]["check"]["diagnosis"]["explanation"].endswith("interleaved, in V")


def test_an_exported_manifest_runs_and_its_dump_can_be_checked_and_loaded(bench):
    bench("export", "copy", "--kernel", "sm90-decode", "--device", "sim:sm90", *PROBLEM)
    (ran,) = bench.results("--kernel", "copy/sm90-decode.json", *QUICK, *PROBLEM, "--dump", "dump.safetensors")
    (checked,) = bench.results("check", "dump.safetensors")
    (loaded,) = bench.results(*KERNEL, "--load", "dump.safetensors", "--page-size", 8)
    assert statuses([ran, checked, loaded]) == ["pass"] * 3 and loaded["problem"] == ran["problem"]

    dump = Path("dump.safetensors").read_bytes()
    header = json.loads(dump[8 : 8 + struct.unpack_from("<Q", dump)[0]])
    assert (header["v"]["shape"], header["v_block_scale"]["shape"]) == ([2, 72, 2, 32], [2, 72, 2, 4])
    for old, new, words in [
        (b"v_block_scale", b"w_block_scale", "has no tensor 'v_block_scale'"),
        (b"[2,72,2,4]", b"[2,72,4,2]", "make it F8_E4M3 [2, 72, 2, 4]"),
    ]:
        Path("wrong.safetensors").write_bytes(dump.replace(old, new, 1))
        assert words in bench("check", "wrong.safetensors", status=2).stderr


def test_a_problem_that_the_cache_does_not_fit_is_refused_with_the_fix(bench):
    for flags, words in [("--hd 72", "multiples of 16"), ("--dtype fp8", "--dtype bf16"), ("--shared-kv", "leave out")]:
        assert words in bench("--kv-dtype", "nvfp4", *flags.split(), "--dry-run", status=2).stderr
