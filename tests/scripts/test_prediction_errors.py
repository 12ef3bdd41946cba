import json
import subprocess
import sys

from support.program import ROOT


def test_only_cases_with_both_times_are_compared(tmp_path):
    reports = {
        "measured": [{"id": name, "timing": {"median_us": 100}} for name in ("fast", "slow", "peer")],
        "shipped": [{"id": name, "prediction": {"time_us": time}} for name, time in (("fast", 90), ("slow", 130))],
    }
    for name, results in reports.items():
        (tmp_path / name).write_text(json.dumps({"results": [*results, {"id": "unsupported"}]}))
    command = [sys.executable, ROOT / "scripts/prediction_errors.py", *reports]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert [" ".join(line.split()) for line in lines[1:]] == [
        "100.00 -10.0% fast",
        "100.00 +30.0% slow",
        "median 20.0%",
        "worst 30.0%",
    ]
