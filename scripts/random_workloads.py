#!/usr/bin/env python3
"""Write a config of seeded random shapes at the sizes that models run, to find those on which a kernel is slow.

Example: scripts/random_workloads.py 100 --seed 7 | fmha-bench /dev/stdin --kernel auto,cudnn,fa3 --inputs gauss
"""

import argparse
import itertools
import json
import math
import random

Case = dict[str, int | str]

# Query heads and KV heads of common models, whole and under tensor parallelism.
HEADS = ((4, 1), (8, 1), (8, 2), (12, 2), (16, 2), (16, 8), (24, 8), (28, 4), (32, 8), (32, 32), (40, 8), (64, 8))
MAX_CACHE_BYTES = 2 << 30  # the host holds several copies


def between(rng: random.Random, least: int, most: int) -> int:
    """Each doubling is as likely as the next, and a third of the results are powers of two."""
    exponent = rng.uniform(math.log2(least), math.log2(most))
    return min(max(round(2 ** (round(exponent) if rng.random() < 1 / 3 else exponent)), least), most)


def language_model(rng: random.Random, batch: int, sq: int, sk: int) -> Case:
    heads, kv_heads = rng.choice(HEADS)
    hd = rng.choice((64, 96, 128, 128, 128, 256))
    batch = min(batch, MAX_CACHE_BYTES // (4 * sk * kv_heads * hd))
    return {"batch": batch, "sq": sq, "sk": sk, "heads": heads, "kv_heads": kv_heads, "hd": hd, "mask": "causal"}


def encoder(rng: random.Random, batch: int, sq: int, sk: int) -> Case:
    heads = rng.choice((6, 8, 10, 12, 16, 20, 24))
    return {"batch": batch, "sq": sq, "sk": sk, "heads": heads, "hd": rng.choice((64, 64, 72, 80, 96, 128))}


def prompt(rng: random.Random) -> Case:
    length = between(rng, 128, 8192)
    return language_model(rng, between(rng, 1, 4), length, length)


def prefill_chunk(rng: random.Random) -> Case:
    return language_model(rng, 1, between(rng, 64, 1024), between(rng, 4096, 32768))


def draft_tokens(rng: random.Random) -> Case:
    return language_model(rng, between(rng, 1, 64), between(rng, 2, 16), between(rng, 1024, 16384))


def decode(rng: random.Random) -> Case:
    batch = between(rng, 1, 256)
    return language_model(rng, batch, 1, between(rng, 128, min(32768, 2**18 // batch)))


def multi_query_decode(rng: random.Random) -> Case:
    return decode(rng) | {"heads": rng.choice((32, 48, 64, 71, 128)), "kv_heads": 1}


def images(rng: random.Random) -> Case:
    length = between(rng, 7, 72) ** 2 + rng.choice((0, 1))
    return encoder(rng, between(rng, max(1, 2048 // length), 32768 // length), length, length)


def cross_attention(rng: random.Random) -> Case:
    return encoder(rng, between(rng, 1, 4), between(rng, 1024, 16384), between(rng, 64, 512))


TRAINED = (prompt, images, cross_attention)
SERVED = (*TRAINED, prefill_chunk, draft_tokens, decode, multi_query_decode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int, help="how many distinct shapes; the kinds of workload take turns")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--backward", action="store_true", help="only the kinds that are trained, for that pass")
    args = parser.parse_args()
    if not 1 <= args.count <= 10000:
        parser.error("the count must be from 1 to 10000")

    rng = random.Random(args.seed)
    kinds = itertools.cycle(TRAINED if args.backward else SERVED)
    cases: dict[str, None] = {}
    while len(cases) < args.count:
        case = next(kinds)(rng)
        cases[json.dumps(case | {"op": "backward"} if args.backward else case)] = None
    print('{"cases": [\n  ' + ",\n  ".join(cases) + "\n]}")


if __name__ == "__main__":
    main()
