"""What the helpers for compilers share: PTX and a kernel manifest on the disk."""

import json
import os
import re
from pathlib import Path
from typing import Any

Expression = str | int | float


def threads_of(ptx: str) -> list[int]:
    """The block that the compiler fixed."""
    found = re.search(r"\.(?:reqntid|maxntid)\s+([\d, ]+)", ptx)
    if found is None:
        raise ValueError("the PTX does not state its block: pass block=[x, y, z]")
    return [int(size) for size in found[1].split(",")]


def arch_condition(ptx: str) -> str:
    found = re.search(r"\.target\s+sm_(\d+)(\w?)", ptx)
    if found is None:
        raise ValueError("the PTX has no .target")
    return f"arch {'==' if found[2] else '>='} {found[1]}"


def write(path: str | os.PathLike[str], ptx: str, manifest: dict[str, Any], keys: dict[str, Any]) -> None:
    """Writes `path`, and the PTX beside it. The user's `keys` win, but conditions and workspaces add up."""
    path = Path(path)
    source = path.with_suffix(".ptx")
    theirs = keys.get("requires", [])
    conditions = [
        arch_condition(ptx),
        *([theirs] if isinstance(theirs, str) else theirs),
        *manifest.get("requires", []),
    ]
    whole = {"source": source.name, **manifest, **keys, "requires": conditions}
    if "workspaces" in manifest:
        whole["workspaces"] = manifest["workspaces"] | keys.get("workspaces", {})
    if "block" not in whole:
        whole["block"] = threads_of(ptx)
    members = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in whole.items())
    source.write_text(ptx)
    path.write_text(f"{{\n{members}\n}}\n")
