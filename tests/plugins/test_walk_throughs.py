"""Runs each page's walk-through as it is printed, from an installed copy."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.program import BUILD, Program

# A paragraph, and the block of code after it.
BLOCK = re.compile(r"(?P<before>.*?)```(?P<language>\w+)\n(?P<code>.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder], check=True, stdout=subprocess.DEVNULL)
    return folder


@pytest.fixture
def new_user(bench, prefix, monkeypatch):
    monkeypatch.setenv("PATH", f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(BUILD / "cache/triton"))


@pytest.mark.parametrize(
    "page",
    [
        "kernel-manifests",
        "triton",
        pytest.param("libraries", marks=pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on PATH")),
        pytest.param("python", marks=pytest.mark.long),
    ],
)
def test_walk_through(prefix, new_user, page):
    text = (prefix / f"share/doc/fmha-bench/docs/{page}.md").read_text()
    blocks = list(BLOCK.finditer(text.split("## Walk-through\n")[1].split("\n## ")[0]))
    assert blocks[-1]["language"] == "text"
    for block in blocks:
        if block["language"] == "sh":
            run = subprocess.run(["bash", "-ec", block["code"]], capture_output=True, text=True)
        elif block["language"] == "text":
            assert run.returncode == int(block["code"].endswith(" fail\n")), run.stderr
            for line in block["code"].splitlines():
                assert line in run.stdout + run.stderr
        else:
            Path(re.search(r"Save this as `(.+)`", block["before"])[1]).write_text(block["code"])


@pytest.mark.long
def test_the_cute_template_passes_on_the_simulator(new_user):
    Program("fmha-bench")("new", ".", "--template", "cute")
    Program("python3")("mine.py")
    assert Program("fmha-bench").results("--kernel", "mine.json", "--sk", 50, "--heads", 2)[0]["status"] == "pass"


def test_the_header_and_the_modules_are_installed(prefix):
    for path in ["include/fmha_bench.h", "share/fmha-bench/python/fmha_bench/triton.py"]:
        assert (prefix / path).is_file()
