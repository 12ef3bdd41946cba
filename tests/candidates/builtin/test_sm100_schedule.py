import itertools
import json
from pathlib import Path

import pytest

LENGTH = 512
KERNEL = ("--device", "sim:sm100", "--kernel", "sm100-prefill", "--hd", 128)
PREFILL = (*KERNEL, "--seqlen", LENGTH, "--tile-m", 256, "--splits", 1, "--tuning", "cluster=1")
SCORES = LENGTH * LENGTH


@pytest.mark.parametrize(("dtype", "p_bytes"), [("bf16", 2), ("fp8", 1)])
def test_a_step_is_repeated_only_if_p_would_overflow(bench, dtype, p_bytes):
    calm, flat, steep = (
        bench.results(*PREFILL, "--dtype", dtype, "--inputs", inputs)[0]["counters"]
        for inputs in ("gauss", "flat", "rising")
    )
    assert calm["tmem_write_bytes"] == flat["tmem_write_bytes"] == p_bytes * SCORES
    assert steep["tmem_write_bytes"] > p_bytes * SCORES
    assert calm["ex2"] < 0.7 * SCORES < steep["ex2"]


def test_a_subtile_leaves_out_the_kv_tiles_that_it_does_not_see(bench):
    (causal,) = bench.results(*PREFILL, "--causal", "--inputs", "gauss")
    (band,) = bench.results(*PREFILL, "--causal", "--window", 100, "--inputs", "gauss")
    step_flops = 4 * 128**3
    assert causal["counters"]["mma_flops"] == (1 + 2 + 3 + 4) * step_flops
    assert band["counters"]["mma_flops"] == (1 + 2 + 2 + 2) * step_flops


@pytest.mark.long
@pytest.mark.parametrize("bias", [(), ("--alibi",)])
def test_a_subtile_leaves_out_the_kv_tiles_that_a_mask_hides(bench, bias):
    flags = (*PREFILL, *bias, "--inputs", "gauss", "--no-timing")
    (result,) = bench.results(*flags, "--mask-expr", "key / 128 == query / 128 || key < 128 && query < 128 + 128")
    assert result["counters"]["mma_flops"] == (1 + 2 + 1 + 1) * 4 * 128**3


@pytest.mark.long
def test_a_causal_bias_by_distance_repeats_no_step(bench):
    flags = (*PREFILL, "--causal", "--heads", 8, "--kv-heads", 8, "--inputs", "gauss", "--no-timing")
    (plain,), (biased,) = bench.results(*flags), bench.results(*flags, "--alibi")
    assert biased["counters"]["tmem_read_bytes"] == plain["counters"]["tmem_read_bytes"]


def test_few_tiles_are_split_over_the_card(bench):
    few = (*KERNEL, "--sq", 128, "--sk", "8k", "--heads", 2, "--kv-heads", 1, "--predict-only")
    (chosen,), (whole,) = bench.results(*few), bench.results(*few, "--splits", 1)
    assert chosen["prediction"]["time_us"] < whole["prediction"]["time_us"] / 2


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
