#!/usr/bin/env python3
"""Time the simulator against NumPy's fp64 attention on the same cores, at 2048 x 2048 tokens and head dim 128.

It needs a build with tests, for the program sim_benchmark. Each figure is the best of the repeats.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
TOKENS = 2048
HEAD_DIM = 128
HEADS = 4
MIB = 1 << 20
LARGEST_RATIO = 10


def numpy_seconds() -> float:
    q, k, v = np.random.default_rng(0).standard_normal((3, HEADS, TOKENS, HEAD_DIM))
    start = time.perf_counter()
    for head in range(HEADS):
        scores = q[head] / np.sqrt(HEAD_DIM) @ k[head].T
        scores -= scores.max(axis=1, keepdims=True)
        np.exp(scores, out=scores)
        output = scores @ v[head]
        output /= scores.sum(axis=1, keepdims=True)
    return time.perf_counter() - start


def simulate(program: Path, heads: int) -> dict[str, float]:
    run: dict[str, float] = json.loads(subprocess.run([program, str(heads)], check=True, capture_output=True).stdout)
    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    program = arguments.build / "tests/sim/sim_benchmark"
    if not program.exists():
        parser.error(f"there is no {program}: run scripts/setup.sh --tests")

    runs = {
        heads: min((simulate(program, heads) for _ in range(arguments.repeats)), key=lambda run: run["seconds"])
        for heads in (HEADS, 10 * HEADS)
    }
    baseline = min(numpy_seconds() for _ in range(arguments.repeats))
    print(f"NumPy, {HEADS} heads: {baseline:.3f} s")
    for heads, run in runs.items():
        beyond = (run["peak_bytes"] - run["tensor_bytes"]) / MIB
        print(f"simulator, {heads} heads: {run['seconds']:.3f} s, {beyond:.0f} MiB beyond the tensors")
    ratio = runs[HEADS]["seconds"] / baseline
    print(f"simulator / NumPy: {ratio:.1f}")
    print(f"{10 * HEADS} heads / {HEADS} heads: {runs[10 * HEADS]['seconds'] / runs[HEADS]['seconds']:.1f}")
    return 0 if ratio <= LARGEST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
