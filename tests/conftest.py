import pytest
from support.program import Program


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """fmha-bench, run in an empty folder, on a machine that seems to have no GPU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Program()
