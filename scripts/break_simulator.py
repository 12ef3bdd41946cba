#!/usr/bin/env python3
"""Show that the Blackwell calibration can fail: break the simulator in known ways, and run the Triton tests on each.

Each broken program is linked in a temporary folder from an existing Ninja build, which is left as it is.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTEST_FAILED = 1

# The source, its text, and what takes that text's place.
BREAKAGES = {
    "swizzle": ("mma_loads.cpp", "base_offset * kLineBytes, width)", "base_offset * kLineBytes, 16)"),
    "lane map": (
        "tcgen05_mma.cpp",
        "lane / kWarpSize * kBandRows : lane % rows",
        "lane % 64 : (lane ^ kBandRows) % rows",
    ),
    "packing of A": ("tcgen05_operands.cpp", "values[row * kRun + i]", "values[row * kRun + kRun - 1 - i]"),
}


def command_for(build: Path, target: str) -> list[str]:
    """The compiler's own words, without what Ninja puts around them."""
    line = subprocess.check_output(["ninja", "-C", build, "-t", "commands", "-s", target], text=True)
    return shlex.split(next(part for part in line.split("&&") if " -o " in part))


def replace_after(words: list[str], flag: str, path: Path) -> None:
    words[words.index(flag) + 1] = str(path)


def link_broken(build: Path, folder: Path, name: str, old: str, new: str) -> None:
    text = (ROOT / "src/sim/isa" / name).read_text()
    if text.count(old) != 1:
        sys.exit(f"{name} no longer has the text to break: {old}")
    (folder / name).write_text(text.replace(old, new))

    compile_command = command_for(build, f"src/sim/CMakeFiles/fmha_sim.dir/isa/{name}.o")
    for flag, file in (("-c", name), ("-o", "broken.o"), ("-MF", "broken.d")):
        replace_after(compile_command, flag, folder / file)
    subprocess.run(compile_command, cwd=build, check=True)

    # The linker takes nothing from an archive that an object before it has already defined.
    link_command = command_for(build, "fmha-bench")
    replace_after(link_command, "-o", folder / "fmha-bench")
    link_command.insert(link_command.index("-o"), str(folder / "broken.o"))
    subprocess.run(link_command, cwd=build, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    build = parser.parse_args().build.resolve()

    missed = 0
    for what, breakage in BREAKAGES.items():
        with tempfile.TemporaryDirectory() as folder:
            link_broken(build, Path(folder), *breakage)
            tests = subprocess.run(
                [sys.executable, "-m", "pytest", "-q", "--tb=no", "tests/sim/test_triton.py", "-k", "blackwell"],
                cwd=ROOT,
                env=os.environ | {"FMHA_BUILD_DIR": folder, "TRITON_CACHE_DIR": str(build / "cache/triton")},
                capture_output=True,
                text=True,
            )
        print(f"{what}: {tests.stdout.splitlines()[-1]}")
        missed += tests.returncode != PYTEST_FAILED
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
