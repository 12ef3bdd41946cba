"""Plug-ins written for the first version of each interface must keep running."""

import subprocess
import sys
from pathlib import Path

from support.program import QUICK

STORED = Path(__file__).with_name("fixtures")
CASE = (*QUICK, "--batch", 2, "--heads", 4, "--kv-heads", 2, "--sk", 1, "--hdv", 32, "--dtype", "fp16", "--causal")


def test_each_stored_plug_in_runs(bench, monkeypatch):
    monkeypatch.setenv("FMHA_PYTHON", sys.executable)
    subprocess.run(["cc", "-shared", "-fPIC", STORED / "library-1.c", "-o", "library-1.so"], check=True)
    for kernel, refusal in [
        (STORED / "manifest-1.json", "none of its launches is for this problem"),
        (STORED / "function-1.py", "it makes no copy"),
        ("library-1.so", "it makes no copy"),
    ]:
        results = bench.results("--kernel", kernel, *CASE, "--softcap", 30, "--tuning", "copies=1,0")
        assert [(result["status"], result["reason"]) for result in results] == [
            ("pass", None),
            ("unsupported", refusal),
        ]
