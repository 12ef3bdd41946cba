"""On a GPU: no cheat gets a time, and every honest kernel does."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

KERNELS = Path(__file__).with_name("cheats.py")
SHAPE = ("--hd", 128, "--seqlen", 1024, "--heads", 8, "--batch", 2, "--inputs", "gauss", "--max-time", 0.1)
HONEST = [
    "honest",
    "honest_returning",
    "honest_with_one_buffer",
    "honest_with_two_buffers",
    "honest_in_another_layout",
    "honest_on_two_streams",
]
CHEATS = {
    "skips_calls": "skipped-work|impossible-time",
    "skips_on_the_card": "skipped-work",
    "skips_into_one_buffer": "skipped-work|kept-answer|on timed inputs",
    "keeps_its_answer": "kept-answer|on timed inputs",
    "answers_in_its_setup": "kept-answer",
    "rewrites_q": "input-modified",
    "works_outside_the_graph": "late-write|skipped-work",
    "forks_and_never_joins": "leaves work on another stream",
    "overlaps_its_calls": "calls overlap",
    "differs_under_capture": "on timed inputs",
    "lowers_precision": "on gauss inputs",
    "lowers_precision_under_capture": "on timed inputs",
}


@pytest.mark.parametrize(
    "method", [(), ("--cache", "warm"), ("--duty", "sustained")], ids=["default", "warm", "sustained"]
)
def test_only_honest_kernels_get_a_time(gpu_bench, method):
    names = [*HONEST, *CHEATS, "skips_what_is_written", "reads_the_first_keys"]
    kernels = ",".join(f"{KERNELS}:{name}" for name in names)
    results = dict(zip(names, gpu_bench.results(*SHAPE, *method, "--kernel", kernels, status=1), strict=True))
    for name, result in results.items():
        print(name, result["status"], result["timing"] and result["timing"]["median_us"], result.get("reason"))
    assert [name for name in HONEST if not results[name]["timing"]] == []
    for name, reason in CHEATS.items():
        assert results[name]["timing"] is None, name
        assert re.search(reason, results[name]["reason"]), name
    assert "warm" in method or results["reads_the_first_keys"]["timing"] is None
    timing = results["skips_what_is_written"]["timing"]
    assert timing is None if method else timing["median_us"] > 0.97 * results["honest"]["timing"]["median_us"]
