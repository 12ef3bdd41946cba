"""Presets, Hugging Face configs, and the flags of the features that models use."""

import json
import math
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from support.program import QUICK
from support.random_cases import random_cases, write_cases


def planned(bench, *words):
    """The problems' ids."""
    return re.findall(r"(?m)^(b\d+-\S+?)\.sm", bench(*words, "--device", "sim:sm90", "--dry-run").stdout)


def test_a_preset_gives_each_phase_and_kind_of_layer_and_flags_override_it(bench):
    assert planned(bench, "--model", "llama3-8b", "--tp", 16) == [
        "b1-h2-kv1-sq4096-sk4096-hd128-bf16-causal",
        "b16-h2-kv1-sq1-sk8192-hd128-bf16-causal",
    ]
    assert planned(bench, "--model", "gpt-oss", "--phase", "prefill", "--sk", 256, "--dtype", "fp16") == [
        "b1-h64-kv8-sq256-sk256-hd64-fp16-causal-sinks",
        "b1-h64-kv8-sq256-sk256-hd64-fp16-causal-window128-sinks",
    ]


def test_seqlen_leaves_decode_its_one_query_and_sq_does_not(bench):
    def sizes(*flags):
        return [re.search(r"sq\d+-sk\d+", name)[0] for name in planned(bench, "--model", "llama3-8b", *flags)]

    assert sizes("--seqlen", 512) == ["sq512-sk512", "sq1-sk512"]
    assert sizes("--sq", 4, "--sk", 512) == ["sq4-sk512", "sq4-sk512"]


def test_a_model_with_a_kv_head_for_each_head_keeps_that_under_other_heads(bench):
    assert planned(bench, "--model", "vit-b16", "--heads", "6,24") == [
        f"b1-h{heads}-kv{heads}-sq197-sk197-hd64-bf16" for heads in (6, 24)
    ]


def test_deepseek_decodes_from_its_latent_cache(bench):
    assert planned(bench, "--model", "deepseek-v3", "--tp", 8, "--scale", "auto") == [
        "b1-h16-kv16-sq4096-sk4096-hd192-hdv128-bf16-causal",
        "b16-h16-kv1-sq1-sk8192-hd576-hdv512-bf16-causal-page64-shared",
    ]


V3 = {
    "num_attention_heads": 128,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "kv_lora_rank": 512,
}
V4 = {
    "model_type": "deepseek_v4",
    "num_key_value_heads": 1,
    "head_dim": 512,
    "sliding_window": 128,
    "num_hidden_layers": 3,
}


@pytest.mark.parametrize(
    ("preset", "config"),
    [
        ("deepseek-v3", V3),
        ("deepseek-v3.2", {**V3, "index_topk": 2048}),
        ("deepseek-v4-flash", {**V4, "num_attention_heads": 64, "index_topk": 512, "compress_ratios": [0, 4, 128, 0]}),
        (
            "deepseek-v4-pro",
            {**V4, "num_attention_heads": 128, "index_topk": 1024, "compress_ratios": [128, 4, 128, 0]},
        ),
    ],
)
def test_a_deepseek_config_gives_its_preset_but_for_the_cache_format(bench, preset, config):
    Path("config.json").write_text(json.dumps(config))
    ids = planned(bench, "--model", "config.json")
    assert len(ids) >= 2 and ids == planned(bench, "--model", preset, "--page-size", "off", "--kv-dtype", "dtype")


@pytest.mark.parametrize("device", ["sim:sm90", "sim:sm100"])
def test_auto_finds_a_kernel_for_every_preset(bench, device):
    plan = bench("--model", "all", "--device", device, "--dry-run").stdout
    assert "hd104" in plan and "unsupported" not in plan
    assert "gemma2-27b" in bench("list", "models").stdout


@pytest.mark.parametrize("flags", ["--dtype fp16", "--dtype fp8", "--kv-dtype fp8", "--page-size off", "--topk off"])
def test_the_presets_of_one_format_do_not_keep_a_flag_from_all_the_others(bench, flags):
    assert len(planned(bench, "--model", "all", *flags.split())) > 40


def test_nvfp4_and_mxfp8_have_presets(bench):
    plan = bench("--model", "llama3-70b-nvfp4,llama3-70b-mxfp8", "--device", "sim:sm100", "--dry-run").stdout
    assert re.findall(r"(?m)^(b\d+-\S+?)\.sm100", plan) == [
        "b1-h64-kv8-sq4096-sk4096-hd128-bf16-causal",
        "b16-h64-kv8-sq1-sk8192-hd128-bf16-causal-page64-kvnvfp4",
        "b1-h64-kv8-sq4096-sk4096-hd128-mxfp8-causal",
    ]


