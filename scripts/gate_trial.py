#!/usr/bin/env python3
"""Measure how far the regression gate can be trusted on this GPU.

Runs a suite again and again in separate processes, some runs with the kernels made slower, then compares every pair
of plain runs (any alarm is false) and every plain run with every slowed one (each should be caught). With
--baselines N, a baseline is N plain runs in a row.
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


def count_alarms(args: argparse.Namespace, pairs: list[tuple[list[Path], Path]]) -> int:
    def is_alarm(pair: tuple[list[Path], Path]) -> bool:
        command = [args.program, "compare", *pair[0], pair[1], "--threshold", str(args.threshold)]
        status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
        if status not in (0, EXIT_SLOWER):
            raise SystemExit(f"compare exited {status}")
        return status == EXIT_SLOWER

    return sum(map(is_alarm, pairs))


def medians_by_id(reports: list[Path]) -> dict[str, list[float]]:
    medians = collections.defaultdict(list)
    for report in reports:
        for result in json.loads(report.read_text())["results"]:
            medians[result["id"]].append(result["timing"]["median_us"])
    return medians


def summarize(args: argparse.Namespace) -> None:
    folder = args.folder
    plain, slowed = sorted(folder.glob("plain-*.json")), sorted(folder.glob("slowed-*.json"))
    if len(plain) <= args.baselines or not slowed:
        raise SystemExit("too few runs to compare: raise --seconds")
    slowed_medians = medians_by_id(slowed)
    print(f"{'time (us)':>10} {'drift':>7} {'slowed by':>10}  id")
    for name, times in medians_by_id(plain).items():
        drift = statistics.stdev(map(math.log, times))
        slowdown = statistics.median(slowed_medians[name]) / statistics.median(times) - 1
        print(f"{statistics.median(times):10.2f} {drift:7.2%} {slowdown:10.1%}  {name}")

    baselines = [plain[i : i + args.baselines] for i in range(0, len(plain) - args.baselines + 1, args.baselines)]
    unchanged = [(baseline, run) for baseline in baselines for run in plain if run not in baseline]
    changed = list(itertools.product(baselines, slowed))
    print(f"false alarms: {count_alarms(args, unchanged)} of {len(unchanged)} pairs of {len(plain)} runs")
    print(f"caught: {count_alarms(args, changed)} of {len(changed)} pairs with one of {len(slowed)} slowed runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to fmha-bench.", allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="where the reports go")
    parser.add_argument("--config", default="ci-gate")
    parser.add_argument("--seconds", type=float, default=300, help="start no run after this long; 0 only summarizes")
    parser.add_argument("--slowdown", type=float, default=5, help="in percent")
    parser.add_argument("--threshold", type=float, default=3, help="in percent")
    parser.add_argument("--baselines", type=int, default=1, help="the runs in one baseline")
    parser.add_argument("--program", type=Path, default=ROOT / "build/fmha-bench")
    args, run_flags = parser.parse_known_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    record(args, run_flags)
    summarize(args)


if __name__ == "__main__":
    main()
