#!/usr/bin/env python3
"""Write a config of seeded random problems: odd lengths, GQA ratios, every mask, dtype and V layout.

Example: scripts/random_config.py 300 --seed 7 | fmha-bench /dev/stdin --kernel all --no-timing
"""

import argparse
import json
import math
import random

TILE_SIZES = (16, 64, 128)

MASKS = (
    "key <= position",
    "key < {a} || key <= position",
    "key / {a} == position / {a}",
    "(key / 128 + query / 128 + head) % 3 == 0",
    "abs(position - key) % (1 << head % 3) == 0 && abs(position - key) < {a}",
    "key % {a} == sequence || min(key, position) > {a} * 2",
    "(key * 2654435761 + query * 40503) % 7 < 2",
    "key > sk",
)
SCORES = (
    "score + 0.01 * min(abs(position - key), {a})",
    "20 * tanh(score / 20) + (key == 0) * head",
    "key < {a} ? score * 0.5 : score - log2(2 + key) / sqrt(1 + sequence)",
)

Case = dict[str, int | float | str]


def random_length(rng: random.Random, longest: int) -> int:
    """A length that is as likely short as long, and often within one of a tile's edge."""
    length = round(math.exp(rng.uniform(0, math.log(longest))))
    if rng.random() < 0.3:
        tile = rng.choice(TILE_SIZES)
        length = math.ceil(length / tile) * tile + rng.choice((-1, 0, 1))
    return min(length, longest)


def random_case(rng: random.Random, longest: int) -> Case:
    kv_heads = rng.randint(1, 3)
    return {
        "batch": rng.randint(1, 3),
        "heads": kv_heads * rng.choice((1, 1, 2, 3, 4, 5, 7, 8, 16)),
        "kv_heads": kv_heads,
        "sq": random_length(rng, longest),
        "sk": rng.choice((random_length(rng, longest), rng.randint(1, longest))),
        "hd": rng.choice((64, 128, 256)),
        "dtype": rng.choice(("bf16", "fp16")),
        "mask": rng.choice(("none", "causal", "causal-top-left")),
        "v_layout": rng.choice(("row", "transposed")),
    }


def with_formats(case: Case, rng: random.Random) -> Case:
    """The case, with any head dim, and perhaps fp8 or a V that is a part of K."""
    case = dict(case)
    if rng.random() < 0.15:
        case["dtype"] = "fp8"
    elif rng.random() < 0.15:
        case["kv_dtype"] = "fp8"
    if rng.random() < 0.4:
        step = 16 if "fp8" in case.values() else 8
        case["hd"] = rng.choice((80, 96, rng.randrange(step, 257, step)))
    elif rng.random() < 0.1:
        case["hd"], case["hdv"] = 192, 128
    if case["v_layout"] == "row" and rng.random() < 0.3:
        case["shared_kv"] = True
        if rng.random() < 0.6:
            case["hd"], case["hdv"] = rng.choice(((576, 512), (512, 512)))
    return case


def with_features(case: Case, rng: random.Random, longest: int) -> Case:
    """The case in any format, with some of a window, a softcap, sinks, a scale, lists, ragged lengths and pages."""
    case = {**with_formats(case, rng), "sinks": rng.random() < 0.3}
    if case["v_layout"] == "row" and rng.random() < 0.35:
        case["topk"] = random_length(rng, longest)
    if case["mask"] != "none" and rng.random() < 0.5:
        case["window"] = random_length(rng, longest)
    if rng.random() < 0.3:
        case["softcap"] = rng.choice((5, 30, 50))
    if rng.random() < 0.2:
        case["scale"] = rng.choice((0.02, 0.0833, 0.3))
    if case["v_layout"] == "row" and rng.random() < 0.5:
        case["page_size"] = rng.choice((1, 16, 64, 256, rng.randint(1, 256)))
    if rng.random() < 0.35:
        others = rng.randint(1, 3)
        for size, lengths in (("sq", "q_lens"), ("sk", "kv_lens")):
            more = [0 if rng.random() < 0.25 else random_length(rng, longest) for _ in range(others)]
            case[lengths] = ",".join(map(str, [case.pop(size), *more]))
        del case["batch"]
    return case


def with_masks(case: Case, rng: random.Random, longest: int) -> Case:
    """The case without top-k, and with some of a two-sided window, chunks, expressions, ALiBi and strides."""
    case = {name: value for name, value in case.items() if name != "topk"}
    for side in ("window_left", "window_right"):
        if rng.random() < 0.25:
            case[side] = random_length(rng, longest) - 1
    if rng.random() < 0.3:
        case["chunk"] = rng.choice((64, 256, random_length(rng, longest)))
    for name, texts, chance in (("mask_expr", MASKS, 0.6), ("score_expr", SCORES, 0.2)):
        if rng.random() < chance:
            case[name] = rng.choice(texts).format(a=random_length(rng, longest))
    case["alibi"] = rng.random() < 0.25
    if case["v_layout"] == "row" and "page_size" not in case and rng.random() < 0.6:
        case["strides"] = "padded" if "kv_dtype" in case else rng.choice(("padded", "fused"))
    return case


def for_backward(case: Case, rng: random.Random) -> Case:
    """The case without what only inference has."""
    dropped = ("topk", "page_size", "kv_dtype", "shared_kv", "v_layout", "score_expr")
    case = {name: value for name, value in case.items() if name not in dropped}
    if int(case["hd"]) > 256:
        case["hd"], case["hdv"] = rng.choice(((64, 128), (128, 64), (192, 128)))
    if case["dtype"] == "fp8":
        case["dtype"] = "bf16"
    return case | {"op": "backward", "deterministic": rng.random() < 0.5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int, help="how many distinct problems")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--longest", type=int, default=1000, help="the most queries or keys (default: 1000)")
    parser.add_argument("--features", action="store_true", help="add windows, pages, fp8, top-k and more")
    parser.add_argument("--masks", action="store_true", help="add two-sided windows, chunks, expressions and strides")
    parser.add_argument("--backward", action="store_true", help="problems for the backward pass")
    args = parser.parse_args()
    if args.longest < 1 or not 1 <= args.count <= 1000 * args.longest:
        parser.error("--longest must be at least 1, and the count from 1 to 1000 times that")

    rng = random.Random(args.seed)
    cases: dict[str, None] = {}
    while len(cases) < args.count:
        case = random_case(rng, args.longest)
        case = with_features(case, rng, args.longest) if args.features else case
        case = with_masks(case, rng, args.longest) if args.masks else case
        cases[json.dumps(for_backward(case, rng) if args.backward else case)] = None
    print('{"cases": [\n  ' + ",\n  ".join(cases) + "\n]}")


if __name__ == "__main__":
    main()
