#!/usr/bin/env python3
"""Write a config of seeded random problems: odd lengths, GQA ratios, every mask, dtype and V layout.

Example: scripts/random_config.py 300 --seed 7 | fmha-bench /dev/stdin --kernel all --no-timing
"""

import argparse
import json
import math
import random

TILE_SIZES = (16, 64, 128)


def random_length(rng: random.Random, longest: int) -> int:
    """A length that is as likely short as long, and often within one of a tile's edge."""
    length = round(math.exp(rng.uniform(0, math.log(longest))))
    if rng.random() < 0.3:
        tile = rng.choice(TILE_SIZES)
        length = math.ceil(length / tile) * tile + rng.choice((-1, 0, 1))
    return min(length, longest)


def random_case(rng: random.Random, longest: int) -> dict[str, int | str]:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int, help="how many distinct problems")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--longest", type=int, default=1000, help="the most queries or keys (default: 1000)")
    args = parser.parse_args()
    if args.longest < 1 or not 1 <= args.count <= 1000 * args.longest:
        parser.error("--longest must be at least 1, and the count from 1 to 1000 times that")

    rng = random.Random(args.seed)
    cases: dict[str, None] = {}
    while len(cases) < args.count:
        cases[json.dumps(random_case(rng, args.longest))] = None
    print('{"cases": [\n  ' + ",\n  ".join(cases) + "\n]}")


if __name__ == "__main__":
    main()
