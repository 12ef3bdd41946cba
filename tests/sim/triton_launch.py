"""Compiles a Triton kernel with no GPU, and runs its PTX through `fmha-bench launch`."""

import json
import math
import os
import re
import subprocess
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import safetensors.numpy
import triton
from paths import BUILD
from triton.backends.compiler import GPUTarget

os.environ.setdefault("TRITON_CACHE_DIR", str(BUILD / "cache/triton"))

TYPE_NAMES = {
    np.uint8: "u8",
    np.int8: "i8",
    np.int32: "i32",
    np.float32: "fp32",
    np.float16: "fp16",
    ml_dtypes.bfloat16: "bf16",
    ml_dtypes.float8_e4m3fn: "fp8e4nv",
}


@dataclass
class Run:
    ptx: str
    result: dict
    tensors: dict


def type_of(value):
    if isinstance(value, np.ndarray):
        return "*" + TYPE_NAMES[value.dtype.type]
    return "i32" if isinstance(value, int) else "fp32"


def manifest_argument(name, value):
    if isinstance(value, np.ndarray):
        return {"buffer": name}
    return {"i32" if isinstance(value, int) else "f32": value}


def compile_for(arch, kernel, arguments, constants, options):
    signature = {name: type_of(value) for name, value in arguments.items()} | dict.fromkeys(constants, "constexpr")
    # What Triton's own launcher would tell the compiler, which vectorises and pipelines only aligned accesses.
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, value in enumerate(arguments.values())
        if isinstance(value, np.ndarray) or (isinstance(value, int) and value % 16 == 0)
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, target=GPUTarget("cuda", arch, 32), options=options)


def launch(folder, kernel, grid, arguments, constants, *, arch=90, edit=lambda ptx: ptx, flags=(), **options):
    """`arguments` are in the kernel's order, and `edit` may change the PTX first."""
    compiled = compile_for(arch, kernel, arguments, constants, options)
    ptx = edit(compiled.asm["ptx"])
    (folder / "kernel.ptx").write_text(ptx)
    manifest = {
        "source": "kernel.ptx",
        "entry": compiled.metadata.name,
        "grid": grid,
        "block": [int(re.search(r"\.reqntid (\d+)", ptx)[1])],
        "shared_bytes": compiled.metadata.shared,
        "workspaces": {"scratch": max(compiled.metadata.global_scratch_size * math.prod(grid), 16)},
        "args": [*(manifest_argument(*item) for item in arguments.items()), {"buffer": "scratch"}, {"u64": 0}],
    }
    (folder / "kernel.json").write_text(json.dumps(manifest))

    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    safetensors.numpy.save_file({name: array.view(np.uint8) for name, array in arrays.items()}, folder / "in.st")
    command = ["launch", "kernel.json", "--load", "in.st", "--dump", "out.st", "--json", "-", "--schedules", "3"]
    process = subprocess.run(
        [BUILD / "fmha-bench", *command, "--device", f"sim:sm{arch}", *flags],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert process.returncode in (0, 1), process.stderr
    dumped = safetensors.numpy.load_file(folder / "out.st")
    tensors = {name: dumped[name].view(array.dtype) for name, array in arrays.items()}
    return Run(ptx, json.loads(process.stdout)["results"][0], tensors)
