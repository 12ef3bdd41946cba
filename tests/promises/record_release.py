"""Stores what a release offers and writes, for test_promises.py: record_release.py PROGRAM FOLDER.

Run it once for each release, and never edit what it wrote.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DEVICE = ["--device", "sim:sm90"]
SWEEP = [*DEVICE, "--inputs", "gauss", "--kernel", "sm80-attention", "--sk", "9,10,11"]
# One kernel passes, one gives a wrong answer, and one races.
MIXED = [
    "--device",
    "sim:sm100",
    "--inputs",
    "gauss",
    "--sk",
    "128",
    "--kernel",
    "copy/sm100-6warp.json,wrong.json,racy.json",
]
FEATURES = [
    "--hd 128 --hdv 64 --sq 3 --sk 5 --batch 2 --heads 4 --kv-heads 2 --dtype fp16 --mask causal-top-left --scale 0.5",
    "--sk 40 --causal --window 7 --softcap 30 --sinks --v-layout transposed",
    "--q-lens 1,0,2 --kv-lens 5,0,9 --page-size 4 --kv-dtype fp8",
    "--sq 2 --sk 20 --dtype fp8 --shared-kv --topk 4",
    "--sk 256 --tile-n 64 --stages 2 --splits 2 --tuning key_warps=2",
]
TENSORS = (
    "--sq 2 --sk 9 --hd 16 --heads 2 --causal --window 4 --softcap 30 --sinks --kv-dtype fp8 --kernel sm80-attention"
)


def flags_in(help_text: str) -> list[str]:
    """The flags that a --help lists, and their aliases."""
    listed = re.findall(r"^  (--[\w-]+)", help_text, re.MULTILINE)
    return listed + [alias for aliases in re.findall(r"\(also (--.*)\)", help_text) for alias in aliases.split(", ")]


def commands_in(help_text: str) -> list[str]:
    return re.findall(r"^  ([a-z-]+)  ", help_text.split("Options:")[0], re.MULTILINE)


def first_column(table: str) -> list[str]:
    return [line.split()[0] for line in table.split("\n\n")[0].splitlines()[1:]]


def problem_ids(plan: str) -> list[str]:
    """Without the kernel, since `auto` may move to another."""
    return sorted({re.split(r"\.(?=[a-z])", case)[0] for case in first_column(plan)})


def output(program: str, *words: str) -> str:
    return subprocess.run([program, *words], stdout=subprocess.PIPE, text=True).stdout


def interface(program: str) -> dict[str, object]:
    top = output(program, "--help")
    configs = first_column(output(program, "list", "configs"))
    sweeps = ["--model all", "smoke", "tile-counts", "edge-cases", "ci-gate"]
    kernels = re.findall(r"^(\S+) .*\n(?:  .*\n)*?  tuning\n((?:    .*\n)+)", output(program, "list", "kernels"), re.M)
    schema = json.loads((Path(program).parents[1] / "configs/schema/config.schema.json").read_text())
    return {
        "flags": {"": flags_in(top)} | {name: flags_in(output(program, name, "--help")) for name in commands_in(top)},
        "config_keys": sorted({*schema["properties"], *schema["$defs"]["axes"]["properties"]}),
        "names": {"configs": configs}
        | {
            topic: sorted(set(first_column("\n" * (topic in ("inputs", "probes")) + output(program, "list", topic))))
            for topic in ("models", "inputs", "probes", "devices")
        },
        "tuning_axes": {name: first_column("\n" + axes) for name, axes in kernels},
        "ids": {
            flags: first_column(output(program, *flags.split(), *DEVICE, "--kernel", "sm80-attention", "--dry-run"))
            for flags in FEATURES
        },
        "problems": {sweep: problem_ids(output(program, *sweep.split(), *DEVICE, "--dry-run")) for sweep in sweeps},
    }


def write_broken_copies() -> None:
    """From the exported kernel in copy/: wrong.json and racy.json."""
    manifest = Path("copy/sm100-6warp.json").read_text()
    for name, source, old, new in [
        ("wrong", "ptx/math.cuh", "rcp.approx", "ex2.approx"),
        ("racy", "sm100/pipeline.cuh", "keys.wait_full();", ""),
    ]:
        path = shutil.copytree("copy", Path(name)) / source
        path.write_text(path.read_text().replace(old, new))
        Path(f"{name}.json").write_text(manifest.replace("six_warp.cu", f"{name}/six_warp.cu"))


def write_journal(program: str, path: Path) -> None:
    journal = Path("killed.json.partial")
    with subprocess.Popen([program, *SWEEP, "--json", "killed.json"], start_new_session=True) as run:
        while run.poll() is None and not (journal.exists() and '"status"' in journal.read_text()):
            time.sleep(0.001)
        os.killpg(run.pid, signal.SIGKILL)
    shutil.copy(journal, path)


def record(program: str, folder: Path) -> None:
    (folder / "interface.json").write_text(json.dumps(interface(program), indent=1) + "\n")
    write_journal(program, folder / "journal.partial")
    output(program, *DEVICE, *TENSORS.split(), "--inputs", "gauss", "--dump", f"{folder}/dump.safetensors")
    output(program, "export", "copy", "--kernel", "sm100-6warp", "--sk", "128")
    subprocess.run(["tar", "--owner=0", "--group=0", "-czf", folder / "export.tar.gz", "copy"], check=True)
    write_broken_copies()
    output(program, *MIXED, "--json", "report.json", "--csv", "report.csv")
    for name in ("report.json", "report.csv"):
        (folder / name).write_text(Path(name).read_text().replace(str(Path.cwd()), "/home/user"))


if __name__ == "__main__":
    release, destination = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record(str(release), destination)
