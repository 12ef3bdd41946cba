import json
import math
import random
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from safetensors import deserialize
from support.program import ROOT
from support.tensor_files import write_tensors

LONGEST = 700


def test_a_first_key_far_above_the_rest_does_not_flush_them_in_fp8(bench):
    """Key 0 scores 2^14 times each of the others, and only they have values."""
    keys, hd, zero, one = 1024, 64, b"\x00", b"\x38"
    tensors = {"q": one * hd, "k": one * hd + zero * hd * (keys - 1), "v": zero * hd + one * hd * (keys - 1)}
    shaped = {name: ("F8_E4M3", [1, len(data) // hd, 1, hd], data) for name, data in tensors.items()}
    write_tensors("sink.safetensors", shaped)
    flags = ("--device", "sim:sm100", "--kernel", "sm100-prefill", "--splits", 1, "--scale", 14 * math.log(2) / hd)
    bench.results("--load", "sink.safetensors", *flags, "--dump", "out.safetensors")
    output = dict(deserialize(Path("out.safetensors").read_bytes()))["o"]["data"]
    (first,) = struct.unpack("<f", bytes(2) + output[:2])
    assert first == pytest.approx((keys - 1) / (2**14 + keys - 1), rel=0.01)


def test_predicted_ratios_divide_the_peers_time_by_ours(bench):
    flags = ("--device", "sim:sm100", "--seqlen", 256, "--predict-only")
    ours, peer = results = bench.results(*flags, "--kernel", "sm100-prefill,sm100-6warp")
    Path("race.json").write_text(json.dumps({"results": results}))
    script = [sys.executable, ROOT / "scripts/predicted_ratios.py", "race.json"]
    table = subprocess.check_output([*script, "--peer", "sm100-6warp"], text=True)
    assert f"| none | {peer['prediction']['time_us'] / ours['prediction']['time_us']:.2f} (" in table
    assert "on the same problems" in subprocess.run(script, capture_output=True, text=True, check=False).stderr


# What release 0.1.0 took at head dim 64, where more than 6 stages did not fit.
RELEASED_TUNINGS = {
    "tile_m": (128, 256),
    "tile_n": (128,),
    "poly_eighths": range(9),
    "stages": range(1, 7),
    "pack": (1, 2, 4, 8, 16, 32, 64),
    "section_mib": (0, 1024),
    "sms": (1, 3, 1024),
}


@pytest.mark.long
def test_every_released_tuning_value_is_used_and_passes(bench):
    """Each case takes the next value of every axis."""
    count = max(map(len, RELEASED_TUNINGS.values()))
    tunings = [{axis: values[i % len(values)] for axis, values in RELEASED_TUNINGS.items()} for i in range(count)]
    cases = [{"heads": t["pack"], "kv_heads": 1, "sq": 600 // t["pack"], "sk": 900, "tuning": t} for t in tunings]
    Path("cases.json").write_text(json.dumps({"hd": 64, "mask": "causal", "cases": cases}))
    flags = ("--device", "sim:sm100", "--kernel", "sm100-prefill", "--inputs", "gauss", "--no-timing")
    results = sorted(bench.results("cases.json", *flags), key=lambda result: result["tuning"]["poly_eighths"])
    for asked, result in zip(tunings, results, strict=True):
        assert result["status"] == "pass"
        assert result["tuning"].pop("sms") <= asked.pop("sms")
        assert asked.items() <= result["tuning"].items()


def test_p_in_shared_is_not_silently_ignored(bench):
    flags = ("--device", "sim:sm100", "--kernel", "sm100-prefill", "--tuning", "p_in_shared=1", "--dry-run")
    assert "sm100-prefill has no tuning 'p_in_shared'" in bench(*flags).stdout


def random_problem(rng: random.Random) -> dict[str, Any]:
    dtype = rng.choice(("bf16", "fp16", "fp8"))
    odd = rng.randrange(16, 257, 16) - (0 if dtype == "fp8" else rng.choice((0, 8)))
    hd, hdv = rng.choice(((64, 64), (128, 128), (128, 128), (192, 128), (256, 256), (odd, odd), (64, odd)))
    case: dict[str, Any] = {"dtype": dtype, "hd": hd, "hdv": hdv, "kv_heads": 1, "heads": rng.choice((1, 1, 2, 3, 4))}
    case |= {"mask": rng.choice(("none", "causal", "causal-top-left")), "sinks": rng.random() < 0.3}
    if rng.random() < 0.25:
        case |= {"q_lens": [rng.randint(1, 400), 0, 3], "kv_lens": [rng.randint(1, LONGEST), 9, rng.choice((0, 130))]}
    else:
        case |= {"sq": rng.randint(1, LONGEST // case["heads"]), "sk": rng.randint(1, LONGEST)}
    if case["mask"] != "none" and rng.random() < 0.4:
        case["window"] = rng.randint(1, 300)
    if rng.random() < 0.2:
        case["softcap"] = 30
    if rng.random() < 0.3:
        case["page_size"] = rng.choice((1, 6, 16, 64, 256))
    elif "sq" in case and "window" not in case and rng.random() < 0.3:
        case["v_layout"] = "transposed"
    if "v_layout" not in case and hdv <= hd and rng.random() < 0.2:
        case["shared_kv"] = True
    return case


def random_tuning(rng: random.Random, case: dict[str, Any]) -> dict[str, int]:
    """Few SMs, so that a CTA takes several tiles."""
    tuning = {"sms": rng.choice((2, 2, 4, 148)), "cluster": rng.choice((1, 2)), "splits": rng.choice((1, 1, 2, 5))}
    if case["hdv"] <= 128 and case["hd"] <= 192 and (case["dtype"] != "fp8" or "page_size" not in case):
        tuning["tile_m"] = rng.choice((128, 256, 256))
    rare = {"late_keys": rng.choice((0, 32, 64)), "stages": 1, "staged_panels": 0, "poly_eighths": rng.randint(0, 8)}
    return tuning | {axis: value for axis, value in rare.items() if rng.random() < 0.15}


@pytest.mark.long
@pytest.mark.parametrize(("device", "count"), [("sm100", 100), ("sm103", 12)])
def test_random_problems_pass_in_strict_mode_with_no_spill(bench, device, count):
    rng = random.Random(device)
    cases = [random_problem(rng) for _ in range(count)]
    Path("cases.json").write_text(
        json.dumps({"cases": [case | {"tuning": random_tuning(rng, case)} for case in cases]})
    )
    flags = ("--device", f"sim:{device}", "--kernel", "sm100-prefill", "--hazards", "strict", "--schedules", 3)
    results = bench.results("cases.json", *flags, "--no-timing", "--inputs", "gauss,rising,needles,cliff")
    assert len(results) == count
    assert {r["id"]: r["reason"] for r in results if r["status"] != "pass"} == {}
    # The planner never takes more than three eighths, and over half can spill.
    usual = [r for r in results if r["tuning"]["poly_eighths"] <= 4]
    assert {r["id"]: r["findings"] for r in usual if r["findings"]} == {}
