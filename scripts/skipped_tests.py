#!/usr/bin/env python3
"""Lists the tests that were skipped, by reason, from ctest's JUnit file.

ctest counts a whole pytest module as one test that passed, so the skips inside it are read from its output.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

GOOGLETEST_SKIP = re.compile(r": Skipped\n(.*?)\s*^\[  SKIPPED \]", re.MULTILINE | re.DOTALL)
# As `pytest -rs --no-fold-skipped` prints it, with a path that is relative to a folder of the build.
PYTEST_SKIP = re.compile(r"^SKIPPED (?:\.\./)*(\S.*?)(?: - Skipped: (.*))?$", re.MULTILINE)


def skips(junit: Path) -> Iterator[tuple[str, str]]:
    for case in ElementTree.parse(junit).iter("testcase"):
        output = case.findtext("system-out", "")
        yield from PYTEST_SKIP.findall(output)
        if case.get("status") in ("notrun", "disabled"):
            reason = GOOGLETEST_SKIP.search(output)
            yield case.attrib["name"], reason[1] if reason else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("junit", type=Path, help="the file of ctest --output-junit")
    by_reason = defaultdict(list)
    for name, reason in skips(parser.parse_args().junit):
        by_reason[reason or "no reason was given"].append(name)
    print(f"\nSkipped tests: {sum(map(len, by_reason.values()))}")
    for reason, names in sorted(by_reason.items()):
        print(f"  {reason}", *sorted(names), sep="\n    ")


if __name__ == "__main__":
    main()
