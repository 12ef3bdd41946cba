import itertools
import json
from pathlib import Path

LENGTH = 512
PREFILL = ("--device", "sim:sm100", "--kernel", "sm100-prefill", "--hd", 128, "--seqlen", LENGTH)
SCORES = LENGTH * LENGTH


def test_rescales_are_skipped_and_some_exponentials_are_polynomials(bench):
    (calm,) = bench.results(*PREFILL, "--inputs", "gauss")
    (steep,) = bench.results(*PREFILL, "--inputs", "falling")
    probs_bytes = 2 * SCORES
    assert calm["counters"]["tmem_write_bytes"] == probs_bytes
    assert steep["counters"]["tmem_write_bytes"] > probs_bytes
    assert calm["counters"]["ex2"] < 0.8 * SCORES


def test_one_tiles_mmas_run_during_the_others_softmax(bench):
    bench.results(*PREFILL, "--inputs", "gauss", "--trace", "trace.json")
    events = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    cta = [event for event in events if event["pid"] == events[0]["pid"]]
    mmas = [(event["ts"], event["ts"] + event["dur"]) for event in cta if event["cat"] == "mma"]
    waits = sorted((e["ts"], e["ts"] + e["dur"]) for e in cta if e["cat"] == "wait" and e["args"]["warp"] == 0)

    # Warp 0's longest runs between waits are its exponentials. Its own tile has no MMA in flight then.
    runs = sorted(((before[1], after[0]) for before, after in itertools.pairwise(waits)), key=lambda r: r[0] - r[1])
    middles = [(begin + end) / 2 for begin, end in runs[: LENGTH // 128]]
    assert sum(any(begin <= middle <= end for begin, end in mmas) for middle in middles) >= 2
