import json
import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
from support.program import FIXTURES, QUICK, ROOT, read_report, schema


def planned_ids(bench, *words):
    return [line.split()[0] for line in bench(*words, "--dry-run").stdout.splitlines()[1:]]


def test_the_main_job_falls_back_on_the_simulator_and_pipes_its_report(bench):
    run = bench("--hd", 128, "--sk", 512)
    (result,) = json.loads(run.stdout)["results"]
    assert result["status"] == "pass" and result["check"]["cosine"] > 0.999
    assert result["device"] == "sim:sm100" and result["timing"] is None
    assert "no GPU" in run.stderr and "1 pass" in run.stderr


def test_a_terminal_gets_the_table(bench):
    reader, terminal = pty.openpty()
    subprocess.run([bench.path, *QUICK, "--sk", "9"], stdout=terminal, check=True)
    shown = os.read(reader, 1 << 16).decode()
    assert "sm90-decode" in shown and "schema" not in shown


def test_the_repro_command_gives_the_same_result(bench):
    flags = (
        "--sq",
        3,
        "--sk",
        70,
        "--heads",
        2,
        "--kv-heads",
        1,
        "--causal",
        "--scale",
        0.3,
        "--stages",
        3,
        "--seed",
        5,
    )
    (first,) = bench.results(*QUICK, *flags)
    (again,) = bench.results(*shlex.split(first["repro"])[1:])
    assert (again["id"], again["check"]) == (first["id"], first["check"])


def test_a_dump_loads_as_the_same_problem(bench):
    (dumped,) = bench.results(*QUICK, "--sq", 2, "--sk", 50, "--causal", "--dtype", "fp16", "--dump", "d.safetensors")
    (loaded,) = bench.results("--device", "sim:sm90", "--load", "d.safetensors")
    assert (loaded["id"], loaded["check"]["cosine"]) == (dumped["id"], dumped["check"]["cosine"])

    Path("cut.safetensors").write_bytes(Path("d.safetensors").read_bytes()[:-10])
    assert "cut.safetensors" in bench("--load", "cut.safetensors", status=2).stderr


def test_other_benchmarks_flags_are_aliases(bench):
    theirs = ("--headdim", 128, "--seqlen-q", 4, "--seqlen_k=9", "--batch-size", 2, "--nheads", 4, "--nheads-kv", 2)
    ours = ("--hd", 128, "--sq", 4, "--sk", 9, "--batch", 2, "--heads", 4, "--kv-heads", 2)
    assert planned_ids(bench, *theirs, "--causal") == planned_ids(bench, *ours, "--mask", "causal")


def test_a_filter_picks_by_text_or_glob(bench):
    picked = planned_ids(bench, "--hd", "64,128", "--filter", "sk128-hd64,sk5*hd128")
    assert [re.search(r"sk\d+-hd\d+", name)[0] for name in picked] == ["sk128-hd64", "sk512-hd128"]


