"""`--kernel libmine.so`."""

import json
import subprocess
from pathlib import Path

from support.program import QUICK, ROOT, read_report, statuses

ONE_KEY = (*QUICK, "--sk", 1, "--heads", 2, "--batch", 3)


def build(*flags):
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/src/candidates/library/include"]
    source = Path(__file__).with_name("one_key.c")
    subprocess.run(["cc", *strict, *flags, "-shared", "-fPIC", source, "-o", "libone.so.1"], check=True)
    return "libone.so.1"


def test_each_way_of_going_wrong_costs_one_result(bench):
    kernel = build("-DVERSION=FMHA_ABI_VERSION")
    flags = ("--tuning", "fault=1:8", "--timeout", 2, "--json", "report.json")
    run = bench("--kernel", f"{kernel},sm80-attention", *ONE_KEY, *flags, status=1)
    results = read_report("report.json")["results"]
    in_release = ["hang", "fault"]
    assert statuses(results) == ["pass", "unsupported", "error", "fault", "hang", "fail", *in_release, "pass"]
    assert (results[0]["kernel"], results[1]["reason"]) == ("libone", "not on sm_90")
    assert "released" in run.stderr and "\n::error::" not in run.stderr and "\033" not in run.stderr


def test_printing_spares_the_report_with_no_worker(bench):
    run = bench("--kernel", build("-DVERSION=FMHA_ABI_VERSION"), *ONE_KEY, "--in-process", "--json", "-")
    assert json.loads(run.stdout)["results"][0]["status"] == "pass"
    assert "released" in run.stderr
    assert "unloaded" in run.stderr


def test_a_library_that_cannot_be_used_says_why(bench):
    for flags, reason in [
        (["-DVERSION=2"], "use a newer fmha-bench"),
        (["-DVERSION=0"], "set abi_version"),
        (["-DVERSION=1", "-Dfmha_plugin=other"], "does not define fmha_plugin()"),
        (["-DVERSION=1", "-DcudaMemcpy=absent"], "undefined symbol: absent"),
    ]:
        assert reason in bench.results("--kernel", build(*flags), *ONE_KEY, status=1)[0]["reason"]
