"""Small Hugging Face configs, with the shapes that their models have. test_transformers.py tries every class."""

import json
import re
from pathlib import Path

import pytest


def read(bench, config, *flags):
    """The problems' ids without the usual sizes and type, and the notes."""
    Path("config.json").write_text(json.dumps(config))
    done = bench("--model", "config.json", *flags, "--device", "sim:sm90", "--dry-run")
    ids = re.findall(r"(?m)^(b\d+-\S+?)\.[a-z]", done.stdout)
    notes = "\n".join(line for line in done.stderr.splitlines() if "config.json" in line)
    return [re.sub("^b1-|-sq4096-sk4096|-sq1-sk8192|-bf16", "", name).replace("b16-", "decode ") for name in ids], notes


def small(model_type, **keys):
    return {"model_type": model_type, "num_attention_heads": 8, "hidden_size": 512, **keys}


def both_phases(*ids):
    return [*ids, *(f"decode {name}" for name in ids)]


TWO_LAYERS = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 128}
PLAIN = "h8-kv8-hd64"
LATENT = {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "kv_lora_rank": 512}
V4 = {"head_dim": 512, "sliding_window": 128, "index_topk": 512, "compress_ratios": [0, 4], "num_hidden_layers": 2}
MIMO = small("mimo_v2_flash", num_key_value_heads=2, head_dim=192, v_head_dim=128)
BART = {"model_type": "bart", "d_model": 512, "encoder_attention_heads": 8, "decoder_attention_heads": 4}

EXACT = {
    "gemma4": (
        {"text_config": small("gemma4_text", **TWO_LAYERS, per_layer_config={"01": {"head_dim": 512}})},
        both_phases("h8-kv4-hd512-causal-scale1", "h8-kv4-hd256-causal-scale1-window128"),
    ),
    "gemma3n": (
        small("gemma3n_text", sliding_window=128),
        both_phases("h8-kv2-hd256-causal-scale1", "h8-kv2-hd256-causal-scale1-window128"),
    ),
    "gemma3 with heads narrower than its default scalar": (
        small("gemma3_text", head_dim=64, sliding_window=None),
        both_phases("h8-kv4-hd64-causal-scale0.0625"),
    ),
    "mimo as transformers saves it": (
        MIMO | TWO_LAYERS,
        both_phases("h8-kv2-hd192-hdv128-causal", "h8-kv4-hd192-hdv128-causal-window128-sinks"),
    ),
    "mimo as it was published": (
        MIMO
        | {"swa_num_key_value_heads": 8, "swa_head_dim": 128, "sliding_window": 128, "hybrid_layer_pattern": [0, 1]}
        | {"add_swa_attention_sink_bias": False, "add_full_attention_sink_bias": True},
        both_phases("h8-kv2-hd192-hdv128-causal-sinks", "h8-kv8-hd128-causal-window128"),
    ),
    "dbrx": (
        {"model_type": "dbrx", "d_model": 6144, "n_heads": 48, "attn_config": {"kv_n_heads": 8, "clip_qkv": 8}},
        both_phases("h48-kv8-hd128-causal"),
    ),
    "zamba2": (
        small("zamba2", attention_head_dim=128, kv_channels=64, layers_block_type=["mamba", "hybrid"]),
        both_phases("h8-kv8-hd128-causal-scale0.125"),
    ),
    "recurrent gemma": (
        small("recurrent_gemma", attention_window_size=99, block_types=["recurrent", "attention"]),
        both_phases(f"{PLAIN}-causal-window99"),
    ),
    "modernbert decoder": (
        small("modernbert-decoder", local_attention=256),
        both_phases(f"{PLAIN}-causal", f"{PLAIN}-causal-window128"),
    ),
    "t5gemma2": (
        small("t5gemma2_text", head_dim=64, num_key_value_heads=8, query_pre_attn_scalar=64, **TWO_LAYERS),
        [f"{PLAIN}-scale0.125", f"{PLAIN}-scale0.125-left63-right64"],
    ),
    "modernbert": (small("modernbert"), [PLAIN, f"{PLAIN}-left64-right64"]),
    "llama 4": (
        small("llama4_text", head_dim=64, attention_chunk_size=512),
        both_phases(f"{PLAIN}-causal", f"{PLAIN}-causal-chunk512"),
    ),
    "gpt-neo": (
        {"model_type": "gpt_neo", "num_heads": 8, "hidden_size": 512, "window_size": 99},
        both_phases(f"{PLAIN}-causal-scale1", f"{PLAIN}-causal-scale1-window99"),
    ),
    "heads for each layer": (
        small("laguna", **TWO_LAYERS, num_attention_heads_per_layer=[16, 8]),
        both_phases("h8-kv8-hd128-causal", "h16-kv8-hd128-causal-window128"),
    ),
    "the file's spelling before the class's default": (
        small("step3p5", num_attention_groups=2),
        both_phases("h8-kv2-hd128-causal"),
    ),
    "deepseek v4 under another name": (
        small("deepseek_ref", **V4),
        both_phases("h8-kv1-hd512-causal-window128-sinks-shared", "h8-kv1-hd512-causal-window128-sinks-shared-topk512"),
    ),
    "latent with no rope": (
        small("deepseek_v3", **LATENT | {"qk_nope_head_dim": 256, "qk_rope_head_dim": 0}),
        ["h8-kv8-hd256-hdv128-causal", "decode h8-kv1-hd512-causal-scale0.0625-shared"],
    ),
    **{name: (small(name), [PLAIN]) for name in ("electra", "esm", "wav2vec2", "siglip_text_model")},
    "convbert": (small("convbert"), ["h4-kv4-hd64"]),
    "bert as a decoder": (small("bert", is_decoder=True), both_phases(f"{PLAIN}-causal")),
    "bart": (BART, [PLAIN, "h4-kv4-hd128-causal", "h4-kv4-hd128", "decode h4-kv4-hd128-causal", "decode h4-kv4-hd128"]),
    "an encoder-decoder's encoder alone": (BART | {"architectures": ["BartEncoderModel"]}, [PLAIN]),
    "an encoder and a decoder in parts": (
        {"is_encoder_decoder": True, "encoder": small("bert"), "decoder": small("bert", num_attention_heads=4)},
        [PLAIN, "h4-kv4-hd128-causal", "h4-kv4-hd128", "decode h4-kv4-hd128-causal", "decode h4-kv4-hd128"],
    ),
    "whisper": (
        BART
        | {"model_type": "whisper", "decoder_attention_heads": 8}
        | {"max_source_positions": 1500, "max_target_positions": 448},
        [
            "h8-kv8-sq1500-sk1500-hd64",
            "h8-kv8-sq448-sk448-hd64-causal",
            "h8-kv8-sq448-sk1500-hd64",
            "decode h8-kv8-sq1-sk448-hd64-causal",
            "decode h8-kv8-sq1-sk1500-hd64",
        ],
    ),
    "registers": (
        small("dinov2_with_registers", image_size=[224, 112], patch_size=16, num_register_tokens=4),
        ["h8-kv8-sq103-sk103-hd64"],
    ),
}


