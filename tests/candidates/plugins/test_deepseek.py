"""DeepSeek's caches, as each kind of plug-in gets them and as tensor files hold them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import deepseek
from support.program import QUICK, ROOT, statuses

HERE = Path(__file__).parent
KERNEL = ("--kernel", HERE / "deepseek_kernel.py", "--device", "sim:sm90")
SPARSE = "--shared-kv --kv-heads 1 --heads 4 --hdv 512 --batch 2 --sq 3 --sk 70 --topk 40"
EXTRA = "--hd 512 --extra-sk 90 --extra-topk 50 --page-size 7 --extra-page-size 16"
V32 = f"{SPARSE} --hd 576 --kv-dtype deepseek-v3.2".split()
V4 = f"{SPARSE} {EXTRA} --kv-dtype deepseek-v4".split()
V41 = f"{SPARSE} {EXTRA} --kv-dtype deepseek-v4.1 --extra-kv-dtype deepseek-v4.1-fp4".split()


@pytest.fixture(autouse=True)
def python(monkeypatch):
    monkeypatch.setenv("FMHA_PYTHON", sys.executable)


@pytest.mark.parametrize("problem", [V32, V4, V41], ids=["v3.2", "v4", "v4.1"])
def test_a_kernel_written_from_the_manual_passes_on_every_pattern(bench, problem):
    results = bench.results(*KERNEL, *problem, "--sinks=off,on", "--inputs", "all")
    assert statuses(results) == ["pass"] * 2
    assert all(result["check"]["lse_worst_ratio"] > 0 for result in results)


@pytest.mark.parametrize(
    ("problem", "causes"),
    [
        (V32, {1: "block-scale-wrong", 2: "scale-row-misplaced"}),
        (V4, {1: "block-scale-wrong", 2: "scale-row-misplaced", 4: "cache-misread", 5: "extra-cache-misapplied"}),
        (V41, {1: "block-scale-wrong", 2: "scale-row-misplaced", 3: "nibbles-swapped"}),
    ],
    ids=["v3.2", "v4", "v4.1"],
)
def test_a_misread_cache_fails_and_is_named(bench, problem, causes):
    results = bench.results(*KERNEL, *problem, "--sinks", "--tuning", f"fault={','.join(map(str, causes))}", status=1)
    assert [result["check"]["diagnosis"]["cause"] for result in results] == list(causes.values())


def test_the_presets_suit_a_kernel_with_flashmlas_arguments(bench):
    models = ("--model", "flashmla-v4-flash,flashmla-v4.1", "--phase", "decode", "--batch", 1, "--sk", 200, "--tp", 16)
    results = bench.results(*KERNEL, *models, "--inputs", "gauss")
    assert statuses(results) == ["pass"] * 2
    assert results[1]["id"].startswith(
        "b1-h4-kv1-sq1-sk200-hd512-bf16-sinks-page256-kvdeepseek-v4.1-shared-topk128-extrask2048-extratopk512-"
        "extrakvdeepseek-v4.1-fp4-extrapage64"
    )


def test_a_plugin_that_names_no_packed_cache_never_sees_one(bench):
    Path("old.py").write_text(
        "import fmha_bench\n"
        "@fmha_bench.kernel(supports=['shared-kv', 'fp8-cache'], tensors='dlpack')\n"
        "def attention(q, k, v, indices, page_table, extra_k=7):\n"
        "    raise fmha_bench.Unsupported(str(extra_k))\n"
    )
    (result,) = bench.results("--kernel", "old.py", *QUICK, *V4, status=3)
    assert result["reason"].endswith("supports deepseek-v4, extra-kv")
    assert bench.results("--kernel", "old.py", *QUICK, "--sk", 1, status=3)[0]["reason"] == "7"


def test_a_library_gets_both_caches(bench):
    include = f"-I{ROOT}/src/candidates/library/include"
    subprocess.run(["cc", include, "-shared", "-fPIC", HERE / "second_cache.c", "-o", "libtwo.so"], check=True)
    (result,) = bench.results("--kernel", "libtwo.so", *QUICK, *V41, status=3)
    assert result["reason"] == f"formats 1, sizes 90 50 16 13 6, strides {7 * 528} {16 * 288}, lists 1 1, lengths 40 50"
    (plain,) = bench.results("--kernel", "libtwo.so", *QUICK, *SPARSE.split(), "--hd", 512, status=3)
    assert plain["reason"].startswith("it takes only caches with block scales")


def test_an_exported_manifest_runs_and_its_dump_holds_the_bytes(bench):
    bench("export", "copy", "--kernel", "sm90-decode", "--device", "sim:sm90", *V4)
    (ran,) = bench.results("--kernel", "copy/sm90-decode.json", *QUICK, *V4, "--dump", "dump.safetensors", "--explain")
    assert ran["explanation"]["stage"] is None
    (checked,) = bench.results("check", "dump.safetensors")
    (loaded,) = bench.results(*KERNEL, "--load", "dump.safetensors", "--page-size", 7, "--extra-page-size", 16)
    assert statuses([ran, checked, loaded]) == ["pass"] * 3 and loaded["problem"] == ran["problem"]

    dump = load_file("dump.safetensors")
    first = slice(0, 1)
    lists = [(deepseek.unpack(dump[f"{x}k"][first]), dump[f"{x}indices"][first]) for x in ("", "extra_")]
    o, _ = deepseek.attention(dump["q"][first], lists)
    np.testing.assert_allclose(dump["o"][first].astype(float), o.astype(float), atol=0.02)


def flashmla_call(name, extra=None, **options):
    """The arguments and results of one call, whose indices count the keys of the whole cache."""
    rng = np.random.default_rng(0)
    columns = deepseek.FORMATS[name].columns
    tensors = {"q": rng.standard_normal((1, 5, 4, columns)).astype(deepseek.BF16), "sinks": np.float32([3, 5, -1, 40])}
    lists = []
    for prefix, form in {"": name, **({"extra_": extra} if extra else {})}.items():
        keys = rng.standard_normal((6, 11, columns)) * rng.uniform(0.3, 2, (6, 11, 1))
        cache = tensors[f"{prefix}k"] = deepseek.pack(form, keys, **options)
        indices = tensors[f"{prefix}indices"] = rng.integers(-9, 66, (1, 5, 30), dtype=np.int32).clip(-1)
        indices[0, 0] = -1
        lists.append((deepseek.unpack(cache), indices))
    tensors["o"], tensors["lse"] = deepseek.attention(tensors["q"], lists, tensors["sinks"])
    return tensors


def check(bench, tensors, *flags, status=0):
    save_file({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}, "call.safetensors")
    run = bench("check", "call.safetensors", *flags, status=status)
    return run.stdout + run.stderr


@pytest.mark.parametrize(
    "formats",
    [("deepseek-v3.2",), ("deepseek-v4", "deepseek-v4"), ("deepseek-v4.1", "deepseek-v4.1-fp4")],
    ids="+".join,
)
def test_a_file_may_hold_the_pages_of_a_call(bench, formats):
    tensors = flashmla_call(*formats)
    check(bench, {**tensors, "k": tensors["k"].view(deepseek.E4M3)}, "--declare", "lse-without-sink")
    with_keys = {**tensors, "indices": tensors["indices"].clip(0)}
    lists = [(deepseek.unpack(with_keys[f"{x}k"]), with_keys[f"{x}indices"]) for x in ("", "extra_")[: len(formats)]]
    with_keys["o"], with_keys["lse"] = deepseek.attention(tensors["q"], lists, tensors["sinks"])
    assert "declare lse-without-sink" in check(bench, with_keys, status=1)


def test_scales_that_are_no_powers_of_two_are_held_to_a_cosine(bench):
    tensors = flashmla_call("deepseek-v3.2", power_of_two=False)
    assert "not powers of two" in check(bench, tensors, "--declare", "lse-without-sink")
    noise = 1 + 0.1 * np.random.default_rng(1).standard_normal(tensors["o"].shape)
    noisy = (tensors["o"] * noise).astype(deepseek.BF16)
    assert "cosine" in check(bench, {**tensors, "o": noisy}, "--declare", "lse-without-sink", status=1)


@pytest.mark.parametrize(
    "lengths", [np.int32([17]), np.int64([[3, 0, 30, 1, 12]])], ids=["of a sequence", "of a query"]
)
def test_a_file_may_cut_its_lists_short(bench, lengths):
    tensors = flashmla_call("deepseek-v4", "deepseek-v4")
    lists = []
    for prefix, own in {"": lengths, "extra_": 30 - lengths}.items():
        counts = np.arange(30) < own.reshape(1, -1, 1)
        indices = tensors[f"{prefix}indices"]
        lists.append((deepseek.unpack(tensors[f"{prefix}k"]), np.where(counts, indices, -1)))
        tensors |= {f"{prefix}indices": np.where(counts, indices, 2**31 - 1), f"{prefix}topk_length": own}
    tensors["o"], tensors["lse"] = deepseek.attention(tensors["q"], lists, tensors["sinks"])
    assert "ignored" not in check(bench, tensors, "--declare", "lse-without-sink")


def test_sinks_may_be_infinite_as_in_flashmlas_tests(bench):
    tensors = flashmla_call("deepseek-v4") | {"sinks": np.float32([np.inf, -np.inf, 3, -np.inf])}
    lists = [(deepseek.unpack(tensors["k"]), tensors["indices"])]
    tensors["o"], _ = deepseek.attention(tensors["q"], lists, tensors["sinks"])
    check(bench, tensors, "--declare", "lse-without-sink")
    for head, other_sink in enumerate((3, 3, np.inf)):
        sinks = np.where(np.arange(4) == head, other_sink, tensors["sinks"])
        wrong, _ = deepseek.attention(tensors["q"], lists, sinks)
        assert f"head {head}" in check(bench, tensors | {"o": wrong}, "--declare", "lse-without-sink", status=1)
    # The built-in kernels count the sink in the LSE.
    (loaded,) = bench.results("--load", "call.safetensors", "--device", "sim:sm90", "--kernel", "sm90-decode")
    assert loaded["status"] == "pass"


def test_v41_pages_that_end_in_their_scales_are_refused_with_that_cause(bench):
    tensors = flashmla_call("deepseek-v4.1")
    parts = [part.reshape(6, -1) for part in np.split(tensors["k"], [512], -1)]
    older = np.concatenate(parts, -1).reshape(tensors["k"].shape)
    assert "at the end of the page" in check(bench, tensors | {"k": older}, status=2)


def test_a_wrong_file_is_refused_with_the_cause(bench):
    tensors = flashmla_call("deepseek-v4", "deepseek-v4")
    for changes, words in [
        ({"k": tensors["k"][..., :580]}, "584 for deepseek-v4"),
        ({"v": tensors["k"]}, "leave out v"),
        ({"q": tensors["q"][..., :64]}, "q must be BF16 with 512 columns"),
        ({"q": tensors["q"].repeat(4, 0)}, "a batch of 1"),
        ({"extra_indices": None}, "has no tensor 'extra_indices'"),
        ({"topk_length": np.int32([31])}, "from 0 to 30 entries"),
        ({"topk_length": np.float32([3])}, "must have I32 or I64"),
        ({"extra_topk_length": np.int32([3, 3])}, "must be [batch] = [1] or [batch, sq] = [1, 5]"),
        ({"sinks": np.float32([0, np.nan, 0, 0])}, "sinks[1] is nan"),
        ({"extra_k": None}, "has no tensor 'extra_k'"),
        ({"extra_indices": tensors["extra_indices"] + 66}, "below the sequence's 66 keys"),
        ({"extra_k": np.full_like(tensors["k"], 255)}, "keys that no query sees"),
        ({"extra_k": flashmla_call("deepseek-v4.1")["k"]}, "has the format of the first"),
    ]:
        assert words in check(bench, {name: x for name, x in (tensors | changes).items() if x is not None}, status=2)


def test_a_problem_that_no_cache_fits_is_refused_with_the_fix(bench):
    for flags, words in [
        ("--kv-dtype deepseek-v3.2 --heads 4", "set --hd 576 --hdv 512 --kv-heads 1 --shared-kv"),
        ("--extra-topk 4", "add --extra-sk"),
        ("--extra-sk 4", "add --kv-dtype"),
        ("--kv-dtype deepseek-v4 --hd 512 --shared-kv --extra-sk 4 --extra-topk 4", "give both --topk"),
        ("--kv-dtype deepseek-v4 --hd 512 --shared-kv --op backward", "the backward pass does not take"),
    ]:
        assert words in bench(*flags.split(), "--dry-run", status=2).stderr
