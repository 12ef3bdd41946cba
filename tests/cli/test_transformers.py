"""Every config class of `transformers` is read rightly, or with a note on what differs, or refused with a reason."""

import json
import math
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

PROBLEM = re.compile(
    r"(?m)^b\d+-h(?P<heads>\d+)-kv(?P<kv_heads>\d+)-sq\d+-sk(?P<keys>\d+)-hd(?P<hd>\d+)(?:-hdv(?P<hdv>\d+))?(?P<rest>\S+)"
)

# Where the probe sees something else than the model computes.
MISLEADING = {
    "doge": "its causal mask is folded into a bias",
    "git": "only its vision tower says whether it is causal",
    "pop2piano": "only its encoder runs",
    "t5gemma2": "its decoder's causal mask is joined to that of its cross attention",
    "openai_privacy_filter": "it scales both Q and K beforehand",
    "xlnet": "it generates text, but with no causal mask",
}


def read(bench, config):
    """The prefill's problems, or None if the config is refused; and the reason or the notes."""
    Path("config.json").write_text(json.dumps(config))
    flags = ("--model", "config.json", "--phase", "prefill", "--device", "sim:sm90", "--dry-run")
    done = subprocess.run([bench.path, *flags], capture_output=True, text=True, check=False)
    assert done.returncode in (0, 2), done.stderr
    said = "\n".join(line for line in done.stderr.splitlines() if "config.json" in line and "these parts" not in line)
    if done.returncode == 2:
        assert said, done.stderr
        return None, said
    return [problem_of(match) for match in PROBLEM.finditer(done.stdout)], said


def problem_of(match):
    def number(name):
        found = re.search(rf"-{name}(\d+(?:\.\d+)?)", match["rest"])
        return float(found[1]) if found else None

    problem = {name: int(match[name] or match["hd"]) for name in ("heads", "kv_heads", "hd", "hdv", "keys")}
    flags = {name: f"-{name}" in match["rest"] for name in ("causal", "sinks", "shared", "topk")}
    scale = number("scale") or problem["hd"] ** -0.5
    return problem | flags | {"scale": scale} | {name: number(name) for name in ("window", "left", "softcap")}


def agrees(problem, call, notes, is_image):
    """A note excuses only what it names."""
    names = ["heads", "causal", "softcap", "sinks"]
    if not (problem["shared"] and call.kv_heads > 1):  # transformers expands a latent cache
        names += ["kv_heads", "hd", "hdv"]
    if problem["left"] is not None:  # some models count the query's own key in what they pass on
        if call.window not in (problem["left"], problem["left"] + 1):
            return False
    elif not re.search("two-sided|reference_sliding|sliding_windows|through its cache", notes):
        names.append("window")
    if is_image and not re.search("--seqlen|mask_ratio", notes):
        names.append("keys")
    yarn = re.search(r"--scale (\S+)", notes)
    return (
        all(problem[name] == getattr(call, name) for name in names)
        and math.isclose(float(yarn[1]) if yarn else problem["scale"], call.scale, rel_tol=1e-4)
        and (not call.position_bias or bool(re.search("relative|position_embeddings_type", notes)))
    )


def disagreement(problems, notes, seen, is_image):
    if seen.finished and seen.calls:
        missing = [call for call in seen.calls if not any(agrees(p, call, notes, is_image) for p in problems)]
        extra = [p for p in problems if not any(agrees(p, call, notes, is_image) for call in seen.calls)]
        may_miss = re.search("left out|attn_res|_heads", notes)
        may_add = "within blocks" in notes or "attention_type" in notes
        return (missing, extra) if (missing and not may_miss) or (extra and not may_add) else None
    for name, values in (("heads", seen.heads), ("hd", seen.head_dims), ("causal", seen.causal)):
        if values and any(p[name] not in values and not p["shared"] for p in problems):
            return name, values, problems
    return None


def without_defaults(config, kind):
    """As older releases saved a nested config."""
    needed = re.compile("model_type|(^|_)(n|num|attention)_heads?$|hidden_size|n_embd|d_model|embed_dim|layers|config")
    return {key: value for key, value in config.items() if needed.search(key) or value != getattr(kind, key, None)}


def language_model(config):
    for name in ("thinker_config", "text_config", "vlm_config"):
        if getattr(config, name, None) is not None:
            return language_model(getattr(config, name))
    return config


@pytest.mark.filterwarnings("ignore")
def test_every_config_class_is_right_or_noted_or_refused(bench, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    transformers = pytest.importorskip("transformers")
    from transformers_oracle import observe

    transformers.logging.set_verbosity_error()
    verdicts, wrong, observations = {}, {}, {}
    for name, kind in transformers.CONFIG_MAPPING.items():
        try:
            config = kind()
        except Exception:
            verdicts[name] = "has no defaults"
            continue
        saved = json.loads(config.to_json_string())
        problems, notes = read(bench, saved)
        if problems is None:
            verdicts[name] = "refused"
            continue
        assert problems, name
        if re.search("model_type .* is not known", notes):
            verdicts[name] = "noted as unknown"
            continue

        model = language_model(config)
        if (key := model.to_json_string()) not in observations:
            observations[key] = observe(model)
        seen = observations[key]
        is_image = "patch_size" in saved and "image_size" in saved and model is config
        if name not in MISLEADING and (why := disagreement(problems, notes, seen, is_image)):
            wrong[name] = why, notes
        if problems[0]["causal"] and model is config:
            shorter, _ = read(bench, without_defaults(saved, kind))
            if shorter not in (None, problems):
                wrong[name] = "without its defaults", shorter, problems

        if notes:
            verdicts[name] = "noted"
        elif seen.finished and seen.calls and name not in MISLEADING:
            verdicts[name] = "right by its calls"
        else:
            verdicts[name] = "right by its attributes" if seen.heads or seen.head_dims else "not observed"

    counts = Counter(verdicts.values())
    print(counts)
    assert not wrong, "\n".join(f"{name}: {why}" for name, why in wrong.items())
    # So that neither the reader nor the probe can pass by giving up.
    assert counts["right by its calls"] >= 340 and counts["not observed"] <= 18
    assert counts["refused"] <= 170 and counts["noted as unknown"] <= 40
