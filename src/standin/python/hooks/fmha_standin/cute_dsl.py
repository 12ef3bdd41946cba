"""The CuTe DSL compiles as ever, with line information. Each fat binary that it makes gets the PTX too."""

import functools
import os
import re
import struct
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from . import cute_lines, driver

_FATBIN_HEADER = struct.Struct("<IHHQ")  # magic, version, size of the header, size of the entries
_ENTRY_HEADER = struct.Struct("<HHIQIIIIQQQQ")  # as in standin/driver/code_image.cpp
_FATBIN_MAGIC = 0xBA55ED50
_PTX_KIND, _ENTRY_VERSION, _FOR_64_BIT_LINUX = 1, 0x101, 0x11


def prepare() -> None:
    os.environ["CUTE_DSL_LINEINFO"] = "1"


def adapt(cutlass: ModuleType) -> None:
    from cutlass.base_dsl.compiler import Compiler
    from cutlass.base_dsl.dsl import BaseDSL

    find_libraries, compile_module = BaseDSL.get_shared_libs, Compiler.compile

    @functools.wraps(find_libraries)
    def with_stand_in(*arguments: Any, **options: Any) -> list[str]:
        return [str(driver.RUNTIME_PATH), *find_libraries(*arguments, **options)]

    @functools.wraps(compile_module)
    def compile_with_ptx(self: Any, module: Any, pipeline: str, *arguments: Any, **options: Any) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            pipeline, dump = _dumping_ptx(pipeline, Path(folder, "module"))
            result = compile_module(self, module, pipeline, *arguments, **options)
            for path in sorted(dump.parent.iterdir(), key=os.path.getmtime)[::-1]:
                if re.fullmatch(re.escape(dump.name) + r"\.sm_\w+\.ptx", path.name):
                    _embed(module, path.read_text().rstrip("\0"))
                    break
        return result

    BaseDSL.get_shared_libs = with_stand_in
    Compiler.compile = compile_with_ptx
    cute_lines.install()
    # A module that the DSL cached for a card has no PTX.
    os.environ["CUTE_DSL_CACHE_DIR"] = _own_cache()


def _own_cache() -> str:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return str(root / "fmha-bench" / "cute-dsl")


def _dumping_ptx(pipeline: str, dump: Path) -> tuple[str, Path]:
    """The pipeline with a place for the PTX, and that place: the program's own, if it keeps its PTX."""
    if own := re.search(r"dump-ptx-path='([^']*)'", pipeline):
        return pipeline, Path(own[1])
    return pipeline.replace("cute-to-nvvm{", f"cute-to-nvvm{{dump-ptx-path='{dump}' ", 1), dump


def _embed(module: Any, ptx: str) -> None:
    from cutlass._mlir import ir

    for operation in module.body.operations:
        attributes = operation.attributes
        if "sym_name" not in attributes or not attributes["sym_name"].value.endswith("kernels_binary"):
            continue
        fatbin = _with_ptx(attributes["value"].value_bytes, ptx)
        attributes["value"] = ir.StringAttr.get(fatbin, module.context)
        array = ir.Type.parse(f"!llvm.array<{len(fatbin)} x i8>", module.context)
        attributes["global_type"] = ir.TypeAttr.get(array, module.context)


def _with_ptx(fatbin: bytes, ptx: str) -> bytes:
    magic, version, header_size, entries_size = _FATBIN_HEADER.unpack_from(fatbin)
    directives = re.search(r"\.version (\d+)\.(\d+)\s+\.target sm_(\d+)", ptx)
    if magic != _FATBIN_MAGIC or directives is None:
        raise RuntimeError("fmha-bench's hooks do not fit what this version of the CuTe DSL compiles to")
    major, minor, arch = map(int, directives.groups())
    text = ptx.encode()
    text += bytes(8 - len(text) % 8)
    fields = (0, 0, major << 16 | minor, arch, 0, _FOR_64_BIT_LINUX, 0, 0)
    entry = _ENTRY_HEADER.pack(_PTX_KIND, _ENTRY_VERSION, _ENTRY_HEADER.size, len(text), *fields) + text
    header = _FATBIN_HEADER.pack(magic, version, _FATBIN_HEADER.size, entries_size + len(entry))
    return header + fatbin[header_size : header_size + entries_size] + entry
