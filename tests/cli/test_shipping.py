import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.program import BUILD, QUICK, ROOT, Program, read_report


@pytest.fixture
def prefix(bench, tmp_path, monkeypatch):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", "my tools"], check=True, stdout=subprocess.DEVNULL)
    monkeypatch.setenv("PATH", f"{tmp_path}/my tools/bin:{os.environ['PATH']}")
    return tmp_path / "my tools"


def test_installed_scripts_sweep_and_gate_a_config_by_name(prefix, monkeypatch):
    scripts = prefix / "share/fmha-bench/scripts"
    suite = ("tile-counts", *QUICK, "--hd", 64)
    Program(scripts / "sweep.sh")("old", *suite)
    assert read_report("old/report.json")["summary"]["pass"] == 4

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "job.md")
    Program(scripts / "gate.sh")("old/report.json", "new", *suite)
    assert "4 same" in Path("job.md").read_text()
    Program(scripts / "gate.sh")("old/report.json", "new", *suite, "--sk", 128, status=1)
    assert "3 missing" in Path("job.md").read_text()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fmha-bench compa", ["compare"]),
        ("fmha-bench peers-pre", ["peers-prefill"]),
        ("fmha-bench --kv-h", ["--kv-heads"]),
        ("fmha-bench compare a b --thr", ["--threshold"]),
        ("fmha-bench --mask none,causal-", ["none,causal-top-left"]),
        ("fmha-bench --device sim:sm9", ["sm90"]),
        ("fmha-bench list dev", ["devices"]),
        ("fmha-bench --json ", []),
    ],
)
def test_bash_completes(prefix, line, expected):
    script = 'source "$1"; COMP_LINE=$2; COMP_POINT=${#2}; _fmha_bench; echo "${COMPREPLY[@]}"'
    completion = prefix / "share/bash-completion/completions/fmha-bench"
    assert subprocess.check_output(["bash", "-c", script, "-", completion, line], text=True).split() == expected


def test_random_configs_are_seeded_distinct_and_valid(bench):
    generate = Program(sys.executable)
    text = generate(ROOT / "scripts/random_config.py", 300, "--seed", 4).stdout
    assert text == generate(ROOT / "scripts/random_config.py", 300, "--seed", 4).stdout
    assert {case["sq"] > case["sk"] for case in json.loads(text)["cases"]} == {False, True}
    assert "300 results planned" in bench("/dev/stdin", "--dry-run", input=text).stderr


@pytest.mark.parametrize("flags", [[], ["--backward"]])
def test_every_random_workload_gets_a_hopper_kernel(bench, flags):
    text = Program(sys.executable)(ROOT / "scripts/random_workloads.py", 100, *flags).stdout
    plans = bench("/dev/stdin", "--device", "sim:sm90", "--dry-run", input=text).stdout
    assert plans.count(".sm90-backward" if flags else ".sm90-") == 100
