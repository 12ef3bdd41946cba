"""sm100-decode and the latent kernels on random problems and tunings."""

import random

import pytest
from support.program import statuses
from support.random_cases import random_cases, write_cases

pytestmark = pytest.mark.long


def random_lengths(rng, most_queries, most_keys):
    case = {"mask": rng.choice(("none", "causal", "causal")), "page_size": rng.choice(("off", "off", 1, 6, 16, 256))}
    if rng.random() < 0.3:
        queries = [rng.randint(1, most_queries), 0, 1, 2]
        case |= {"q_lens": queries, "kv_lens": [rng.randint(1, most_keys), 9, rng.choice((0, 128)), 300]}
    else:
        case |= {"batch": rng.randint(1, 3), "sq": rng.randint(1, most_queries), "sk": rng.randint(1, most_keys)}
    if case["mask"] == "causal" and rng.random() < 0.4:
        case["window"] = rng.randint(1, most_keys // 2)
    if rng.random() < 0.2:
        case["softcap"] = 30
    return case | {"sinks": rng.random() < 0.3}


def random_decode(rng):
    case = random_lengths(rng, rng.choice((1, 1, 5)), 900)
    cache = rng.choice(("plain", "plain", "fp8", "nvfp4"))
    case["dtype"] = rng.choice(("bf16", "fp16", "fp8") if cache == "plain" else ("bf16", "bf16", "fp16"))
    dims = (64, 128, 128, 192, 256) if cache == "nvfp4" else (16, 48, 64, 80, 128, 128, 144, 192, 256)
    case["hd"] = rng.choice(dims)
    case["hdv"] = rng.choice((case["hd"], rng.choice(dims)))
    case["kv_heads"] = rng.randint(1, 3)
    case["heads"] = case["kv_heads"] * rng.choice((1, 4, 7, 8, 16, 21))
    if cache != "plain":
        case["kv_dtype"] = cache
    elif case["page_size"] == "off" and "window" not in case and "q_lens" not in case and rng.random() < 0.5:
        case["v_layout"] = "transposed"
    if cache != "nvfp4" and "v_layout" not in case and case["hdv"] <= case["hd"] and rng.random() < 0.2:
        case["shared_kv"] = True
    cuts = [{}, {"sms": rng.randint(1, 7)}, {"sms": rng.randint(1, 3), "stages": 1}, {"splits": rng.randint(1, 5)}]
    if "q_lens" not in case:
        cuts.append({"splits": 6, "cluster": rng.choice((2, 3)), "tile_m": rng.randint(1, 20)})
    tuning = rng.choice(cuts)
    if "v_layout" not in case and "shared_kv" not in case and rng.random() < 0.25:
        case["hd"], case["hdv"] = (64 if cache == "nvfp4" else rng.choice((16, 48, 64)) for _ in range(2))
        case["heads"], case["kv_heads"] = 2 * case["heads"], 2 * case["kv_heads"]
        tuning["tile_heads"] = 2
    return case | {"tuning": tuning}


def random_latent(rng):
    case = random_lengths(rng, 3, 400)
    cache = rng.choice(("plain", "plain", "plain", "fp8", "nvfp4", "deepseek", "deepseek"))
    case["dtype"] = rng.choice(("bf16", "fp16", "fp8") if cache == "plain" else ("bf16", "fp16"))
    dims = [(64, 64), (192, 128), (256, 256), (320, 256), (512, 512), (576, 512)]
    if cache != "nvfp4":
        dims += [(80, 48), (544, 464), (512, 512), (576, 512), (576, 512)]
        case["shared_kv"] = rng.random() < 0.8
    case["hd"], case["hdv"] = rng.choice(dims)
    case["kv_heads"] = rng.choice((1, 1, 2))
    if cache == "deepseek":
        cache = "deepseek-" + rng.choice(("v3.2", "v4", "v4.1", "v4.1-fp4"))
        case |= {"dtype": "bf16", "hd": 576 if cache.endswith("3.2") else 512, "hdv": 512}
        case |= {"shared_kv": True, "kv_heads": 1}
    if cache != "plain":
        case["kv_dtype"] = cache
    case["heads"] = case["kv_heads"] * rng.choice((1, 5, 16, 64, 70, 128))
    if rng.random() < 0.5:
        case["topk"] = rng.choice((64, 128, rng.randint(1, 300)))
    cuts = ({}, {"sms": rng.randint(1, 5)}, {"sms": 2}, {"sms": 2, "stages": 1}, {"splits": rng.randint(1, 3)})
    return case | {"tuning": rng.choice(cuts)}


def random_sm90_latent(rng):
    case = random_lengths(rng, 5, 500) | {"dtype": rng.choice(("bf16", "fp16")), "kv_heads": rng.choice((1, 1, 2))}
    case["hd"], case["hdv"] = rng.choice(((320, 256), (512, 512), (576, 512)))
    case["heads"] = case["kv_heads"] * rng.choice((1, 5, 16, 64, 70))
    case["shared_kv"] = case["hd"] != 512 or rng.random() < 0.5
    if case["shared_kv"] and rng.random() < 0.3:
        case["kv_dtype"] = "fp8"
    return case | {"tuning": rng.choice(({}, {"sms": 2}, {"sms": 4}, {"splits": 3}))}


def with_masks(case, drawn, kernel):
    """The case with the further masks of another, as far as the kernel takes both."""
    names = ["window_left", "window_right", "chunk", "mask_expr", "score_expr", "alibi"]
    is_dense = case["page_size"] == "off" and not {"q_lens", "v_layout", "kv_dtype"} & case.keys()
    if kernel != "sm100-latent" and is_dense:
        names.append("strides")
    if "v_layout" in case:
        names = names[3:]
    tuning = {name: value for name, value in case["tuning"].items() if name != "tile_heads"}
    case = {name: value for name, value in case.items() if name != "topk"}
    return case | {name: drawn[name] for name in names if name in drawn} | {"tuning": tuning}


def allowed_spill_bytes(result):
    """At head dim 576, Q leaves sm90-latent no registers for an expression's logits."""
    return 8 if result["kernel"] == "sm90-latent" and result["problem"]["hd"] == 576 and "-score" in result["id"] else 0


def expect_passes_with_no_spill(bench, cases, device, kernel, schedules):
    flags = ("--device", f"sim:{device}", "--kernel", kernel, "--hazards", "strict", "--schedules", schedules)
    results = bench.results(write_cases(cases), *flags, "--no-timing")
    assert set(statuses(results)) == {"pass"}
    assert [result["id"] for result in results if result["counters"]["spill_bytes"] > allowed_spill_bytes(result)] == []


@pytest.mark.parametrize(
    ("kernel", "random_case"),
    [("sm100-decode", random_decode), ("sm100-latent", random_latent), ("sm90-latent", random_sm90_latent)],
)
def test_further_masks_pass_in_strict_mode_with_no_spill(bench, kernel, random_case):
    rng = random.Random(f"masks {kernel}")
    cases = [with_masks(random_case(rng), drawn, kernel) for drawn in random_cases(40, "--masks", "--longest=400")]
    expect_passes_with_no_spill(bench, cases, kernel.split("-")[0], kernel, schedules=1)


@pytest.mark.parametrize(("device", "count"), [("sm100", 100), ("sm103", 12)])
@pytest.mark.parametrize(("kernel", "random_case"), [("sm100-decode", random_decode), ("sm100-latent", random_latent)])
def test_random_problems_pass_in_strict_mode_with_no_spill(bench, device, count, kernel, random_case):
    rng = random.Random(f"{device} {kernel}")
    expect_passes_with_no_spill(bench, [random_case(rng) for _ in range(count)], device, kernel, schedules=3)
