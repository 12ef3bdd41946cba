"""`tune` and `--tuning-table`. The simulator's cost is its count of instructions."""

import json
import shlex
from pathlib import Path

CASE = ("--device", "sim:sm80", "--sk", 1024)


def test_auto_runs_what_tune_found(bench):
    kept = {"kernel": "sm80-attention", "tuning": {"stages": 3}, "speedup": 1.5}
    bench("tune", *CASE, "--splits", "1,2", "--output", "t.json")
    table = json.loads(Path("t.json").read_text())
    table["entries"]["another problem"] = kept
    Path("t.json").write_text(json.dumps(table))
    assert "geometric mean of 1" in bench("tune", *CASE, "--axes", "splits", "--output", "t.json").stdout
    another, entry = json.loads(Path("t.json").read_text())["entries"].values()
    assert another == kept

    (tuned,) = bench.results(*CASE, "--inputs", "gauss", "--tuning-table", "t.json")
    (plain,) = bench.results(*CASE, "--inputs", "gauss")
    assert (tuned["id"], tuned["request"]["from_table"]) == (plain["id"], entry["tuning"])
    assert round(plain["counters"]["instructions"] / tuned["counters"]["instructions"], 3) == entry["speedup"]
    assert bench.results(*shlex.split(tuned["repro"])[1:])[0]["tuning"] == tuned["tuning"] != plain["tuning"]

    bench("tune", *CASE, "--splits", 2, "--output", "t.json")  # a narrower search
    assert list(json.loads(Path("t.json").read_text())["entries"].values()) == [kept, entry]

    assert "is for simulated" in bench("--device", "sim:sm90", "--tuning-table", "t.json", status=2).stderr
    assert "another --output" in bench("tune", "--device", "sim:sm90", "--output", "t.json", status=2).stderr


def test_a_table_of_schema_1_still_applies(bench):
    table = Path(__file__).parent / "fixtures/table-1.json"
    run = bench("--device", "sim:sm90", "--sk", "1k,2k,4k", "--tuning-table", table, "--dry-run")
    assert ["splits=3 " in line for line in run.stdout.splitlines()[1:]] == [True, False, False]
    assert "unsupported" not in run.stdout
    assert run.stderr.count("is passed over") == 2
    assert "has no entry" not in run.stderr
    run = bench("--device", "sim:sm90", "--sk", "1k,777", "--filter", "sk777", "--tuning-table", table, "--dry-run")
    assert "has no entry for b1-h1-kv1-sq1-sk777-hd64-bf16" in run.stderr


def test_bad_input_loses_nothing(bench):
    Path("notes.json").write_text('{"hd": 64}')
    assert "not a tuning table" in bench("tune", *CASE, "--output", "notes.json", status=2).stderr
    assert Path("notes.json").read_text() == '{"hd": 64}'
    assert "did you mean 'splits'" in bench("tune", *CASE, "--axes", "split", status=2).stderr
    assert "only built-in" in bench("tune", *CASE, "--kernel", "cudnn", status=2).stderr
    for flags in [("--kernel", "sm90-decode"), ("--splits", 9999)]:
        assert "is left out: " in bench("tune", *CASE, *flags, status=2).stderr
