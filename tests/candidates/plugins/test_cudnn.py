"""On a GPU: the cuDNN peer."""

import os
import subprocess

import pytest
from support.program import statuses


def test_it_runs_both_passes_where_the_runtime_of_cuda_12_is_visible_too(gpu_bench, tmp_path, monkeypatch):
    flags = ("--kernel", "cudnn,auto", "--seqlen", 256, "--op", "forward,backward", "--no-timing")
    if "unsupported" in statuses(gpu_bench.results(*flags)):
        pytest.skip("needs cuDNN")
    subprocess.run(["cc", "-shared", "-x", "c", "/dev/null", "-o", "libcudart.so.12"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{os.environ.get('LD_LIBRARY_PATH', '')}:{tmp_path}")
    assert statuses(gpu_bench.results(*flags)) == ["pass"] * 4
