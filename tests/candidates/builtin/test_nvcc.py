"""An exported kernel compiles under nvcc too, which is stricter than NVRTC about what device code may name."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

NVCC = shutil.which("nvcc")
LATENT = "--hd 576 --hdv 512 --heads 64 --kv-heads 1 --shared-kv --sk 256"
PACKED = (
    "--hd 512 --heads 64 --kv-heads 1 --shared-kv --sk 256 --topk 64 --kv-dtype deepseek-v4.1 "
    "--extra-sk 256 --extra-topk 64 --extra-kv-dtype deepseek-v4.1-fp4"
)


@pytest.mark.skipif(NVCC is None, reason="nvcc is not on PATH")
@pytest.mark.parametrize(
    ("kernel", "target", "flags"),
    [
        ("sm100-prefill", "100a", "--hd 64 --seqlen 256"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("sm80-attention", "80", "--hd 64 --seqlen 256"),
                ("sm90-prefill", "90a", "--hd 128 --seqlen 256 --dtype fp8 --splits 2 --tuning merge_launch=1"),
                ("sm90-backward", "90a", "--op backward --hd 80 --seqlen 800"),
                ("sm90-decode", "90a", "--hd 128 --sk 4096"),
                ("sm90-latent", "90a", LATENT),
                ("sm100-6warp", "100a", "--hd 64 --sk 256"),
                ("sm100-mxfp8", "100a", "--hd 128 --sk 256 --dtype mxfp8"),
                ("sm100-decode", "100a", "--hd 128 --sk 4096"),
                ("sm100-latent", "100a", LATENT),
                ("sm90-decode", "90a", PACKED),
                ("sm90-latent", "90a", PACKED),
                ("sm100-latent", "100a", PACKED),
                ("sm80-attention", "80", "--hd 128 --seqlen 256 --kv-dtype nvfp4"),
            ]
        ),
    ],
)
def test_an_exported_kernel_compiles(bench, kernel, target, flags):
    bench("export", "copy", "--kernel", kernel, "--device", f"sim:sm{target}", *flags.split())
    manifest = json.loads(Path(f"copy/{kernel}.json").read_text())
    for launch in manifest.get("launches", [manifest]):
        defines = [f"-D{name}=" + str(value).strip("'") for name, value in launch["defines"].items()]
        command = [NVCC, "-std=c++20", "--expt-relaxed-constexpr", f"-arch=sm_{target}", "-I.", "-ptx", *defines]
        run = subprocess.run(
            [*command, launch["source"], "-o", "by-nvcc.ptx"], cwd="copy", capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        assert f".entry {launch['entry']}(" in Path("copy/by-nvcc.ptx").read_text()
