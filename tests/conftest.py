import os

import pytest
from support.program import Program


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and "FMHA_SLOW_TESTS" not in os.environ:
        pytest.skip("in the long tier: run scripts/test.sh --all")


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """fmha-bench, run in an empty folder, on a machine that seems to have no GPU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Program()
