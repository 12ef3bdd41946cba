#!/usr/bin/env python3
"""Measure how far the regression gate can be trusted on this GPU.

Runs a suite again and again in separate processes, some runs with the kernels made slower, then compares every pair
of plain runs (any alarm is false) and every plain run with every slowed one (each should be caught).
"""

import argparse
import collections
import itertools
import json
import math
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXIT_SLOWER = 4

# Each thread, on leaving the kernel, idles for a share of the time that it ran.
DAWDLER = """
  struct Dawdler {
    unsigned start = clock();
    ~Dawdler() {
      const unsigned end = clock(), extra = (end - start) * %sf;
      while (unsigned(clock()) - end < extra) {}
    }
  } dawdler;"""


def write_slowed_kernels(folder: Path, percent: float) -> None:
    for source in (ROOT / "kernels").rglob("*.cu"):
        copy = folder / source.relative_to(ROOT / "kernels")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(re.sub(r"__global__[^{]*\{", lambda m: m[0] + DAWDLER % (percent / 100), source.read_text()))


def record(args: argparse.Namespace, run_flags: list[str]) -> None:
    deadline = time.monotonic() + args.seconds
    with tempfile.TemporaryDirectory() as slowed:
        write_slowed_kernels(Path(slowed), args.slowdown)
        for index in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            kind, flags = ("slowed", ["--kernel-dir", slowed]) if index % 4 == 1 else ("plain", [])
            report = args.folder / f"{kind}-{index:03}.json"
            command = [args.program, args.config, "--device", "cuda", "--json", report, *flags, *run_flags]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def count_alarms(program: Path, pairs: list[tuple[Path, Path]]) -> int:
    runs = (subprocess.run([program, "compare", *pair], stdout=subprocess.DEVNULL) for pair in pairs)
    return sum(run.returncode == EXIT_SLOWER for run in runs)


def medians_by_id(reports: list[Path]) -> dict[str, list[float]]:
    medians = collections.defaultdict(list)
    for report in reports:
        for result in json.loads(report.read_text())["results"]:
            medians[result["id"]].append(result["timing"]["median_us"])
    return medians


def summarize(program: Path, folder: Path) -> None:
    plain, slowed = sorted(folder.glob("plain-*.json")), sorted(folder.glob("slowed-*.json"))
    if len(plain) < 2 or not slowed:
        raise SystemExit("too few runs to compare: raise --seconds")
    slowed_medians = medians_by_id(slowed)
    print(f"{'time (us)':>10} {'drift':>7} {'slowed by':>10}  id")
    for name, times in medians_by_id(plain).items():
        drift = statistics.stdev(map(math.log, times))
        slowdown = statistics.median(slowed_medians[name]) / statistics.median(times) - 1
        print(f"{statistics.median(times):10.2f} {drift:7.2%} {slowdown:10.1%}  {name}")

    unchanged, changed = list(itertools.permutations(plain, 2)), list(itertools.product(plain, slowed))
    print(f"false alarms: {count_alarms(program, unchanged)} of {len(unchanged)} ordered pairs of {len(plain)} runs")
    print(f"caught: {count_alarms(program, changed)} of {len(changed)} pairs with one of {len(slowed)} slowed runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to fmha-bench.", allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="where the reports go")
    parser.add_argument("--config", default="ci-gate")
    parser.add_argument("--seconds", type=float, default=300, help="start no run after this long; 0 only summarizes")
    parser.add_argument("--slowdown", type=float, default=5, help="in percent")
    parser.add_argument("--program", type=Path, default=ROOT / "build/fmha-bench")
    args, run_flags = parser.parse_known_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    record(args, run_flags)
    summarize(args.program, args.folder)


if __name__ == "__main__":
    main()
