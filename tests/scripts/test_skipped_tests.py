import subprocess
import sys

from support.program import ROOT, Program

MODULE = """
import pytest

@pytest.mark.skipif(True, reason="no nvcc")
@pytest.mark.parametrize("arch", [90, 100])
def test_compiles(arch): ...

def test_passes(): ...
"""
GOOGLETEST_OUTPUT = "timer_test.cpp:41: Skipped\nneeds a GPU\n[  SKIPPED ] Timer.Times (0 ms)\n"
TESTS = f"""
add_test(module "{sys.executable}" -m pytest -q -rfEs --no-fold-skipped test_module.py)
add_test(gpu.Timer.Times cat googletest.txt)
set_tests_properties(gpu.Timer.Times PROPERTIES SKIP_REGULAR_EXPRESSION "  SKIPPED ")
"""


def test_the_skips_of_googletest_and_those_inside_a_pytest_module_are_listed(tmp_path):
    files = {"test_module.py": MODULE, "googletest.txt": GOOGLETEST_OUTPUT, "CTestTestfile.cmake": TESTS}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    subprocess.run(["ctest", "--test-dir", tmp_path, "--output-junit", "tests.xml"], check=True)
    assert Program(sys.executable)(ROOT / "scripts/skipped_tests.py", tmp_path / "tests.xml").stdout.splitlines() == [
        "",
        "Skipped tests: 3",
        "  needs a GPU",
        "    gpu.Timer.Times",
        "  no nvcc",
        "    test_module.py::test_compiles[100]",
        "    test_module.py::test_compiles[90]",
    ]