@pytest.mark.parametrize(("config", "expected"), EXACT.values(), ids=EXACT)
def test_a_config_gives_its_models_shapes_and_no_note(bench, config, expected):
    assert read(bench, config) == (expected, "")


YARN = {"type": "yarn", "factor": 40, "mscale_all_dim": 1.0}
CAUSAL = [f"{PLAIN}-causal"]


@pytest.mark.parametrize(
    ("config", "expected", "words"),
    [
        (small("mpnet"), [PLAIN], "relative position bias"),
        (small("bert", position_embedding_type="relative_key"), [PLAIN], "position_embedding_type"),
        (
            {"model_type": "t5", "num_heads": 8, "d_kv": 64, "d_model": 1024},
            [f"{PLAIN}-scale1", f"{PLAIN}-causal-scale1"],
            "relative position bias",
        ),
        (small("bloom"), CAUSAL, "ALiBi"),
        (small("mpt", attn_config={"alibi": True}), CAUSAL, "not modelled: alibi"),
        (small("bert", **TWO_LAYERS), [PLAIN], "sliding_window is a two-sided window"),
        (small("llama", layer_types=["chunked_attention"]), CAUSAL, "no attention_chunk_size"),
        (small("llama", layer_types=["novel_attention"]), CAUSAL, "'novel_attention'"),
        (small("llama", attn_novelty=3, novel_mlp=3), CAUSAL, "not modelled: attn_novelty$"),
        (small("llama", num_hidden_layers=2, per_layer_config={"1": {"kv_fold": 2}}), CAUSAL, "kv_fold"),
        (small("deepseek_v3", **LATENT, rope_scaling=YARN), ["h8-kv8-hd192-hdv128-causal"], "--scale 0.135234"),
        ({"text_config": small("llama"), "vision_config": {}}, CAUSAL, "left out: vision_config"),
        (small("novel"), CAUSAL, "give --mask none if it is an encoder"),
        (small("novel", architectures=["NovelForMaskedLM"]), [PLAIN], "'novel' is not known"),
        (small("qwen2_5_vl", patch_size=14), [PLAIN], "set it with --seqlen"),
    ],
)
def test_what_is_not_modelled_is_named(bench, config, expected, words):
    ids, notes = read(bench, config, "--phase", "prefill")
    assert ids == expected
    assert re.search(words, notes)


def test_a_given_mask_settles_the_doubt(bench):
    config = {"n_heads": 8, "dim": 512}
    assert read(bench, config, "--phase", "prefill", "--mask", "none") == ([PLAIN], "")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "mamba2", "num_heads": 128, "head_dim": 64}, "not softmax attention"),
        (small("llama", layer_types=["linear_attention"]), "none of its layers"),
        ({"model_type": "swin", "num_heads": [3, 6], "embed_dim": 96}, "one stage's --heads"),
        ({"model_type": "sam", "vision_config": small("sam_vision_model")}, "its parts (vision_config)"),
        (small("laguna", **TWO_LAYERS, num_attention_heads_per_layer=[16]), "fewer entries"),
        (small("llama", layer_types=["full_attention"] * 2000), "more than 1024 layers"),
        (small("llama", per_layer_config={"first": {}}), "per_layer_config.first"),
    ],
)
def test_a_config_that_cannot_be_read_is_refused_with_the_reason(bench, config, words):
    Path("config.json").write_text(json.dumps(config))
    assert words in bench("--model", "config.json", status=2).stderr
