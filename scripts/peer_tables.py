#!/usr/bin/env python3
"""Turn reports of the peers-* suites into the tables and the chart of docs/performance.md.

Each report is one group, named after its file. A ratio is the faster peer's time over the built-in kernel's.
"""

import argparse
import html
import json
import math
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEERS = {"cudnn": "cuDNN", "fa3": "FA3"}


@dataclass
class Race:
    problem: dict[str, Any]
    ours: dict[str, float]
    peer_us: dict[str, float]

    @property
    def ratio(self) -> float:
        return min(self.peer_us.values()) / self.ours["median_us"]


def read_races(path: Path) -> list[Race]:
    timings: dict[str, dict[str, Any]] = {}
    report = json.loads(path.read_text())
    if not report["summary"]["complete"]:
        print(f"{path}: the run did not finish, so some shapes are missing", file=sys.stderr)
    for result in report["results"]:
        if result["status"] == "unsupported":
            continue
        if result["status"] != "pass" or not result["timing"]:
            raise SystemExit(f"{path}: {result['id']} has no time ({result['status']}); run it again on a GPU")
        kernel = result["kernel"] if result["kernel"] in PEERS else "ours"
        by_kernel = timings.setdefault(json.dumps(result["problem"]), {})
        if kernel in by_kernel:
            raise SystemExit(f"{path}: {result['id']} is one kernel too many; race only auto, {', '.join(PEERS)}")
        by_kernel[kernel] = result["timing"]
    races = []
    for problem, by_kernel in timings.items():
        peer_us = {peer: by_kernel[peer]["median_us"] for peer in PEERS if peer in by_kernel}
        if "ours" not in by_kernel or not peer_us:
            raise SystemExit(f"{path}: {problem} needs both a built-in kernel and one of {', '.join(PEERS)}")
        races.append(Race(json.loads(problem), by_kernel["ours"], peer_us))
    return races


def mean_ratio(races: list[Race]) -> float:
    return statistics.geometric_mean(race.ratio for race in races)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def row_of(race: Race) -> list[str]:
    p = race.problem
    head_dim = str(p["hd"]) if p["hd"] == p["hdv"] else f"{p['hd']}/{p['hdv']}"
    rate = f"{race.ours['tflops']:.0f} TFLOP/s" if p["sq"] > 1 else f"{race.ours['gbps']:.0f} GB/s"
    shape = [str(p["batch"]), f"{p['sq']} x {p['sk']}", f"{p['heads']}/{p['kv_heads']}", head_dim, p["mask"]]
    peers = [f"{race.peer_us[peer]:.4g}" if peer in race.peer_us else "" for peer in PEERS]
    return [*shape, rate, f"{race.ours['median_us']:.4g}", *peers, f"{race.ratio:.2f}"]


def tables(groups: dict[str, list[Race]]) -> str:
    summary = [
        [name, str(len(races)), f"{mean_ratio(races):.3f}", f"{min(race.ratio for race in races):.2f}"]
        for name, races in groups.items()
    ]
    header = ["Batch", "Queries x keys", "Heads/KV", "hd", "Mask", "Rate", "us", *PEERS.values(), "Ratio"]
    sections = [f"## {name}\n\n{markdown(header, [row_of(race) for race in races])}" for name, races in groups.items()]
    return "\n\n".join([markdown(["Group", "Shapes", "Geometric mean", "Lowest"], summary), *sections])


def chart(groups: dict[str, list[Race]], title: str) -> str:
    """A dot for each shape and a bar for each group's mean, on a logarithmic axis."""
    width, left, right, top, pitch = 720, 130, 70, 44, 32
    bottom = top + pitch * len(groups)
    ratios = [race.ratio for races in groups.values() for race in races]
    low, high = min(0.9, *ratios) / 1.02, max(1.5, *ratios) * 1.02

    def x_of(ratio: float) -> str:
        return f"{left + (width - left - right) * math.log(ratio / low) / math.log(high / low):.1f}"

    def text(x: str | int, y: int, words: str, anchor: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    def upright(x: str, y1: int, y2: int, colour: str, thickness: int) -> str:
        return f'<path d="M{x} {y1}V{y2}" stroke="{colour}" stroke-width="{thickness}"/>'

    marks = ['<rect width="100%" height="100%" fill="white"/>', text(width // 2, 24, title, "middle")]
    for tick in (tick for tick in (0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 4) if low <= tick <= high):
        marks.append(upright(x_of(tick), top, bottom, "#333" if tick == 1 else "#ddd", 1))
        marks.append(text(x_of(tick), bottom + 18, f"{tick}x", "middle"))
    for index, (name, races) in enumerate(groups.items()):
        y, mean = top + pitch * index + pitch // 2, mean_ratio(races)
        marks += [f'<circle cx="{x_of(race.ratio)}" cy="{y}" r="4" fill="#1f77b4" opacity="0.5"/>' for race in races]
        marks.append(upright(x_of(mean), y - 11, y + 11, "#d62728", 2))
        marks += [text(left - 12, y + 5, name, "end"), text(width - 12, y + 5, f"{mean:.2f}x", "end")]
    size = f'width="{width}" height="{bottom + 30}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([opening, *marks, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    parser.add_argument("--title", default="Speed over the faster of cuDNN and FlashAttention-3; a dot is a shape")
    arguments = parser.parse_args()
    groups = {path.stem: read_races(path) for path in arguments.reports}
    print(tables(groups))
    if arguments.chart:
        arguments.chart.write_text(chart(groups, arguments.title))


if __name__ == "__main__":
    main()
