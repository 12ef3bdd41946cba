#!/usr/bin/env python3
"""Fails if two sources of a BATCHED target each have a private function of one name.

Compiled together, the two would be overloads, and a call could reach the wrong one with no error.
"""

import argparse
import re
import sys
from collections import defaultdict
from pathlib import Path

# These rely on clang-format, which starts a definition in the first column and labels a namespace's end.
ANONYMOUS_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
STATIC_DEFINITION = re.compile(r"^static .*(?:\n\w.*)?", re.MULTILINE)
FUNCTION_NAME = re.compile(r"^(?:[\w\[:](?:[^(=<\n]|<.*?>)*?[ *&])?(?!static_assert)([a-z_]\w*)\(", re.MULTILINE)
# The simulator finds these by the type of their first parameter, which is private to each file.
MEANT_AS_OVERLOADS = {"execute"}
UNBATCHED = re.compile(r"file\(GLOB unbatched CONFIGURE_DEPENDS (\S+)\)")


def private_functions(source: Path) -> set[str]:
    text = source.read_text()
    private = ANONYMOUS_NAMESPACE.findall(text) + STATIC_DEFINITION.findall(text)
    return {name for part in private for name in FUNCTION_NAME.findall(part)} - MEANT_AS_OVERLOADS


def sources_of(folder: Path) -> list[Path]:
    """A folder with its own CMakeLists.txt is another target."""
    nested = [child for child in folder.iterdir() if child.is_dir() and not (child / "CMakeLists.txt").exists()]
    return [*folder.glob("*.cpp"), *(source for child in nested for source in sources_of(child))]


def clashes(folder: Path) -> list[str]:
    owners: dict[str, list[str]] = defaultdict(list)
    patterns = UNBATCHED.findall((folder / "CMakeLists.txt").read_text())
    unbatched = {source for pattern in patterns for source in folder.glob(pattern)}
    for source in sorted(set(sources_of(folder)) - unbatched):
        for name in private_functions(source):
            owners[name].append(str(source))
    return [f"{' and '.join(files)} each define {name}(): rename one" for name, files in owners.items() if files[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="+", type=Path, help="folders to search for targets")
    targets = [target for root in parser.parse_args().roots for target in sorted(root.rglob("CMakeLists.txt"))]
    if not targets:
        parser.error("no target was found")
    found = [clash for target in targets if "BATCHED" in target.read_text() for clash in clashes(target.parent)]
    sys.exit("\n".join(sorted(found)) or None)


if __name__ == "__main__":
    main()
