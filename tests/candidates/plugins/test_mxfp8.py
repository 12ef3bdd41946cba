"""MXFP8, as plug-ins get it and as tensor files hold it."""

import sys
from pathlib import Path

import pytest
from support.program import statuses

KERNEL = ("--kernel", Path(__file__).with_name("mxfp8_kernel.py"), "--device", "sim:sm90")
SIZES = "--batch 2 --heads 4 --kv-heads 2 --sq 40 --sk 200 --hd 160 --hdv 144"
PROBLEM = ("--dtype", "mxfp8", *SIZES.split())


@pytest.fixture(autouse=True)
def python(monkeypatch):
    monkeypatch.setenv("FMHA_PYTHON", sys.executable)


def test_a_right_kernel_passes_and_a_misread_scale_is_named(bench):
    right, *wrong = bench.results(*KERNEL, *PROBLEM, "--tuning", "fault=0,1,2,3,4", status=1)
    assert right["status"] == "pass"
    diagnoses = [result["check"]["diagnosis"] for result in wrong]
    assert [(one["cause"], one["explanation"].rpartition(", in ")[2]) for one in diagnoses] == [
        ("block-scale-wrong", "K"),
        ("scale-row-misplaced", "Q, K and V"),
        ("scale-row-misplaced", "V"),
        ("block-scale-wrong", "Q"),
    ]


def test_an_exported_manifest_runs_and_its_dump_can_be_checked_and_loaded(bench):
    bench("export", "copy", "--device", "sim:sm100", *PROBLEM)
    flags = ("--inputs", "gauss", "--device", "sim:sm100", "--dump", "dump.safetensors")
    (ran,) = bench.results("--kernel", "copy/sm100-mxfp8.json", *PROBLEM, *flags)
    (checked,) = bench.results("check", "dump.safetensors")
    (loaded,) = bench.results(*KERNEL, "--load", "dump.safetensors")
    assert statuses([ran, checked, loaded]) == ["pass"] * 3 and loaded["problem"] == ran["problem"]

    dump = Path("dump.safetensors").read_bytes()
    for old, new, words in [
        (b"q_block_scale", b"w_block_scale", "'q_block_scale' is missing"),
        (b"[2,7,2,144]", b"[2,144,2,7]", "U8 [2, 7, 2, 144], with a scale for each 32 keys"),
    ]:
        Path("wrong.safetensors").write_bytes(dump.replace(old, new, 1))
        assert words in bench("check", "wrong.safetensors", status=2).stderr


def test_a_problem_that_the_format_does_not_fit_is_refused_with_the_fix(bench):
    for flags, words in [
        ("--hd 80", "multiple of 32"),
        ("--kv-dtype fp8", "leave this out"),
        ("--topk 4", "leave out"),
    ]:
        assert words in bench("--dtype", "mxfp8", *flags.split(), "--dry-run", status=2).stderr
