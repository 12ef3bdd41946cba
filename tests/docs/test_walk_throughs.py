"""Runs the tutorial and the other walk-throughs as they are printed, from an installed copy."""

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
COMMAND = re.compile(r"^\$ (.*\n)", re.MULTILINE)
FIGURE = r"(?<![\w.])-?\d(?:e[+-]|[\d.a-fx])*(?![\w-])"
needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on PATH")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder], check=True, stdout=subprocess.DEVNULL)
    return folder


@pytest.fixture
def new_user(bench, prefix, monkeypatch):
    monkeypatch.setenv("PATH", f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(BUILD / "cache/triton"))


def pattern_of(line):
    """`...` stands for anything. Figures may differ, since they depend on the compiler, but the summary may not."""
    if re.match(r"\d+ (pass|fail)|Against the baseline", line):
        return re.escape(line)
    pieces = re.split(rf"(\.\.\./| \.\.\.$|^\.\.\.$|\s+|{FIGURE})", line.strip())
    return "".join(
        re.escape(piece) if i % 2 == 0 else ".*" if "..." in piece else " +" if piece.isspace() else FIGURE
        for i, piece in enumerate(pieces)
    )


def expect(shown, run):
    """The lines that the page shows were printed, in that order, and the exit code is the one that they imply."""
    assert run.returncode == (4 if " slower" in shown else 1 if shown.endswith(" fail\n") else 0), run.stdout
    printed = iter(run.stdout.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        assert any(re.fullmatch(pattern_of(line), other.strip()) for other in printed), f"{line}\n{run.stdout}"


def shell(script):
    return subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        ("README.md", "What it prints"),
        ("docs/tutorial.md", None),
        ("docs/your-kernel.md", "CUDA with a manifest"),
        ("docs/your-kernel.md", "Editing a built-in kernel"),
        ("docs/your-kernel.md", "Triton"),
        pytest.param("docs/your-kernel.md", "Libraries", marks=needs_nvcc),
        pytest.param("docs/your-kernel.md", "Python", marks=pytest.mark.long),
    ],
)
def test_walk_through(prefix, new_user, page, heading):
    text = (prefix / "share/doc/fmha-bench" / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n##")[0]
    blocks = list(BLOCK.finditer(text))
    assert blocks[-1]["language"] in ("text", "console")
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        code = block["code"]
        if block["language"] == "console":
            expect(COMMAND.sub("", code), shell("".join(COMMAND.findall(code))))
        elif block["language"] == "sh":
            expect(following["code"] if following["language"] == "text" else "", shell(code))
        elif block["language"] != "text":
            Path(re.search(r"Save this as `(.+)`", block["before"])[1]).write_text(code)


@pytest.mark.long
def test_the_cute_template_passes_on_the_simulator(new_user):
    Program("fmha-bench")("new", ".", "--template", "cute")
    Program("python3")("mine.py")
    results = Program("fmha-bench").results("--kernel", "mine.json,function=mine.py", "--sk", 50, "--heads", 2)
    assert [result["status"] for result in results] == ["pass", "pass"]


def test_the_header_and_the_modules_are_installed(prefix):
    for path in ["include/fmha_bench.h", "share/fmha-bench/python/fmha_bench/triton.py"]:
        assert (prefix / path).is_file()
