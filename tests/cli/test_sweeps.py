import os
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.program import QUICK, ROOT, read_report, statuses

SWEEP = (*QUICK, "--sk", 2048, "--batch", "1:12")
JOURNAL = Path("report.json.partial")


def outcomes(results):
    """All of each result but the model's estimates."""
    exact = [{name: count for name, count in r["counters"].items() if not name.startswith("model_")} for r in results]
    return [result | {"counters": counters} for result, counters in zip(results, exact, strict=True)]


def start_sweep(bench):
    """Returns once two results are in the journal."""
    process = subprocess.Popen([bench.path, *map(str, SWEEP), "--json", "report.json"], stdout=subprocess.DEVNULL)
    while not JOURNAL.exists() or JOURNAL.read_text().count("\n") < 4:
        assert process.poll() is None
        time.sleep(0.005)
    return process


def worker_of(process):
    _relay, pid = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return int(pid)


def test_an_interrupted_run_keeps_the_finished_report_of_that_name(bench):
    bench(*QUICK, "--sk", 1, "--json", "report.json")
    finished = Path("report.json").read_text()
    process = start_sweep(bench)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert Path("report.json").read_text() == finished
    assert len(bench.results("report", JOURNAL, status=1)) >= 2


def test_a_second_run_leaves_the_first_ones_journal_alone(bench):
    process = start_sweep(bench)
    process.send_signal(signal.SIGSTOP)
    assert "another run is writing" in bench(*QUICK, "--sk", 1, "--json", "./report.json", status=2).stderr
    process.kill()
    process.wait()
    journal = JOURNAL.read_text()
    for aside in ("old", "old.2"):
        JOURNAL.write_text(journal)
        bench(*QUICK, "--sk", 1, "--json", "report.json")
        assert Path(f"{JOURNAL}.{aside}").read_text() == journal
    assert not list(Path().glob(".*.lock"))


def test_time_in_suspension_is_no_hang(bench):
    Path("slow.py").write_text(
        "import pathlib, time, fmha_bench\n"
        "@fmha_bench.kernel(tensors='dlpack')\n"
        "def attention(q, k, v):\n"
        "    pathlib.Path('running').touch()\n"
        "    while not pathlib.Path('go').exists(): time.sleep(0.01)\n"
        "    raise fmha_bench.Unsupported('it woke')\n"
    )
    words = [bench.path, *QUICK, "--sk", "1", "--kernel", "slow.py", "--timeout", "3", "--json", "report.json"]
    process = subprocess.Popen(words, start_new_session=True)
    while not Path("running").exists():
        assert process.poll() is None
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGSTOP)
    time.sleep(3.2)
    os.killpg(process.pid, signal.SIGCONT)
    time.sleep(0.2)
    Path("go").touch()
    process.wait()
    assert read_report("report.json")["results"][0]["reason"] == "it woke"


@pytest.mark.parametrize("flag", ["--dump", "--trace"])
def test_a_full_disk_is_charged_to_no_kernel(bench, flag):
    assert "No space left" in bench(*QUICK, "--sk", 1, flag, "/dev/full", "--json", "report.json", status=3).stderr
    bench(*QUICK, "--sk", 1, "--json", "report.json", "--resume")


def test_resuming_tries_an_error_again(bench):
    bench(*QUICK, "--sk", 1, "--json", "report.json")
    Path("report.json").write_text(Path("report.json").read_text().replace('"status": "pass"', '"status": "error"'))
    bench(*QUICK, "--sk", 1, "--json", "report.json", "--resume")


def test_a_sweep_that_is_stopped_or_divided_has_the_results_of_an_unbroken_one(bench):
    unbroken = outcomes(bench.results(*SWEEP, "--jobs", 2))

    for stop, status in [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)]:
        process = start_sweep(bench)
        process.send_signal(stop)
        assert process.wait() == status
        kept = len(bench.results("report", JOURNAL, status=1))
        assert 2 <= kept < 12
        assert f"resuming with {kept} of 12" in bench(*SWEEP, "--json", "report.json", "--resume").stderr
        assert outcomes(read_report("report.json")["results"]) == unbroken
        assert not JOURNAL.exists()

    for shard in (1, 2, 3):
        bench(*SWEEP, "--shard", f"{shard}/3", "--json", f"{shard}.json")
    assert outcomes(bench.results("report", "3.json", "1.json", "2.json")) == unbroken
    assert "gap: no report for shard 2/3" in bench("report", "1.json", "3.json", status=1).stderr


def test_a_killed_worker_costs_at_most_one_case(bench):
    process = start_sweep(bench)
    os.kill(worker_of(process), signal.SIGKILL)
    status = process.wait()
    summary = read_report("report.json")["summary"]
    # The signal may fall between two cases, and then it costs none.
    assert (status, summary["pass"], summary["error"]) in [(1, 11, 1), (0, 12, 0)]


def test_a_full_disk_keeps_the_old_report_and_the_finished_cases(bench):
    small = (*QUICK, "--sk", "1:12", "--json", "report.json")
    bench(*small)
    old = Path("report.json").read_text()
    run = bench(*small, status=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)))
    assert "--resume" in run.stderr
    assert Path("report.json").read_text() == old
    assert re.search(r"resuming with [1-9] of 12", bench(*small, "--resume").stderr)


@pytest.mark.parametrize(
    ("change", "message"), [(("--sk", 9, "--seed", 2), "--seed"), (("--sk", 10), "not part of this sweep")]
)
def test_resuming_another_sweep_is_refused(bench, change, message):
    bench(*QUICK, "--sk", 9, "--json", "report.json")
    assert message in bench(*QUICK, *change, "--json", "report.json", "--resume", status=2).stderr


def test_with_no_gpu_the_gate_fails_a_kernel_that_issues_an_extra_mma(bench):
    extra_mma = """
      asm volatile("{ .reg .b32 a; .reg .f32 d<4>; mov.b32 a, 0; mov.f32 d0, 0f00000000;"
                   "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                   "{d0,d1,d2,d3}, {a,a,a,a}, {a,a}, {d0,d0,d0,d0}; }");"""
    for path in shutil.copytree(ROOT / "kernels", Path("edited")).rglob("*.cu"):
        path.write_text(re.sub(r"__global__[^{]*\{", lambda start: start[0] + extra_mma, path.read_text()))

    suite = (*QUICK, "--kernel", "sm90-decode", "--sk", "100,300")
    bench(*suite, "--json", "base.json")
    assert "2 same" in bench(*suite, "--baseline", "base.json", "--json", "same.json").stdout
    heavier = bench(*suite, "--kernel-dir", "edited", "--baseline", "base.json", "--json", "new.json", status=4)
    assert "2 slower" in heavier.stdout and "mma_flops" in heavier.stdout
    bench("compare", "new.json", "base.json")


def test_a_run_of_nothing_keeps_the_report_that_it_replaces(bench):
    bench(*QUICK, "--sk", 9, "--json", "r.json")
    for _ in range(2):
        bench(*QUICK, "--sk", 9, "--kernel", "sm100-prefill", "--json", "r.json", status=3)
    assert statuses(read_report("r.json.old")["results"]) == ["pass"]
    assert not Path("r.json.old.2").exists()
