import os
import shutil

import pytest
from support.program import ROOT, Program


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and "FMHA_SLOW_TESTS" not in os.environ:
        pytest.skip("in the long tier: run scripts/test.sh --all")


@pytest.fixture
def bench(request, tmp_path, monkeypatch):
    """fmha-bench, run in an empty folder, on a machine that seems to have no GPU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    if not any(map(request.node.get_closest_marker, ("long", "with_torch"))):
        # PyTorch takes seconds to import, and much must work without it.
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support/without_torch"), prepend=os.pathsep)
    return Program()


@pytest.fixture
def gpu_bench(tmp_path, monkeypatch):
    """The same, on a card."""
    if not shutil.which("nvidia-smi"):
        pytest.skip("needs a GPU")
    monkeypatch.chdir(tmp_path)
    return Program()
