"""The backward kernels are right on the simulator, and the check finds and names what is planted in them."""

import json
import shutil
from pathlib import Path

import pytest
from support.program import ROOT, statuses
from support.random_cases import random_cases, write_cases

SM90 = ("--op", "backward", "--device", "sim:sm90")


@pytest.mark.parametrize(
    "shape",
    [
        "--hd 128 --sq 200 --sk 300 --heads 2 --kv-heads 1 --causal",
        "--hd 40 --q-lens 260,0,3,70 --kv-lens 140,5,0,270 --causal --window 150 --softcap 5 --sinks --dtype fp16",
        pytest.param("--hd 40 --sq 300 --sk 20 --mask causal-top-left --window 9", marks=pytest.mark.long),
    ],
)
def test_both_kernels_repeat_themselves(bench, shape):
    results = bench.results(*SM90, *shape.split(), "--kernel", "sm90-backward,sm80-backward", "--deterministic")
    assert statuses(results) == ["pass", "pass"]
    for result in results:
        assert result["check"]["repeatable"]
        assert [finding for finding in result["findings"] if finding["kind"] != "spill"] == []


WIDE = {"hd": 136, "hdv": 72, "heads": 4, "kv_heads": 2}
# Each takes another path: whole tiles, split ones, rounds that cut a head, a window over a group,
# last turns that are deferred, a group whose split tiles are shared out, and a launch that writes dQ.
PLANS = {
    "wide": (
        "sm90",
        WIDE | {"q_lens": [130, 0, 3], "kv_lens": [140, 5, 70], "mask": "causal", "tuning": {"splits": 1}},
    ),
    "pairs": ("sm100", {"hd": 40, "sq": 200, "sk": 300, "heads": 2, "kv_heads": 1, "mask": "causal", "window": 150}),
    "wide rounds": ("sm90", WIDE | {"sq": 600, "sk": 700, "mask": "causal", "tuning": {"round_mib": 1, "splits": 3}}),
    "pair rounds": ("sm100", WIDE | {"sq": 600, "sk": 700, "mask": "causal", "tuning": {"round_mib": 1, "splits": 3}}),
    "head by head": (
        "sm90",
        {"hd": 88, "seqlen": 520, "heads": 3, "kv_heads": 1, "mask": "causal", "window": 200, "tuning": {"splits": 2}},
    ),
    "shared group": (
        "sm90",
        {"hd": 96, "sq": 300, "sk": 520, "heads": 4, "kv_heads": 1, "mask": "causal-top-left"}
        | {"tuning": {"group_splits": 2, "splits": 2}},
    ),
    "dq pass": ("sm90", {"hd": 80, "seqlen": 800}),
    "deferred": ("sm90", {"hd": 16, "seqlen": 512, "heads": 140, "mask": "causal"}),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in ("wide", "pairs") else pytest.mark.long) for name in PLANS]
)
def test_every_kind_of_plan_is_right(bench, name):
    arch, case = PLANS[name]
    Path("case.json").write_text(json.dumps({"op": "backward", "cases": [case]}))
    [result] = bench.results("case.json", "--device", f"sim:{arch}", "--inputs", "gauss", "--no-timing")
    assert (result["kernel"], result["status"], result["findings"]) == (f"{arch}-backward", "pass", [])


def test_the_stored_ds_of_a_long_sequence_is_bounded(bench):
    flags = ("--op", "backward", "--device", "sim:sm100", "--hd", 128, "--heads", 32, "--kv-heads", 2, "--dry-run")
    assert "round_mib=8192" in bench(*flags, "--seqlen", "32k").stdout
    assert (
        "raise the tuning"
        in bench(*flags, "--seqlen", "128k", "--tuning", "round_mib=1", "--kernel", "sm100-backward").stdout
    )


def test_a_dump_is_checked_and_loaded_again(bench):
    bench(*SM90, "--hd", 16, "--seqlen", 20, "--sinks", "--causal", "--dump", "a.safetensors")
    forward, backward = bench.results("check", "a.safetensors")
    assert (forward["problem"]["op"], backward["problem"]["op"]) == ("forward", "backward")
    assert set(backward["check"]["comparisons"][0]["gradient_ratios"]) == {"dq", "dk", "dv", "dsinks"}
    assert statuses(bench.results("check", "a.safetensors", "--mask", "none", status=1)) == ["fail", "fail"]
    assert statuses(bench.results(*SM90, "--load", "a.safetensors")) == ["pass"]


def test_all_patterns_are_those_that_the_backward_pass_has(bench):
    [result] = bench.results(*SM90, "--hd", 16, "--seqlen", 20, "--inputs", "all", "--no-timing")
    assert result["status"] == "pass"
    assert "is not for the backward pass" in bench(*SM90, "--inputs", "huge", status=2).stderr


def test_an_export_keeps_its_dependent_launches(bench):
    bench("export", "copy", *SM90, "--seqlen", 300, "--kernel", "sm90-backward", "--tuning", "dq_pass=1")
    launches = json.loads(Path("copy/sm90-backward.json").read_text())["launches"]
    assert [launch.get("dependent", False) for launch in launches] == [False, True, True]


def test_what_only_inference_has_is_refused(bench):
    assert "does not take a paged cache" in bench(*SM90, "--page-size", 16, status=2).stderr
    assert "--op backward" in bench("--deterministic", status=2).stderr


