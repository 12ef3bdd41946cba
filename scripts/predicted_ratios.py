#!/usr/bin/env python3
"""Turn reports of the blackwell-prefill config into the table of docs/performance.md.

A ratio is the peer's predicted time over the built-in kernel's. The two may be in different reports.
"""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

Row = tuple[int, int, str, str]  # the head dims, the type and the mask


def read_times(paths: list[Path], kernel: str) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """The problem and the prediction of each of a kernel's results."""
    times = {}
    for path in paths:
        for result in json.loads(path.read_text())["results"]:
            if result["kernel"] != kernel:
                continue
            if not result["prediction"]:
                raise SystemExit(f"{path}: {result['id']} has no prediction ({result['status']})")
            times[json.dumps(result["problem"])] = (result["problem"], result["prediction"])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reports", type=Path, nargs="+")
    parser.add_argument("--kernel", default="sm100-prefill")
    parser.add_argument("--peer", default="fa4")
    args = parser.parse_args()
    ours, theirs = read_times(args.reports, args.kernel), read_times(args.reports, args.peer)
    if not ours or ours.keys() != theirs.keys():
        raise SystemExit(f"the reports must have {args.kernel} and {args.peer} on the same problems")

    rows: dict[Row, dict[int, str]] = {}
    ratios = []
    for key, (problem, own) in ours.items():
        peer = theirs[key][1]
        if any(own[condition] != peer[condition] for condition in ("model", "cache", "duty")):
            raise SystemExit("both kernels need the same model, --cache and --duty")
        ratios.append(peer["time_us"] / own["time_us"])
        cells = rows.setdefault((problem["hd"], problem["hdv"], problem["dtype"], problem["mask"]), {})
        if problem["sk"] in cells:
            raise SystemExit(f"two problems with head dim {problem['hd']} and {problem['sk']} keys need the same cell")
        cells[problem["sk"]] = f"{ratios[-1]:.2f} ({own['time_us']:.0f} µs)"

    lengths = sorted({keys for cells in rows.values() for keys in cells})
    print("| Head dim | Type | Mask |", " | ".join(f"{keys} keys" for keys in lengths), "|")
    print("|---" * (3 + len(lengths)) + "|")
    for (hd, hdv, dtype, mask), cells in rows.items():
        dims = hd if hd == hdv else f"{hd}/{hdv}"
        print(f"| {dims} | {dtype} | {mask} |", " | ".join(cells.get(keys, "") for keys in lengths), "|")
    print(
        f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}, and the lowest ratio is {min(ratios):.2f}."
    )


if __name__ == "__main__":
    main()
