"""Turns a compiled CuTe DSL kernel into PTX and a manifest, which run on the simulator. See docs/your-kernel.md."""

import os
import re
import tempfile
from collections.abc import Sequence
from typing import Any

from . import _manifest
from ._manifest import Expression

__all__ = ["compile_for", "write_manifest"]

_FIRST_ARCH_WITH_OWN_FEATURES = 90


def compile_for(arch: int, function: Any, *arguments: Any) -> str:
    """The PTX of a @cute.jit function, with no GPU. The arguments may be null pointers and fake tensors."""
    from cutlass import cute

    target = f"sm_{arch}{'a' if arch >= _FIRST_ARCH_WITH_OWN_FEATURES else ''}"
    with tempfile.TemporaryDirectory() as folder:
        options = f"--gpu-arch {target} --generate-line-info --keep-ptx --dump-dir {folder}"
        return str(cute.compile(function, *arguments, options=options).__ptx__)


def write_manifest(
    path: str | os.PathLike[str], ptx: str, grid: Sequence[Expression], args: Sequence[dict[str, Any]], **keys: Any
) -> None:
    """Writes the manifest `path` and its PTX.

    The DSL's host code does not run, so `grid`, `args` and any `shared_bytes` must say what it would pass to the
    @cute.kernel, as entries of a manifest. `keys` are more keys of the manifest.
    """
    entries = re.findall(r"\.entry\s+([\w$]+)", ptx)
    if len(entries) != 1 and "entry" not in keys:
        raise ValueError(f"pass entry= one of the PTX's kernels: {', '.join(entries)}")
    _manifest.write(path, ptx.rstrip("\0"), {"entry": entries[0], "grid": list(grid), "args": list(args)}, keys)
