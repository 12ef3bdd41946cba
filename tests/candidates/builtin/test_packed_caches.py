"""The built-in kernels on random problems with DeepSeek's caches and NVFP4."""

import json
import random
from pathlib import Path

import pytest
from support.program import statuses

CACHES = [
    {"kv_dtype": "deepseek-v3.2", "hd": 576},
    {"kv_dtype": "deepseek-v4", "hd": 512},
    {"kv_dtype": "deepseek-v4.1", "hd": 512},
    {"kv_dtype": "deepseek-v4.1-fp4", "hd": 512},
]


def random_nvfp4(rng):
    hd, hdv = rng.choice(((64, 64), (128, 128), (192, 128), (256, 256)))
    sizes = {"hd": hd, "hdv": hdv, "kv_heads": 2, "heads": rng.choice((2, 8, 14, 64))}
    return sizes | {"kv_dtype": "nvfp4", "dtype": rng.choice(("bf16", "fp16")), "shared_kv": False}


def random_case(rng, is_nvfp4):
    case = random_nvfp4(rng) if is_nvfp4 else rng.choice(CACHES) | {"heads": rng.choice((1, 5, 16, 64, 70))}
    case["sinks"] = rng.random() < 0.5
    case |= {"mask": rng.choice(("none", "causal")), "page_size": rng.choice(("off", 1, 7, 64, 256))}
    if rng.random() < 0.3:
        case |= {"q_lens": [rng.randint(1, 3), 0, 1], "kv_lens": [rng.randint(1, 300), 9, rng.choice((0, 64))]}
    else:
        case |= {"batch": rng.randint(1, 2), "sq": rng.randint(1, 3), "sk": rng.randint(1, 400)}
    if case["mask"] == "causal" and rng.random() < 0.4:
        case["window"] = rng.randint(1, 130)
    if rng.random() < (0.2 if is_nvfp4 else 0.8):
        case["topk"] = rng.choice((64, 128, rng.randint(1, 200)))
    if "topk" in case and not is_nvfp4 and rng.random() < 0.7:
        case |= {"extra_sk": rng.randint(1, 400), "extra_topk": rng.choice((64, rng.randint(1, 200)))}
        if case["page_size"] != "off":
            case["extra_page_size"] = rng.choice((2, 61, 64))
        if case["kv_dtype"] == "deepseek-v4.1":
            case["extra_kv_dtype"] = "deepseek-v4.1-fp4"
    return case


@pytest.mark.long
@pytest.mark.parametrize(
    ("device", "kernel", "count"),
    [
        ("sm80", "sm80-attention", 12),
        ("sm90", "sm90-decode", 12),
        ("sm90", "sm90-latent", 30),
        ("sm100", "sm100-latent", 20),
        ("sm103", "sm100-latent", 6),
    ],
)
def test_random_problems_pass_in_strict_mode_with_no_spill(bench, device, kernel, count):
    rng = random.Random(f"{device} {kernel}")
    cases = [random_case(rng, is_nvfp4=i % 3 == 0 and kernel != "sm90-latent") for i in range(count)]
    Path("cases.json").write_text(json.dumps({"kv_heads": 1, "hdv": 512, "shared_kv": True, "cases": cases}))
    flags = ("--device", f"sim:{device}", "--kernel", kernel, "--hazards", "strict", "--schedules", 3)
    results = bench.results("cases.json", *flags)
    assert set(statuses(results)) == {"pass"}
    assert [result["id"] for result in results if result["counters"]["spill_bytes"] > 0] == []
