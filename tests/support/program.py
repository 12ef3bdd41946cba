import json
import os
import subprocess
from pathlib import Path

import jsonschema

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FMHA_BUILD_DIR", ROOT / "build"))
FIXTURES = ROOT / "tests/cli/fixtures"
# The least that still runs a kernel through the whole tool.
# A run of the long tier may have a hundred kernels to compile.
TIMEOUT_S = 1800 if "FMHA_SLOW_TESTS" in os.environ else 600
QUICK = ("--device", "sim:sm90", "--inputs", "gauss")


def schema(name):
    return json.loads((ROOT / f"configs/schema/{name}.schema.json").read_text())


def read_report(path):
    report = json.loads(Path(path).read_text())
    jsonschema.validate(report, schema("report"))
    return report


class Program:
    def __init__(self, path=BUILD / "fmha-bench"):
        self.path = path

    def __call__(self, *words, status=0, **options):
        run = subprocess.run(
            [self.path, *map(str, words)], capture_output=True, text=True, timeout=TIMEOUT_S, **options
        )
        assert run.returncode == status, run.stdout[-2000:] + run.stderr
        return run

    def is_sanitized(self):
        """Limits on time and memory are for the ordinary build."""
        return b"__asan_init" in Path(self.path).read_bytes()

    def results(self, *words, status=0):
        self(*words, "--json", "last.json", status=status)
        return read_report("last.json")["results"]


def statuses(results):
    return [result["status"] for result in results]
