"""Two-sided windows, chunks, expressions, ALiBi and strides, as plug-ins get them and as tensor files hold them."""

import sys
from pathlib import Path

import pytest
from support.program import QUICK, ROOT, statuses

SIZES = ("--batch", 2, "--heads", 3, "--kv-heads", 3, "--sq", 40, "--sk", 90)
FEATURES = [
    ("--window-left", 30, "--window-right", 5),
    ("--chunk", 64),
    ("--mask-expr", "(key / 4 + head) % 3 != 0 || key == position"),
    ("--score-expr", "score * 0.5 + tanh(0.1 * (key - position))"),
    ("--alibi",),
    ("--strides", "padded"),
]


@pytest.mark.long
def test_a_right_kernel_passes_and_each_mistake_is_named(bench, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("FMHA_PYTHON", sys.executable)
    kernel = ("--kernel", Path(__file__).with_name("masked_kernel.py"), "--tuning", "fault=0,1,2,3,4,5,6,7")
    right, *wrong = bench.results(*kernel, *QUICK, *SIZES, *(word for flags in FEATURES for word in flags), status=1)
    assert right["status"] == "pass"
    assert [result["check"]["diagnosis"]["cause"] for result in wrong] == [
        "window-off-by-one",
        "chunk-ignored",
        "pair-mask-misapplied",
        "pair-mask-misapplied",
        "score-misapplied",
        "alibi-wrong",
        "strides-ignored",
    ]


@pytest.mark.parametrize("flags", FEATURES, ids=lambda flags: flags[0])
def test_a_plug_in_that_does_not_name_a_feature_is_not_given_it(bench, flags):
    manifest = Path(__file__).with_name("fixtures") / "manifest-1.json"
    results = bench.results("--kernel", manifest, *QUICK, *SIZES, *flags, status=3)
    assert results and all("does not declare that it supports" in result["reason"] for result in results)


@pytest.mark.long
def test_a_files_mask_and_tables_agree_with_pytorch_and_reach_a_kernel(bench, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "src/candidates/python/package")
    monkeypatch.setenv("FMHA_BENCH", str(bench.path))
    import fmha_bench

    torch.manual_seed(1)
    q, k, v = torch.randn(3, 2, 2, 150, 64).bfloat16()
    document, visible = torch.arange(150) // 70, (torch.rand(1, 2, 150, 150) < 0.5) | torch.eye(150).bool()
    both = visible & (document[:, None] == document)
    o = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), both).bfloat16()
    given = {"layout": "bhsd", "visible": visible, "tables": {"document": document}}
    same = "document[key] == document[query]"
    fmha_bench.check(q, k, v, o, **given, mask_expr=same, save="in.safetensors")
    with pytest.raises(AssertionError):
        fmha_bench.check(q, k, v, o, **given)

    load = ("--load", "in.safetensors", "--layout", "bhsd", "--device", "sim:sm90")
    ran = bench.results(*load, "--mask-expr", same, "--dump", "dump.safetensors")
    checked = bench.results("check", "dump.safetensors")
    assert statuses(ran + checked) == ["pass"] * 2 and ran[0]["problem"] == checked[0]["problem"]
    assert "document[150]" in bench(*load, "--mask-expr", "document[key + 1] == 0", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--mask-expr", "key / (query - 3) > 0"), "position 53, key 0: it divides by zero"),
        (("--mask-expr", "kye < 3"), "key"),
        (("--mask-expr", "key); asm(x"), "--mask-expr"),
        (("--mask-expr", "document[key]"), "--load"),
        (("--score-expr", "key > query ? -inf : score"), "hide keys with --mask-expr"),
        (("--chunk", 8, "--topk", 4), "top-k"),
        (("--strides", "fused", "--page-size", 16), "dense"),
    ],
)
def test_a_problem_that_has_no_answer_is_refused_with_the_reason(bench, flags, words):
    assert words in bench(*QUICK, *SIZES, *flags, "--dry-run", status=2).stderr