@pytest.mark.long
@pytest.mark.parametrize(("kernel", "arch"), [("sm80-backward", 90), ("sm90-backward", 90), ("sm100-backward", 100)])
def test_random_problems(bench, kernel, arch):
    cases = random_cases(100, "--features", "--backward", "--longest", 300)
    few = [case | {"heads": min(case["heads"], 2 * case["kv_heads"])} for case in cases]
    flags = ("--device", f"sim:sm{arch}", "--kernel", kernel, "--hazards", "strict", "--no-timing")
    results = bench.results(write_cases(few), *flags)
    assert statuses(results) == ["pass"] * 100
    assert arch == 90 or [result["id"] for result in results if result["counters"]["spill_bytes"] > 0] == []


PLAIN, FAST = "sm80/backward.cu", "sm90/backward/consumer.cuh"
PAIR, PREPARE, SUMS = "attention/backward/gradients.cuh", "attention/backward/prepare.cu", "sm90/backward/dq_sums.cuh"
VISIBLE = "key >= band.key_begin(query) && key < band.key_end(query)"
# The file, the text and what replaces it, the flags, and the cause.
FAULTS = {
    "d left out": (PREPARE, "kHalfBytes, d)", "kHalfBytes, 0.f)", "", "no-d"),
    "d added": (PREPARE, "kHalfBytes, d)", "kHalfBytes, -d)", "", "d-sign"),
    "d of other rows": (
        PREPARE,
        "stats + RowStats::kHalfBytes, d",
        "(stats ^ 4) + RowStats::kHalfBytes, d",
        "",
        "wrong-d",
    ),
    "d over half the columns": (PREPARE, "distance < kRowLanes", "distance < kRowLanes / 2", "", "wrong-d"),
    "lse in base 2": (PREPARE, "-lse[row] * kLog2E", "-lse[row]", "", "lse-base"),
    "dq not scaled": (SUMS, "dq, params.common.scale", "dq, 1.f", "", "no-scale"),
    "dk not scaled": (FAST, "dk_, params_.common.scale", "dk_, 1.f", "", "no-scale"),
    "dv scaled": (FAST, "dv_, 1)", "dv_, params_.common.scale)", "", "extra-scale"),
    "sums not cleared": (
        SUMS,
        "if (!kHasDqPass && turn.number() == 0)",
        "if (false)",
        "",
        "not-finite",
    ),
    "sums overwritten": (
        SUMS,
        "if (!kHasDqPass && turn.number() == 0)",
        "if (true)",
        "",
        "lost-tile",
    ),
    "sums not loaded": (SUMS, "dq[i + j] += earlier[j]", "dq[i + j] += 0 * earlier[j]", "", "one-tile"),
    "group not summed": (PLAIN, "kOwnsKeys ? params.group : 1", "1", "--heads 4 --kv-heads 2", "group-not-summed"),
    "no mask for keys": (PLAIN, VISIBLE, f"kOwnsKeys || ({VISIBLE})", "--causal --seqlen 64", "no-mask"),
    "no mask for queries": (PLAIN, VISIBLE, f"!kOwnsKeys || ({VISIBLE})", "--causal --seqlen 64", "no-mask"),
    "mask off by one": (
        PLAIN,
        "key < band.key_end(query)",
        "key < band.key_end(query) - 1",
        "--causal",
        "mask-off-by-one",
    ),
    "window off by one": (
        PLAIN,
        "key >= band.key_begin(query)",
        "key >= band.key_begin(query + 1)",
        "--causal --window 50",
        "window-off-by-one",
    ),
    "tail not masked": (
        "sm90/backward/pairs.cuh",
        "key < band.keys ? band.query_begin",
        "true ? band.query_begin",
        "",
        "not-finite",
    ),
    "last query tile lost": (PLAIN, "first < end;", "first < end - (kOwnsKeys ? 64 : 0);", "", "lost-tile"),
    "first key tile lost": (
        PLAIN,
        "= begin / kOtherRows * kOtherRows",
        "= begin + (kOwnsKeys ? 0 : 64)",
        "",
        "lost-tile",
    ),
    "softcap's derivative": (PAIR, "p * fmaxf(fmaf(-score, score, 1), 0)", "p", "--softcap 5", "no-softcap-derivative"),
    "sink's gradient negated": ("attention/backward/sinks.cu", "sum -=", "sum +=", "--sinks", "one-factor"),
    "sink left out of p": (
        PREPARE,
        "-lse[row] * kLog2E",
        "-lg2(ex2(lse[row] * kLog2E) - ex2(load_global_float(params.sinks + 4 * head) * kLog2E))",
        "--sinks",
        "no-sink",
    ),
}
QUICK_FAULTS = ("d of other rows", "group not summed", "last query tile lost")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK_FAULTS else pytest.mark.long) for name in FAULTS]
)
def test_a_planted_fault_is_named(bench, tmp_path, name):
    file, text, replacement, flags, cause = FAULTS[name]
    edited = shutil.copytree(ROOT / "kernels", tmp_path / "kernels") / file
    assert edited.read_text().count(text) == 1
    edited.write_text(edited.read_text().replace(text, replacement))
    kernel = "sm90-backward" if file.startswith("sm90") else "sm80-backward"
    length = [] if "--seqlen" in flags else ["--seqlen", 300]
    [result] = bench.results(*SM90, *length, *flags.split(), "--kernel", kernel, "--kernel-dir", "kernels", status=1)
    assert (result["status"], result["check"]["diagnosis"]["cause"]) == ("fail", cause)