LLAMA = {"model_type": "llama", "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096}
GEMMA = {"model_type": "gemma2", "num_attention_heads": 4, "head_dim": 128, "sliding_window": 64}
GEMMA4 = {**GEMMA, "model_type": "gemma4_text", "global_head_dim": 512, "num_global_key_value_heads": 1}
QWEN = {**LLAMA, "sliding_window": 64, "use_sliding_window": True, "num_hidden_layers": 4}
VIT = {"num_attention_heads": 12, "hidden_size": 768, "image_size": 224, "patch_size": 16}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({**LLAMA, "torch_dtype": "float16", "sliding_window": None}, ["h32-kv8-hd128-fp16-causal"]),
        ({**LLAMA, "sliding_window": 64}, ["h32-kv8-hd128-bf16-causal-window64"]),
        ({**LLAMA, "sliding_window": 64, "use_sliding_window": False, "head_dim": 64}, ["h32-kv8-hd64-bf16-causal"]),
        ({**LLAMA, "sliding_window": 64, "layer_types": ["full_attention"]}, ["h32-kv8-hd128-bf16-causal"]),
        (
            {"text_config": {**GEMMA, "query_pre_attn_scalar": 256, "attn_logit_softcapping": 50.0}},
            [f"h4-kv4-hd128-bf16-causal-scale0.0625{window}-softcap50" for window in ("", "-window64")],
        ),
        (
            {**LLAMA, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128},
            ["h32-kv32-hd192-hdv128-bf16-causal"],
        ),
        (
            {"text_config": {"model_type": "gemma3_text", "hidden_size": 2560, "sliding_window": 1024}},
            ["h8-kv4-hd256-bf16-causal", "h8-kv4-hd256-bf16-causal-window1024"],
        ),
        (
            {**GEMMA4, "attention_k_eq_v": True},
            ["h4-kv1-hd512-bf16-causal-scale1", "h4-kv4-hd128-bf16-causal-scale1-window64"],
        ),
        ({"text_config": {"model_type": "mistral", "sliding_window": None}}, ["h32-kv8-hd128-bf16-causal"]),
        ({"thinker_config": {"text_config": {**LLAMA, "dtype": "float16"}}}, ["h32-kv8-hd128-fp16-causal"]),
        ({**QWEN, "max_window_layers": 3}, ["h32-kv8-hd128-bf16-causal", "h32-kv8-hd128-bf16-causal-window64"]),
        ({**QWEN, "max_window_layers": 4}, ["h32-kv8-hd128-bf16-causal"]),
        ({**LLAMA, "sliding_window": 0, "time_step_limit": [-math.inf, math.inf]}, ["h32-kv8-hd128-bf16-causal"]),
        ({"dim": 4096, "n_heads": 32, "n_kv_heads": 8}, ["h32-kv8-hd128-bf16-causal"]),
        (VIT, ["h12-kv12-sq197-sk197-hd64-bf16"]),
        ({**VIT, "vocab_size": 1000}, ["h12-kv12-hd64-bf16-causal"]),
    ],
)
def test_a_hugging_face_config_is_read(bench, config, expected):
    Path("config.json").write_text(json.dumps(config))
    ids = planned(bench, "--model", "config.json", "--phase", "prefill")
    assert [name.removeprefix("b1-").replace("-sq4096-sk4096", "") for name in ids] == expected


def test_a_list_of_layers_with_attention_of_their_own_is_named(bench):
    Path("config.json").write_text(json.dumps({**LLAMA, "block_configs": [{"attention": {"n_heads_in_group": 8}}]}))
    assert "not modelled: block_configs" in bench("--model", "config.json", "--dry-run").stderr


def test_numbers_that_json_lacks_matter_only_under_a_key_that_is_read(bench):
    harmless = {"name": 'a \\" NaN: Infinity', "limits": [-math.inf, math.nan], "attn_logit_softcapping": math.inf}
    Path("config.json").write_text(json.dumps({**LLAMA, **harmless}), encoding="utf-16")
    assert not any("softcap" in name for name in planned(bench, "--model", "config.json"))
    for key, value in [
        ("attn_logit_softcapping", math.nan),
        ("sliding_window", -math.inf),
        ("attention_multiplier", math.inf),
        ("num_key_value_heads", math.inf),
    ]:
        Path("config.json").write_text(json.dumps({**LLAMA, key: value}))
        message = bench("--model", "config.json", status=2).stderr
        assert key in message and json.dumps(value) in message


def test_a_config_whose_head_dim_is_not_whole_is_refused(bench):
    Path("config.json").write_text(json.dumps({**LLAMA, "hidden_size": 100}))
    assert "add the key 'head_dim'" in bench("--model", "config.json", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--model lama3-8b", "did you mean 'llama3-8b'?"),
        ("--model llama3-8b --tp 3", "do not divide among 3 GPUs; they do among 1,2,4,8,16,32"),
        ("--model llama3-8b --heads 4", "change --heads or --kv-heads"),
        ("--model gpt-oss --mask none", "or --window off"),
        ("--page-size 2000000000 --heads 1k --device sim:sm90", "lower --page-size"),
        ("--model vit-b16 --phase decode", "only the prefill"),
        ("--tp 8", "needs --model"),
        ("--window 8", "add --mask causal"),
        ("--page-size 16 --v-layout transposed", "pages hold V by rows"),
        ("--q-lens 1,2 --kv-lens 3", "has 2 lengths"),
        ("--q-lens 0,0", "nothing to compute"),
        ("--kv-lens 3,4 --batch 5", "--batch: the lengths of --kv-lens decide this"),
        ("--softcap -1", "--softcap"),
        ("--kv-dtype fp16", "have that type or fp8"),
        ("--shared-kv --hdv 128", "lower --hdv from 128"),
        ("--shared-kv --v-layout transposed", "leave out --v-layout transposed"),
        ("--topk 0", "--topk"),
    ],
)
def test_bad_input_is_refused_with_its_cause(bench, flags, words):
    assert words in bench(*flags.split(), status=2).stderr


