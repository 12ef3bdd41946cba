"""sm100-mxfp8, and sm100-6warp whose pipeline it shares, on random problems."""

import json
import random
from pathlib import Path

import pytest
from support.program import statuses


def random_case(rng):
    kv_heads = rng.randint(1, 2)
    case = {"batch": rng.randint(1, 2), "kv_heads": kv_heads, "heads": kv_heads * rng.choice((1, 1, 3))}
    case |= {"sq": rng.choice((1, 128, rng.randint(1, 300))), "sk": rng.choice((128, 257, rng.randint(1, 600)))}
    case["hd"], case["hdv"] = rng.choice(((64, 64), (128, 128), (192, 128), (256, 256), (96, 80), (32, 192)))
    case["mask"] = rng.choice(("none", "causal", "causal-top-left"))
    if case["mask"] != "none" and rng.random() < 0.5:
        case["window"] = rng.randint(1, 200)
    return case | rng.choice(({}, {}, {"sinks": True, "softcap": 30}))


def random_plain_case(rng):
    case = random_case(rng) | {"dtype": rng.choice(("bf16", "fp16", "fp8"))}
    if "window" not in case and rng.random() < 0.3:
        case["v_layout"] = "transposed"
    return case | {"tuning": {"p_in_shared": int(case["hd"] <= 128 and case["hdv"] <= 128 and rng.random() < 0.4)}}


@pytest.mark.long
@pytest.mark.parametrize(("device", "count"), [("sm100", 100), ("sm103", 12)])
@pytest.mark.parametrize(
    ("flags", "draw"),
    [("--dtype mxfp8", random_case), ("--kernel sm100-6warp --inputs gauss,cliff", random_plain_case)],
    ids=["mxfp8", "6warp"],
)
def test_random_problems_pass_in_strict_mode_with_no_spill(bench, device, count, flags, draw):
    rng = random.Random(device)
    Path("cases.json").write_text(json.dumps({"cases": [draw(rng) for _ in range(count)]}))
    strictly = ("--device", f"sim:{device}", "--hazards", "strict", "--schedules", 3)
    results = bench.results("cases.json", *flags.split(), *strictly)
    assert set(statuses(results)) == {"pass"}
    assert [result["id"] for result in results if result["counters"]["spill_bytes"] > 0] == []