def test_a_profile_run_launches_once_and_is_still_checked(bench):
    (result,) = bench.results("--device", "sim:sm90", "--sk", 9, "--profile")
    assert len(result["check"]["comparisons"]) == 1 and result["check"]["repeatable"] is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sk 0", "--sk: must be at least 1"),
        ("--sk -5", "--sk: must be at least 1"),
        ("--sk", "--sk: needs a value"),
        ("--sk --hd 64", "--sk: needs a value"),
        ("--kv-head 2", "did you mean --kv-heads?"),
        ("--hd 64 128", "commas and no spaces"),
        ("--kernel sm90-prefil", "did you mean 'sm90-prefill'?"),
        ("--tuning clutser=2", "did you mean 'cluster'?"),
        ("--inputs guass", "did you mean 'gauss'?"),
        ("--device sim:sm70", "--device: 'sim:sm70' is not one of"),
        ("--seed 1 --seed 2", "takes one value"),
        ("--sk 1000m --heads 4096", "of memory"),
        ("--json no/such/folder.json", "--json: cannot write"),
        ("--json a --csv a", "would overwrite"),
        ("--shard 4/3", "--shard: must be at most 3"),
        ("--resume", "needs --json"),
        ("--strict", "needs --baseline"),
        ("--filter nothing", "matches no id"),
        ("--precision 0.005", "this is in percent"),
        ("absent.json", "cannot read absent.json"),
        ("smoek", "did you mean 'smoke'?"),
        ("compar a b", "did you mean the command 'compare'?"),
        ("compare a", "usage: fmha-bench compare BASE.json... NEW.json"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(bench, words, message):
    run = bench(*words.split(), status=2)
    assert message in run.stderr
    assert run.stdout == "" and os.listdir() == []


@pytest.mark.parametrize("output", ["--dump", "--trace"])
@pytest.mark.parametrize("reader", [(), ("--baseline",)])
def test_no_output_replaces_an_input(bench, reader, output):
    text = (FIXTURES / ("report-1.json" if reader else "config-1.json")).read_text()
    Path("mine.json").write_text(text)
    assert "would overwrite it" in bench(*reader, "mine.json", *QUICK, output, "mine.json", status=2).stderr
    assert Path("mine.json").read_text() == text


def test_the_repro_of_a_hang_keeps_the_limit_that_found_it(bench):
    (result,) = bench.results("--hd", 128, "--sk", 512, *QUICK, "--step-limit", 10, status=1)
    assert "--step-limit 10" in result["repro"]


def test_an_unfinished_run_does_not_pass_the_gate(bench):
    report = json.loads((FIXTURES / "report-1.json").read_text())
    report["results"] = [result for result in report["results"] if result["status"] == "pass"]
    report["coverage"]["planned"] = report["coverage"]["total"] = len(report["results"]) + 1
    Path("part.json").write_text(json.dumps(report))
    bench("compare", "part.json", "part.json", "--markdown", "gate.md", status=1)
    assert "the new report is from a run that did not finish" in Path("gate.md").read_text()
    assert "same" in Path("gate.md").read_text().splitlines()[0]


def test_what_the_machine_lacks_exits_3(bench):
    assert "no GPU" in bench("--device", "cuda", status=3).stderr
    (result,) = bench.results("--kernel", "cudnn", "--sk", 9, status=3)
    assert (result["status"], result["reason"]) == ("unsupported", "cuDNN needs a GPU")


def test_schema_1_stays_readable(bench):
    assert planned_ids(bench, FIXTURES / "config-1.json") == [
        "b2-h4-kv2-sq1-sk128-hd64-bf16.sm90-decode.cluster1.splits2",
        "b2-h4-kv2-sq1-sk256-hd64-bf16.sm90-decode.cluster1.splits2",
        "b1-h1-kv1-sq1024-sk1024-hd128-hdv64-bf16-causal.sm90-prefill.stages2.tile_m128.tile_n64",
        "b1-h1-kv1-sq3-sk5-hd64-fp16-causal-top-left-vt-scale0.5.cudnn",
    ]
    old = read_report(FIXTURES / "report-1.json")["results"]
    new = bench.results("report", FIXTURES / "report-1.json", status=1)
    assert [(r["id"], r["status"]) for r in new] == [(r["id"], r["status"]) for r in old]
    for before, after in zip(old, new, strict=True):
        assert (before["timing"] or {}).items() <= (after["timing"] or {}).items()


def test_the_config_schema_fits_the_configs_and_knows_every_key(bench):
    config_schema = schema("config")
    for path in [FIXTURES / "config-1.json", *(ROOT / "configs").glob("*.json")]:
        jsonschema.validate(json.loads(re.sub(r"(?m)^\s*//.*", "", path.read_text())), config_schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"cases": [{"seed": 1}]}, config_schema)

    Path("unknown.json").write_text('{"zzzzzzzzzzzz": 1}')
    keys = bench("unknown.json", status=2).stderr.split("expected one of: ")[1].strip().split(", ")
    described = {*config_schema["properties"], *config_schema["$defs"]["axes"]["properties"]}
    assert described - {"$schema", "schema", "description"} == set(keys)


def test_the_report_schema_knows_every_field(bench):
    def closed(node):
        if not isinstance(node, dict):
            return node
        closing = {"additionalProperties": False} if "properties" in node else {}
        return {key: closed(value) for key, value in node.items()} | closing

    bench(*QUICK, "--sk", 9, "--json", "sim.json")
    bench("compare", FIXTURES / "report-1.json", FIXTURES / "report-1.json", "--json", "gpu.json", status=1)
    for path in ("sim.json", "gpu.json"):
        jsonschema.validate(read_report(path), closed(schema("report")))
