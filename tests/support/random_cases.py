import json
import subprocess
import sys
from pathlib import Path

from support.program import ROOT


def random_cases(count, *flags):
    script = [sys.executable, ROOT / "scripts/random_config.py", str(count), *map(str, flags)]
    return json.loads(subprocess.check_output(script))["cases"]


def write_cases(cases):
    Path("cases.json").write_text(json.dumps({"cases": cases}))
    return "cases.json"
