#!/usr/bin/env python3
"""Fails if two headers define a type of one name in one namespace.

The compiler says nothing unless a source includes both. The linker then gives both types one copy constructor.
"""

import argparse
import re
import sys
from collections import defaultdict
from pathlib import Path

# This relies on clang-format, which starts a definition in the first column and labels a namespace's end.
LINE = re.compile(
    r"^(?:namespace (?P<opens>[\w:]+) \{$|(?P<closes>\}  // namespace )"
    r"|(?:struct|class|union|enum class) (?:alignas\(\w+\) )?(?P<type>\w+) (?:final )?[:{])",
    re.MULTILINE,
)


def types_in(header: Path) -> set[str]:
    namespaces: list[str] = []
    types = set()
    for line in LINE.finditer(header.read_text()):
        if line["opens"]:
            namespaces.append(line["opens"])
        elif line["closes"]:
            namespaces.pop()
        else:
            types.add("::".join([*namespaces, line["type"]]))
    return types


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder to search for headers")
    owners: dict[str, list[str]] = defaultdict(list)
    for header in sorted(parser.parse_args().root.rglob("*.hpp")):
        for name in types_in(header):
            owners[name].append(str(header))
    if not owners:
        parser.error("no type was found")
    found = [f"{' and '.join(files)} each define {name}: rename one" for name, files in owners.items() if files[1:]]
    sys.exit("\n".join(sorted(found)) or None)


if __name__ == "__main__":
    main()
