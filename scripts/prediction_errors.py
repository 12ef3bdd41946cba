#!/usr/bin/env python3
"""Print the times of a report from a card beside the predictions for the same cases.

Example: scripts/prediction_errors.py measured.json predicted.json
"""

import argparse
import json
import statistics
from pathlib import Path


def times_in(report: Path, field: str, key: str) -> dict[str, float]:
    results = json.loads(report.read_text())["results"]
    return {result["id"]: result[field][key] for result in results if result.get(field)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measured", type=Path)
    parser.add_argument("predicted", type=Path, nargs="+", help="each gets a column")
    args = parser.parse_args()
    try:
        measured = times_in(args.measured, "timing", "median_us")
        columns = [times_in(path, "prediction", "time_us") for path in args.predicted]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"give reports that --json wrote: {error!r}")
    errors = [{case: column[case] / measured[case] - 1 for case in column if case in measured} for column in columns]
    for path, column in zip(args.predicted, errors, strict=True):
        if not column:
            parser.error(f"{path} predicts no case that {args.measured} has timed")

    print(f"{'measured us':>12}", *(f"{path.stem:>12}" for path in args.predicted), " case")
    for case, time_us in measured.items():
        if any(case in column for column in errors):
            cells = (f"{column[case]:+12.1%}" if case in column else " " * 12 for column in errors)
            print(f"{time_us:12.2f}", *cells, f" {case}")
    for name, summary in (("median", statistics.median), ("worst", max)):
        print(f"{name:>12}", *(f"{summary([abs(error) for error in column.values()]):12.1%}" for column in errors))


if __name__ == "__main__":
    main()
