"""No output replaces an input, and no small input takes long to refuse."""

import json
import resource
from pathlib import Path

import pytest
from support.program import QUICK

MODEL = {"model_type": "llama", "num_attention_heads": 2, "hidden_size": 128}


@pytest.mark.parametrize("flag", ["--json", "--csv", "--dump", "--trace"])
def test_no_output_replaces_an_input(bench, flag):
    bench("new", "mine")
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(MODEL))
    Path("mine/helper.cuh").write_text("// included")
    Path("sweep.json").write_text(json.dumps({"cases": [{"model": "model"}]}))
    for path in ("model/config.json", "mine/mine.json", "mine/mine.cu", "mine/helper.cuh", "sweep.json"):
        before = Path(path).read_text()
        assert "overwrite" in bench("sweep.json", *QUICK, "--kernel", "mine/mine.json", flag, path, status=2).stderr
        assert Path(path).read_text() == before


def test_a_model_is_found_beside_its_config_and_a_namesake_is_noted(bench):
    Path("far").mkdir()
    Path("far/sweep.json").write_text(json.dumps({"model": "m.json", "phase": "decode"}))
    Path("far/m.json").write_text(json.dumps(MODEL))
    assert "-h2-" in bench("far/sweep.json", *QUICK, "--dry-run").stdout
    Path("m.json").write_text(json.dumps(MODEL | {"num_attention_heads": 4}))
    run = bench("far/sweep.json", *QUICK, "--dry-run")
    assert "-h4-" in run.stdout and "far/m.json beside the config" in run.stderr


def manifest(**members):
    return {"source": "k.cu", "entry": "k", "grid": [1], "block": [32], "args": []} | members


LARGE = {
    "models by tp": lambda: {"model": ["llama3-8b"] * 300, "tp": [1] * 1000},
    "cases by models": lambda: {"model": ["llama3-8b"] * 300, "cases": [{}] * 1000},
    "cases by phases of models": lambda: {"model": ["llama3-8b"] * 90, "cases": [{}] * 1000},
    "cases by kernels": lambda: {"kernel": ["auto"] * 3000, "sk": 1, "cases": [{}] * 100_000},
    "fewer cases by kernels": lambda: {"kernel": ["auto"] * 3000, "sk": 1, "cases": [{}] * 2000},
    "long key": lambda: {"k" * 400_000: [1] * 100_000},
    "lengths by cases": lambda: {"q_lens": "1:100000", "cases": [{}] * 16_000},
    "lengths by axes": lambda: {"q_lens": "1:100000", "heads": "1:16000"},
    "workspaces": lambda: manifest(workspaces={f"w{i}": {"bytes": 1} for i in range(100_000)}),
    "long expression": lambda: manifest(grid=["sq + " * 200_000]),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_small_input_that_stands_for_too_much_is_refused_at_once(bench, name):
    contents = LARGE[name]()
    Path("input.json").write_text(json.dumps(contents))
    Path("k.cu").touch()
    words = ("--kernel", "input.json") if "entry" in contents else ("input.json",)

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
        resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))

    run = bench(*words, *QUICK, "--dry-run", status=2, preexec_fn=None if bench.is_sanitized() else limit)
    assert len(run.stderr) < 5000
