"""The few files that spell the problem's axes out must keep up with its table, which a report shows."""

import re

import pytest
from support.program import ROOT, schema

# The C header says these in its own way.
C_NAMES = {"sinks": "has_sinks", "v_layout": "token_stride"}


@pytest.fixture
def axes(bench):
    (result,) = bench.results("--sk", 1, "--kernel", "cudnn", "--device", "sim", status=3)
    return set(result["problem"])


def test_the_schemas_have_every_axis(axes):
    assert set(schema("report")["$defs"]["problem"]["properties"]) == axes
    assert set(schema("config")["$defs"]["axes"]["properties"]) >= axes


def test_the_c_header_has_every_axis(axes):
    code = re.sub(r"/\*.*?\*/", "", (ROOT / "src/candidates/library/include/fmha_bench.h").read_text(), flags=re.S)
    assert set(re.findall(r"(\w+)[,;]", code)) >= {C_NAMES.get(axis, axis) for axis in axes}


def test_a_python_kernel_can_read_every_axis(bench, axes, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import fmha_bench\n"
        "@fmha_bench.kernel(tensors='dlpack')\n"
        "def attention(q, k, v, problem):\n"
        f"    missing = [name for name in {sorted(axes)} + ['typo'] if not hasattr(problem, name)]\n"
        "    raise fmha_bench.Unsupported(f'{missing} {problem.kv_dtype}')\n"
    )
    (result,) = bench.results("--sk", 1, "--kernel", "mine.py", "--device", "sim", status=3)
    assert result["reason"] == "['typo'] bf16"
