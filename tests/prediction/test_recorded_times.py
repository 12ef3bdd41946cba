"""The model against times that an H100 took. A change to a built-in kernel's speed calls for new times."""

import runpy
import statistics

import pytest
from support.program import ROOT

ACCURACY = runpy.run_path(str(ROOT / "scripts/prediction_accuracy.py"))
UNSEEN = [row for row in ACCURACY["our_rows"]() if row["use"] == "test"]


def test_a_sample_of_short_calls(bench):
    short = [row for row in UNSEEN if row["time_us"] < 30 and "shape" not in row]
    sample = [
        row
        for kernel in ("prefill", "decode", "latent")
        for row in [one for one in short if kernel in one["case"]["kernel"]][:2]
    ]
    errors = [point.error for point in ACCURACY["predict"](bench.path, sample)]
    assert len(errors) >= 5 and statistics.median(errors) <= 0.1 and max(errors) <= 0.25


@pytest.mark.long
def test_a_third_of_all_and_the_choice_of_a_tuning(bench):
    rows = [row for number, row in enumerate(UNSEEN) if row.get("shape", number) % 3 == 0]
    points = ACCURACY["predict"](bench.path, rows)
    errors = [point.error for point in points]
    assert statistics.median(errors) <= 0.06 and statistics.quantiles(errors, n=10)[-1] <= 0.15
    assert statistics.geometric_mean(ACCURACY["regrets"](points)) <= 1.03
