"""Each entry of the H100's table, with the whole tuning that it has at full size, on a problem cut down to simulate."""

import json
import re

from support.program import ROOT

ENTRIES = json.loads((ROOT / "configs/tuning/h100.json").read_text())["entries"]
PROBLEM_ID = re.compile(r"b\d+-h(\d+)-kv(\d+)-sq(\d+)-sk\d+-hd(\d+)(?:-hdv(\d+))?-(\w+)(-causal)?")


def planned_tunings(bench):
    tunings = {}
    for suite in ("latency", "prefill", "decode", "fp8", "mla"):
        listing = bench(f"peers-{suite}", "--kernel", "auto", "--device", "sim:sm90", "--dry-run").stdout
        for name, *axes in map(str.split, listing.splitlines()[1:]):
            tunings[name] = {axis: int(value) for axis, value in (pair.split("=") for pair in axes)}
    return tunings


def short_case(problem_id, kernel, tuning):
    heads, kv_heads, sq, hd, hdv, dtype, causal = PROBLEM_ID.fullmatch(problem_id).groups()
    flags = {axis: tuning.pop(axis) for axis in ("tile_m", "tile_n", "stages", "splits")}
    return flags | {
        "kernel": kernel,
        "tuning": tuning,
        "heads": int(heads) // int(kv_heads),
        "kv_heads": 1,
        "sq": min(int(sq), 200),
        "sk": 2200 if dtype == "fp8" else 400,  # fp8: more than one run in each part
        "hd": int(hd),
        "hdv": int(hdv or hd),
        "dtype": dtype,
        "mask": "causal" if causal else "none",
    }


def test_every_tuned_variant_applies_and_runs_clean_on_every_pattern(bench, tmp_path):
    tunings = planned_tunings(bench)
    cases = {}  # entries that differ only in their lengths become one case
    for problem_id, entry in ENTRIES.items():
        tuning = tunings[f"{problem_id}.{entry['kernel']}"]
        assert entry["tuning"].items() <= tuning.items(), f"the planner passes over the entry for {problem_id}"
        case = short_case(problem_id, entry["kernel"], tuning)
        cases[str(case)] = case
    (tmp_path / "cases.json").write_text(json.dumps({"cases": list(cases.values())}))
    results = bench.results("cases.json", "--device", "sim:sm90", "--inputs", "all", "--schedules", 2)
    assert [(result["status"], result["findings"]) for result in results] == [("pass", [])] * len(cases)
