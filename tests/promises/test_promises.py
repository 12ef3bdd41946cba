"""What worked with a release keeps working, and what it stored opens whole.

Each folder here is from one release, and is never edited. Additions are allowed, and so are faster kernels: nothing
pins machine code, counters, the choice of `auto` or an automatic tuning.
"""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from record_release import DEVICE, MIXED, SWEEP, TENSORS, first_column, flags_in, problem_ids, write_broken_copies
from support.program import FIXTURES, read_report, schema, statuses


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def interface(release):
    return json.loads((release / "interface.json").read_text())


def leaves(node, path=()):
    """Each value of a JSON document, by its path."""
    if isinstance(node, dict | list):
        children = node.items() if isinstance(node, dict) else enumerate(node)
        return {where: leaf for key, child in children for where, leaf in leaves(child, (*path, key)).items()}
    return {path: node}


def kind_of(value):
    return float if type(value) is int else type(value)


def rows(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def test_commands_keep_their_flags(bench, interface):
    for command, flags in interface["flags"].items():
        assert set(flags) - set(flags_in(bench(*command.split(), "--help").stdout)) == set(), command


def test_configs_keep_their_keys(bench, interface):
    described = {*schema("config")["properties"], *schema("config")["$defs"]["axes"]["properties"]}
    assert set(interface["config_keys"]) <= described
    Path("all.json").write_text(json.dumps(dict.fromkeys(interface["config_keys"]) | {"schema": 1, "cases": [{}]}))
    bench("all.json", *DEVICE, "--dry-run")


def test_built_in_names_stay(bench, interface):
    for topic, names in interface["names"].items():
        assert set(names) <= set(bench("list", topic).stdout.split()), topic


def test_kernels_keep_their_tuning_axes(bench, interface):
    for kernel, axes in interface["tuning_axes"].items():
        for axis in axes:
            bench("--kernel", kernel, *DEVICE, "--dry-run", f"--tuning={axis}=auto,1", "--sk", 1)


def test_ids_stay(bench, interface):
    for flags, ids in interface["ids"].items():
        assert first_column(bench(*flags.split(), *DEVICE, "--kernel", "sm80-attention", "--dry-run").stdout) == ids
    for sweep, problems in interface["problems"].items():
        assert set(problems) <= set(problem_ids(bench(*sweep.split(), *DEVICE, "--dry-run").stdout)), sweep


def test_an_exported_kernel_runs_and_its_report_keeps_its_fields_and_columns(bench, release):
    subprocess.run(["tar", "-xzf", release / "export.tar.gz"], check=True)
    write_broken_copies()
    bench(*MIXED, "--json", "new.json", "--csv", "new.csv", status=1)
    old, new = read_report(release / "report.json"), read_report("new.json")
    assert [(r["id"], r["status"]) for r in new["results"]] == [(r["id"], r["status"]) for r in old["results"]]
    fields = leaves(new)
    for path, value in leaves(old).items():
        assert path in fields
        assert value is None or kind_of(fields[path]) is kind_of(value), path
    columns = rows(release / "report.csv")[0]
    assert rows("new.csv")[0][: len(columns)] == columns


def test_a_report_opens_whole(bench, release):
    bench("report", release / "report.json", "--json", "new.json", "--csv", "new.csv", status=1)
    old, new = leaves(read_report(release / "report.json")), leaves(read_report("new.json"))
    assert {path: new.get(path, "lost") for path in old} == old
    stored = rows(release / "report.csv")
    assert [row[: len(stored[0])] for row in rows("new.csv")] == stored


def test_a_journal_resumes(bench, release):
    kept = json.loads((release / "journal.partial").read_text().splitlines()[2])
    shutil.copy(release / "journal.partial", "run.json.partial")
    assert "resuming with 1 of 3" in bench(*SWEEP, "--json", "run.json", "--resume").stderr
    results = read_report("run.json")["results"]
    assert statuses(results) == ["pass"] * 3
    assert leaves(kept).items() <= leaves(results[0]).items()


def test_a_tensor_dump_is_judged_and_loaded_as_the_same_problem(bench, release):
    (problem,) = problem_ids(bench(*TENSORS.split(), *DEVICE, "--dry-run").stdout)
    dump = release / "dump.safetensors"
    for result in bench.results("check", dump) + bench.results("--load", dump, *DEVICE, "--kernel", "sm80-attention"):
        assert result["status"] == "pass"
        assert result["id"].startswith(problem + ".")


def test_exit_codes_stay(bench, release):
    def timed(name, samples_us):
        report = read_report(FIXTURES / "report-1.json")
        report["results"] = [next(result for result in report["results"] if result["timing"])]
        report["coverage"] |= {"total": 1, "planned": 1}
        timing = report["results"][0]["timing"]
        timing |= {"samples_us": samples_us, "low_us": min(samples_us), "high_us": max(samples_us)}
        timing["median_us"] = sorted(samples_us)[len(samples_us) // 2]
        Path(name).write_text(json.dumps(report))
        return name

    base, noisy = timed("base.json", [10.0] * 9), timed("noisy.json", [5.0] * 4 + [11.0] + [20.0] * 4)
    bench("compare", base, base, status=0)
    bench("compare", base, noisy, status=0)
    bench("report", release / "report.json", status=1)
    bench("--hd", "nonsense", status=2)
    bench("--device", "cuda", status=3)
    bench("compare", base, timed("slow.json", [20.0] * 9), status=4)
    bench("compare", base, noisy, "--strict", status=5)


@pytest.mark.parametrize("device", ["sim:sm90", "sim:sm100"])
def test_the_names_of_the_ptx_wrappers_compile(bench, release, device):
    launch = {"source": str(release / "wrappers.cu"), "entry": "wrappers", "grid": 1, "block": 128}
    Path("wrappers.json").write_text(json.dumps(launch | {"args": [{"u64": 0}]}))
    assert statuses(bench.results("launch", "wrappers.json", "--device", device)) == ["pass"]


def test_a_ragged_blackwell_kernel_of_the_first_release_still_passes(bench):
    """Its maps are far larger than K and V, and its manifest has no `clear_bit_85`. The archive has that release's
    sources, and the arguments that `export` writes for this problem."""
    subprocess.run(["tar", "-xzf", Path(__file__).parent / "exports/sm100-decode-ragged.tar.gz"], check=True)
    flags = ["--kernel", "copy/sm100-decode.json", "--device", "sim:sm100", "--inputs", "gauss"]
    flags += ["--hd", 64, "--q-lens", "1,1", "--kv-lens", "40,7"]
    (result,) = bench.results(*flags)
    assert result["status"] == "pass"
    assert {(each["severity"], "bit 85" in each["message"]) for each in result["findings"]} == {("warning", True)}

    manifest = Path("copy/sm100-decode.json")
    manifest.write_text(manifest.read_text().replace('"fill": "zero"', '"fill": "zero", "clear_bit_85": true'))
    assert bench.results(*flags)[0]["findings"] == []
