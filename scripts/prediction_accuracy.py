#!/usr/bin/env python3
"""Predict the recorded H100 times again, and print the errors that docs/prediction.md gives.

The times of kernels that are not ours come with their predictions, since their sources are not in this project.
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
OUR_TIMES = ROOT / "tests/prediction/our-times.jsonl"
OTHER_TIMES = ROOT / "tests/prediction/other-times.csv"
COLOURS = {
    "ours": "#2f6fd0",
    "Triton": "#d9730d",
    "CUTLASS": "#2a9d5c",
    "Gluon": "#d9730d",
    "FlashAttention-4": "#a346c2",
}


@dataclass
class Point:
    card: str
    author: str
    use: str  # "fit" or "test"
    measured_us: float
    predicted_us: float
    shape: int | None = None  # shared by the tunings of one problem

    @property
    def error(self) -> float:
        return abs(self.predicted_us / self.measured_us - 1)


def our_rows() -> list[dict[str, Any]]:
    return [json.loads(line) for line in OUR_TIMES.read_text().splitlines()]


def predict(program: Path, rows: list[dict[str, Any]]) -> list[Point]:
    with tempfile.TemporaryDirectory() as folder:
        config, report = Path(folder, "cases.json"), Path(folder, "report.json")
        config.write_text(json.dumps({"cases": [row["case"] for row in rows]}))
        flags = ["--device", "sim:sm90", "--predict-only", "--jobs", "2", "--json", str(report)]
        subprocess.run([program, config, *flags], check=True, stdout=subprocess.DEVNULL)
        results = sorted(json.loads(report.read_text())["results"], key=lambda result: result["request"]["position"])
    return [
        Point("H100", "ours", row["use"], row["time_us"], result["prediction"]["time_us"], row.get("shape"))
        for row, result in zip(rows, results, strict=True)
    ]


def other_points() -> list[Point]:
    with OTHER_TIMES.open() as file:
        return [
            Point(row["card"], row["author"], row["use"], float(row["measured_us"]), float(row["predicted_us"]))
            for row in csv.DictReader(file)
        ]


def regrets(points: list[Point]) -> list[float]:
    """For each shape, the time of the tuning with the best prediction over the best time."""
    shapes = defaultdict(list)
    for point in points:
        if point.shape is not None:
            shapes[point.shape].append(point)
    return [
        min(tunings, key=lambda one: one.predicted_us).measured_us / min(one.measured_us for one in tunings)
        for tunings in shapes.values()
    ]


def print_errors(points: list[Point]) -> None:
    groups = defaultdict(list)
    for point in points:
        groups[point.card, "ours" if point.author == "ours" else "others'", point.use].append(point.error)
    for key, errors in groups.items():
        ninth = sorted(errors)[math.ceil(0.9 * len(errors)) - 1]
        print(
            *key,
            f"{len(errors)} points: median {statistics.median(errors):.1%},",
            f"nine in ten {ninth:.1%},",
            f"worst {max(errors):.1%}",
        )
    if ratios := regrets(points):
        print(
            f"{len(ratios)} shapes: the best prediction's time is {statistics.geometric_mean(ratios):.3f} of the best,",
            f"at worst {max(ratios):.3f}",
        )


def panel(card: str, points: list[Point], left: int) -> str:
    size, top, decades = 330, 30, 4

    def x(time_us: float) -> float:
        return round(left + size * math.log10(time_us) / decades, 1)

    def y(time_us: float) -> float:
        return round(top + size - size * math.log10(time_us) / decades, 1)

    parts = [
        f'<text x="{left}" y="{top - 12}" font-weight="bold">'
        f"{card}: predicted (up) against measured (right), in µs</text>"
    ]
    for tick in (10**decade for decade in range(decades + 1)):
        parts += [
            f'<path d="M{x(tick)} {top}v{size}M{left} {y(tick)}h{size}" stroke="#ddd"/>',
            f'<text x="{x(tick)}" y="{top + size + 15}" text-anchor="middle">{tick}</text>',
            f'<text x="{left - 5}" y="{y(tick) + 4}" text-anchor="end">{tick}</text>',
        ]
    parts.append(f'<path d="M{left} {top + size}l{size} {-size}" stroke="#888"/>')
    for point in points:
        parts.append(
            f'<circle cx="{x(point.measured_us)}" cy="{y(point.predicted_us)}" r="2.2" '
            f'fill="{COLOURS[point.author]}" opacity="0.7"/>'
        )
    for row, author in enumerate(dict.fromkeys(point.author for point in points)):
        parts.append(f'<text x="{left + 10}" y="{top + 18 + 15 * row}" fill="{COLOURS[author]}">● {author}</text>')
    return "\n".join(parts)


def plot(points: list[Point]) -> str:
    panels = [
        panel(card, [point for point in points if point.card == card and point.use == "test"], left)
        for card, left in (("H100", 50), ("B200", 450))
    ]
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 810 390" font-family="sans-serif" font-size="11">'
    return "\n".join([head, '<rect width="810" height="390" fill="white"/>', *panels, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/fmha-bench")
    parser.add_argument("--plot", type=Path, help="write the chart of docs/prediction.md there")
    arguments = parser.parse_args()
    points = predict(arguments.program, [row for row in our_rows() if row["use"] == "test"]) + other_points()
    print_errors(points)
    if arguments.plot:
        arguments.plot.write_text(plot(points))


if __name__ == "__main__":
    main()
