"""The built-in kernels on problems with two-sided windows, chunks, expressions, ALiBi and strides."""

import random
import struct
from typing import Any

import pytest
from support.program import statuses
from support.random_cases import random_cases, write_cases
from support.tensor_files import write_tensors

LONG = pytest.mark.long


@pytest.mark.parametrize(
    ("device", "kernel", "count"),
    [
        ("sm90", "sm90-prefill", 2),
        ("sm80", "sm80-backward", 1),
        ("sm100", "sm80-attention", 1),
        pytest.param("sm90", "sm90-prefill", 60, marks=LONG),
        pytest.param("sm90", "sm90-decode", 40, marks=LONG),
        pytest.param("sm80", "sm80-attention", 40, marks=LONG),
        pytest.param("sm80", "sm80-backward", 30, marks=LONG),
        pytest.param("sm100", "sm100-6warp", 40, marks=LONG),
    ],
)
def test_random_problems_pass_in_strict_mode(bench, device, kernel, count):
    flags = ["--masks", "--longest=400", *(["--features"] * (count > 2)), *(["--backward"] * ("backward" in kernel))]
    cases = write_cases(random_cases(count, *flags))
    results = bench.results(cases, "--device", f"sim:{device}", "--kernel", kernel, "--hazards", "strict")
    assert set(statuses(results)) - {"unsupported"} == {"pass"}


def with_many_tiles(case: dict[str, Any], kernel: str, rng: random.Random) -> dict[str, Any]:
    """The case with lengths of several tiles, few heads, and a tuning that splits tiles or gives a CTA several."""
    case = case | {"batch": 1, "kv_heads": min(case["kv_heads"], 2), "v_layout": "row"}
    case |= {"heads": case["kv_heads"] * rng.choice((1, 2)), "sq": rng.randint(130, 600), "sk": rng.randint(130, 600)}
    tuning = {"splits": rng.choice((1, 3))}
    if kernel == "sm100-prefill":
        tuning |= {
            "sms": rng.choice((2, 4)),
            "cluster": rng.choice((1, 2)),
            "tile_m": 256 if case["hd"] <= 128 else 128,
        }
    elif kernel == "sm100-backward" or case["hd"] > 128:
        tuning["round_mib"] = 1
    return case | {"tuning": tuning}


@pytest.mark.parametrize(("count", "seed"), [(1, 2), pytest.param(4, 3, marks=LONG)])
@pytest.mark.parametrize("kernel", ["sm100-prefill", "sm90-backward", "sm100-backward"])
def test_random_problems_of_many_tiles_pass_with_no_spill(bench, kernel, count, seed):
    rng = random.Random(seed)
    cases = random_cases(
        count, "--masks", f"--seed={seed}", "--longest=400", *(["--backward"] * ("backward" in kernel))
    )
    flags = ("--device", f"sim:{kernel.split('-')[0]}", "--kernel", kernel, "--inputs", "gauss", "--no-timing")
    results = bench.results(write_cases([with_many_tiles(case, kernel, rng) for case in cases]), *flags)
    assert [(result["status"], result["findings"]) for result in results] == [("pass", [])] * count


@LONG
@pytest.mark.parametrize(("arch", "hd"), [("sm90", 64), ("sm90", 136), ("sm100", 64)])
def test_the_backward_pass_skips_hidden_tiles(bench, arch, hd):
    flags = ("--op", "backward", "--device", f"sim:{arch}", "--hd", hd, "--seqlen", 1024, "--inputs", "gauss")
    (result,) = bench.results(*flags, "--no-timing", "--mask-expr", "(key / 256 + query / 256) % 2 == 0")
    (dense,) = bench.results(*flags, "--no-timing")
    assert (result["kernel"], result["status"]) == (f"{arch}-backward", "pass")
    assert 2 * result["counters"]["mma_flops"] == dense["counters"]["mma_flops"]


@LONG
@pytest.mark.parametrize("kernel", ["sm100-prefill", "sm90-backward", "sm100-backward"])
def test_a_files_mask_reaches_the_kernel(bench, kernel):
    rng, length, heads, hd = random.Random(1), 300, 2, 64

    def tensor(tensor_heads: int) -> tuple[str, list[int], bytes]:
        values = [rng.gauss(0, 1) for _ in range(length * tensor_heads * hd)]
        return "F16", [1, length, tensor_heads, hd], struct.pack(f"<{len(values)}e", *values)

    pairs = [(query, key) for _ in range(heads) for query in range(length) for key in range(length)]
    visible = bytes((query // 128 + key // 128) % 2 == 0 and rng.random() < 0.5 for query, key in pairs)
    tensors = {"q": tensor(heads), "k": tensor(1), "v": tensor(1), "do": tensor(heads)}
    write_tensors("in.safetensors", tensors | {"mask": ("BOOL", [1, heads, length, length], visible)})
    flags = ("--device", f"sim:{kernel.split('-')[0]}", "--op", "backward" if "backward" in kernel else "forward")
    (result,) = bench.results("--load", "in.safetensors", *flags, "--no-timing")
    assert (result["kernel"], result["status"], result["problem"]["mask_tensor"]) == (kernel, "pass", True)


@pytest.mark.parametrize(
    "flags",
    ["--window-right 9", "--chunk 64", "--mask-expr key%2", "--score-expr 2*score", "--alibi", "--strides fused"],
)
def test_auto_takes_tcgen05_on_blackwell(bench, flags):
    plans = bench("--device", "sim:sm100", "--sq", "1,512", "--sk", 512, *flags.split(), "--dry-run").stdout
    assert (plans.count(".sm100-decode"), plans.count(".sm100-prefill")) == (1, 1)


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        ("sm100-decode", "--hd 64 --heads 4 --kv-heads 1 --tuning sms=2"),
        pytest.param("sm100-latent", "--hd 320 --hdv 256 --shared-kv --heads 32 --kv-heads 1", marks=LONG),
        pytest.param("sm90-latent", "--hd 320 --hdv 256 --shared-kv --heads 32 --kv-heads 1", marks=LONG),
    ],
)
def test_few_queries_skip_hidden_tiles(bench, kernel, shape):
    flags = ("--device", f"sim:{kernel.split('-')[0]}", *shape.split(), "--sq", 2, "--sk", 2048, "--inputs", "gauss")
    (result,) = bench.results(*flags, "--no-timing", "--mask-expr", "key / 256 % 2 == 0 && key % 5 != query")
    (dense,) = bench.results(*flags, "--no-timing")
    assert (result["kernel"], result["status"]) == (kernel, "pass")
    assert 2 * result["counters"]["mma_flops"] == dense["counters"]["mma_flops"]


@pytest.mark.parametrize(("mask", "rows"), [("key <= position", 256), ("(key / 128 + query / 128) % 4 == 0", 128)])
def test_only_a_sparse_mask_gets_short_tiles_on_blackwell(bench, mask, rows):
    flags = ("--device", "sim:sm100", "--hd", 128, "--heads", 16, "--seqlen", "8k", "--mask-expr", mask)
    assert f"tile_m={rows}" in bench(*flags, "--dry-run").stdout


@LONG
def test_the_edge_cases_pass(bench):
    kernels = ("--kernel", "sm80-attention,sm90-decode,sm90-prefill", "--device", "sim:sm90")
    assert set(statuses(bench.results("edge-cases-masks", *kernels))) == {"pass"}
