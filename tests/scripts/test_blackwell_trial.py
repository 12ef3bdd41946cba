"""scripts/blackwell_trial.sh, on a mock of a card."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.program import FIXTURES, ROOT, read_report

# It runs the card's work on the simulator, and gives each result a recorded time. All else is the program itself.
MOCK = """#!{python}
import json, subprocess, sys
from pathlib import Path

words = sys.argv[1:]
if "cuda:0" not in words:
    sys.exit(subprocess.call(["{program}", *words]))
output = Path(words[-1])
if words[0] == "calibrate":
    output.write_text(json.dumps(json.loads(Path("{card}").read_text()) | dict(arch={arch})))
    sys.exit()
keys = dict(selftest="1", probe="2").get(words[0], "128")
subprocess.call(["{program}", "sweep.json", "--sk", keys, "--inputs=gauss", "--device=sim:sm{arch}", "--json", output])
report = json.loads(output.read_text())
report["results"][0]["timing"] = json.loads(Path("timing.json").read_text())
output.write_text(json.dumps(report))
sys.exit(words[0] == "probe")
"""


@pytest.mark.long
@pytest.mark.parametrize(("arch", "models"), [(100, ["shipped", "calibrated"]), (103, ["calibrated"])])
def test_a_trial_goes_on_after_a_failure_and_compares_each_model_that_the_card_has(bench, arch, models):
    recorded = json.loads((FIXTURES / "report-1.json").read_text())["results"]
    Path("timing.json").write_text(json.dumps(next(result["timing"] for result in recorded if result.get("timing"))))
    Path("sweep.json").write_text(json.dumps({"kernel": "sm100-decode", "hd": 64, "sk": 128}))
    card = ROOT / "src/prediction/cards/b200.json"
    Path("mock").write_text(MOCK.format(python=sys.executable, program=bench.path, card=card, arch=arch))
    Path("mock").chmod(0o755)
    command = [ROOT / "scripts/blackwell_trial.sh", "my trial", "cuda:0", "sweep.json"]
    subprocess.run(command, env=os.environ | {"FMHA_BENCH": str(Path("mock").resolve())}, check=True)
    assert len(read_report("my trial/report.json")["results"]) == 3
    assert Path("my trial/prediction.txt").read_text().splitlines()[0].split() == ["measured", "us", *models, "case"]


def test_each_blackwell_kernel_has_a_case_in_the_trial(bench):
    listed = bench("list", "kernels").stdout.splitlines()
    kernels = {line.split()[0] for line in listed if line.startswith("sm100-")}
    plan = bench("blackwell-trial", "--device", "sim:sm100", "--predict-only", "--dry-run").stdout.splitlines()
    planned = " ".join(line for line in plan if "unsupported" not in line)
    assert len(kernels) >= 6 and [kernel for kernel in kernels if f".{kernel}" not in planned] == []