def test_all_features_survive_a_repro_a_dump_and_a_check(bench):
    flags = "--q-lens 2,0,1 --kv-lens 70,5,0 --heads 2 --causal --window 20 --softcap 3 --sinks --page-size 5"
    (result,) = bench.results(*flags.split(), *QUICK, "--dump", "dump.safetensors")
    (again,) = bench.results(*shlex.split(result["repro"])[1:])
    assert (again["id"], again["check"]) == (result["id"], result["check"])
    (loaded,) = bench.results("--load", "dump.safetensors", "--device", "sim:sm90")
    assert loaded["problem"] == {**result["problem"], "page_size": 0}
    bench("check", "dump.safetensors")
    (wrong,) = bench.results("check", "dump.safetensors", "--window", 19, status=1)
    assert wrong["check"]["diagnosis"]["cause"] == "window-off-by-one"


def test_scales_lists_and_shared_kv_survive_a_repro_a_dump_and_a_check(bench):
    flags = "--sq 9 --sk 70 --heads 2 --kv-heads 1 --hd 96 --hdv 64 --kv-dtype fp8 --shared-kv --topk 20"
    (result,) = bench.results(*flags.split(), *QUICK, "--dump", "dump.safetensors")
    (again,) = bench.results(*shlex.split(result["repro"])[1:])
    assert (again["id"], again["check"]) == (result["id"], result["check"])
    (loaded,) = bench.results("--load", "dump.safetensors", "--device", "sim:sm90")
    (checked,) = bench.results("check", "dump.safetensors")
    assert loaded["problem"] == checked["problem"] == result["problem"]
    assert "the file of --load has topk 20" in bench("--load", "dump.safetensors", "--topk", "off", status=2).stderr
    bench("--sk", 3, *QUICK, "--dump", "apart.safetensors")
    assert "v must be k[..., :64]" in bench("check", "apart.safetensors", "--shared-kv", status=2).stderr


@pytest.mark.parametrize("device", ["sim:sm90", "sim:sm100"])
@pytest.mark.parametrize(
    "sizes",
    [
        "--phase decode --batch 1 --sk 140",
        pytest.param("--phase prefill --sq 70 --sk 140 --heads 2 --kv-heads 1", marks=pytest.mark.long),
    ],
)
def test_every_preset_passes_at_short_lengths(bench, device, sizes):
    models = "all,flashmla-v3.2,flashmla-v4-flash,flashmla-v4-pro,flashmla-v4.1,llama3-70b-nvfp4"
    results = bench.results("--model", models, *sizes.split(), "--device", device, "--inputs", "gauss")
    assert {result["status"] for result in results} == {"pass"}


@pytest.mark.parametrize(
    ("device", "kernels"),
    [
        ("sim:sm90", "auto"),
        ("sim:sm100", "auto"),
        pytest.param("sim:sm90", "sm80*,sm90*", marks=pytest.mark.long),
        pytest.param("sim:sm100", "sm100*", marks=pytest.mark.long),
    ],
)
def test_every_kernel_passes_the_edge_cases_that_it_supports(bench, device, kernels):
    results = bench.results("edge-cases", "--device", device, "--kernel", kernels, "--inputs", "needles,offset")
    results = [result for result in results if not result["kernel"].endswith(("-backward", "-mxfp8"))]  # have no case
    passed = Counter(result["kernel"] for result in results if result["status"] == "pass")
    assert passed.total() > len(results) / 2
    if kernels == "auto":
        assert passed.total() == len(results)
    else:
        assert min(passed[result["kernel"]] for result in results) >= 4


@pytest.mark.parametrize("suite", ["edge-cases", "edge-cases-large"])
def test_the_edge_cases_take_a_kernel_that_lacks_their_tuning_axes(bench, suite):
    bench("new", "mine")
    flags = ("--kernel", "mine/mine.json", "--device", "sim:sm90", "--dry-run", "--filter", "*b1-*")
    assert ".mine" in bench(suite, *flags).stdout
    assert "no kernel has the tuning axis 'stages'" in bench(suite, *flags, "--stages", 2, status=2).stderr


@pytest.mark.parametrize(("device", "seed"), [("sim:sm90", "1"), ("sim:sm100", "2")])
def test_random_combinations_of_features_pass(bench, device, seed):
    cases = write_cases(random_cases(6, "--features", "--longest", 150, "--seed", seed))
    results = bench.results(cases, "--device", device, "--inputs", "gauss,needles,cliff")
    assert {result["status"] for result in results} == {"pass"}
