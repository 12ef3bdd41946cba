"""pip builds a wheel from a git URL, and a new virtual environment runs it."""

import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from support.program import ROOT, Program, statuses

SIX_WARPS = ROOT / "tests/standin/programs/six_warps.py"
# The libraries that the manylinux standard takes for granted.
EVERY_LINUX_HAS = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so\.\d")


def run(*words):
    return subprocess.run([*map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    repository = folder / "copy.git"
    run("git", "init", "--quiet", "--bare", repository)
    git = ("git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test")
    run(*git, "add", "--all", ROOT)
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message", "The working tree")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, f"git+{repository.as_uri()}")
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("my environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", wheel)
    return folder


@pytest.fixture
def installed(bench, environment, monkeypatch):
    """The command of an environment that is not active."""
    for name in ("CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "FMHA_NVRTC", "FMHA_PYTHON", "FMHA_BENCH"):
        monkeypatch.delenv(name, raising=False)
    return Program(environment / "bin/fmha-bench")


@pytest.fixture
def python_with_torch(environment):
    """Lends the environment this one's PyTorch and CuTe DSL, which are several GB."""
    (site_packages,) = environment.glob("lib/python*/site-packages")
    link = site_packages / "lent.pth"
    link.write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    yield environment / "bin/python"
    link.unlink()


def test_pip_and_the_set_up_script_pin_the_same_headers():
    pins = [
        set(re.findall(r"nvidia-[\w-]+==[\d.]+", (ROOT / path).read_text()))
        for path in ("pyproject.toml", "scripts/lib/nvidia.sh")
    ]
    assert pins[0] and pins[0] <= pins[1]


@pytest.mark.long
def test_the_wheel_needs_only_what_every_linux_has(wheel, installed, tmp_path):
    assert wheel.name.startswith(f"fmha_bench-{installed('--version').stdout.split()[-1]}-py3-none-linux_")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    binaries = [path for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    own = {path.name for path in binaries}
    assert {"fmha-bench", "libcuda.so.1"} < own
    for path in binaries:
        needed = set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", path)))
        assert all(map(EVERY_LINUX_HAS.fullmatch, needed - own)), (path.name, needed)
        assert b"pip-build-env" not in path.read_bytes(), f"{path.name} names a temporary folder"


@pytest.mark.long
def test_it_runs_the_main_job_with_its_own_nvrtc(installed, environment):
    assert statuses(installed.results("--hd", 128, "--sk", 512)) == ["pass"]
    # This kernel includes one of NVIDIA's headers.
    installed("new", "mine")
    Path("mine/mine.cu").write_text("#include <cuda_bf16.h>\n" + Path("mine/mine.cu").read_text())
    small = ("--kernel", "mine/mine.json", "--hd", 64, "--sk", 32, "--inputs", "gauss")
    loads = installed(*small, env=os.environ | {"LD_DEBUG": "libs"}).stderr
    assert re.search(r"calling init: (.*libnvrtc\.so.*)", loads)[1].startswith(str(environment))
    assert (environment / "include/fmha_bench.h").exists()
    assert os.access(environment / "share/fmha-bench/scripts/gate.sh", os.X_OK)


@pytest.mark.long
def test_python_kernels_run_in_its_own_python(installed, environment):
    Path("where.py").write_text(
        "import sys, fmha_bench\n"
        "@fmha_bench.kernel(tensors='dlpack')\n"
        "def attention(q, k, v): raise fmha_bench.Unsupported(sys.prefix)\n"
    )
    (result,) = installed.results("--kernel", "where.py:attention", "--hd", 64, "--sk", 32, status=3)
    assert str(environment) in result["reason"]


@pytest.mark.long
def test_a_cute_dsl_script_runs_and_checks_its_output(installed, python_with_torch):
    more = """
    import ctypes
    import fmha_bench

    for name, versioned, function in (("cuda", 1, "cuInit"), ("cudart", 13, "cudaMalloc")):
        found = (ctypes.CDLL(file)[function] for file in (f"lib{name}.so", f"lib{name}.so.{versioned}"))
        assert len({ctypes.cast(each, ctypes.c_void_p).value for each in found}) == 1, "there are two stand-ins"
    fmha_bench.check(q, k, v, o, layout="bshd")
    try:
        fmha_bench.check(*(x.transpose(1, 2) for x in (q, k, v, o)), layout="bhsd", causal=True)
    except AssertionError as failure:
        print(failure)
"""
    Path("script.py").write_text(SIX_WARPS.read_text() + more)
    output = installed("exec", "--json", "report.json", "--", python_with_torch, "script.py").stdout
    assert "cosine 1.0000" in output and "consistent with no mask" in output


@pytest.mark.long
def test_check_takes_pytorch_tensors_on_the_cpu(installed, python_with_torch):
    script = """
import fmha_bench, torch
q, k, v = torch.randn(3, 2, 4, 96, 64, dtype=torch.bfloat16, requires_grad=True)
o = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
print(fmha_bench.check(q, k, v, o, layout="bhsd", mask="causal-top-left")["summary"]["pass"])
"""
    assert run(python_with_torch, "-c", script) == "1\n"
