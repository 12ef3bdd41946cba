"""Turns a compiled Triton kernel into PTX and a manifest, which run on the simulator. See docs/your-kernel.md."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.tools.tensor_descriptor import TensorDescriptor

from . import _manifest
from ._manifest import Expression

__all__ = ["compile_for", "write_manifest"]

_WARP_THREADS = 32
_ALIGNMENT = 16
_SCALARS = {"i1": "u8", "u1": "u8", "fp16": "f16", "fp32": "f32", "fp64": "f64"}  # the others have the same names
_DTYPES = {"bf16": "bf16", "fp16": "fp16", "fp8e4nv": "fp8"}
_MAP_DTYPES = {"fp8e4nv": "u8", "i8": "u8"}
_SWIZZLE_BYTES = (0, 32, 64, 128)
# Whether to pad with NaN, and from Triton 3.7 on whether to round fp32 to tf32.
_DESCRIPTOR_FLAGS = 2 if hasattr(TensorDescriptor, "round_f32_to_tf32") else 1


def compile_for(
    arch: int,
    kernel: Any,
    types: Mapping[str, str],
    constants: Mapping[str, Any],
    multiples_of_16: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Compiles a @triton.jit function with no GPU, for a compute capability such as 100.

    `types` holds Triton's names, such as "*bf16" or "fp32"; a parameter that it leaves out is an "i32". `options` are
    those of a launch, such as num_warps.
    """
    names = kernel.arg_names
    _require_parameters([*types, *constants, *multiples_of_16], names)
    signature = {name: "constexpr" if name in constants else types.get(name, "i32") for name in names}
    # What Triton's own launcher would tell the compiler, which vectorises and pipelines only aligned accesses.
    aligned = [name for name in names if signature[name].startswith("*") or name in multiples_of_16]
    attributes = {(names.index(name),): [["tt.divisibility", _ALIGNMENT]] for name in aligned}
    source = triton.compiler.ASTSource(kernel, signature, dict(constants), attributes)
    return triton.compile(source, target=GPUTarget("cuda", arch, _WARP_THREADS), options=options)


def write_manifest(
    path: str | os.PathLike[str],
    compiled: Any,
    grid: Sequence[Expression],
    args: Mapping[str, Any] | None = None,
    **keys: Any,
) -> None:
    """Writes the manifest `path` and its PTX, for what `compile_for` or a launch returned.

    `args` gives each parameter a buffer's name or an expression; by default, its own name. A tensor descriptor takes
    {"buffer": ..., "shape": [...], "strides": [...]}. `keys` are more keys of the manifest, such as `supports`.
    Whatever the compiler assumed of an argument becomes a condition.
    """
    launch = _Launch(compiled, args or {})
    metadata = compiled.metadata
    blocks = [f"({grid[0]}) * {metadata.num_ctas}" if metadata.num_ctas > 1 else grid[0], *grid[1:]]
    scratch = " * ".join([str(metadata.global_scratch_size), *(f"({size})" for size in blocks)])
    manifest = {
        "entry": metadata.name,
        "supports": launch.dtypes,
        "requires": launch.conditions,
        "grid": blocks,
        "cluster": metadata.num_ctas,
        "shared_bytes": metadata.shared,
        "workspaces": {"triton_scratch": scratch},
        # Triton adds two parameters: its scratch memory, and its profiler's.
        "args": [*launch.arguments, {"buffer": "triton_scratch"}, {"u64": 0}],
    }
    if "supports" in keys:
        keys["supports"] = [*launch.dtypes, *keys["supports"]]
    _manifest.write(path, compiled.asm["ptx"], manifest, keys)


def _require_parameters(given: Sequence[str], names: Sequence[str]) -> None:
    if strangers := [name for name in given if name not in names]:
        raise ValueError(f"the kernel has no parameter '{strangers[0]}'; it has {', '.join(names)}")


class _Launch:
    """The manifest's arguments for a compiled kernel, and the conditions under which it may run."""

    def __init__(self, compiled: Any, args: Mapping[str, Any]) -> None:
        self.arguments: list[dict[str, Any]] = []
        self.conditions: list[str] = []
        self.dtypes: list[str] = []
        self._maps = iter(getattr(compiled.metadata, "tensordesc_meta", None) or ())
        source = compiled.src
        _require_parameters(list(args), source.fn.arg_names)
        for index, name in enumerate(source.fn.arg_names):
            kind, value = source.signature.get(name, "constexpr"), args.get(name, name)
            if not isinstance(kind, str):
                raise ValueError(f"'{name}' is a tuple, which a manifest cannot pass: pass its members")
            if (index,) in source.constants:
                constant = source.constants[index,]
                # Triton also makes a constant of an ordinary argument that was 1.
                if name in args or (constant is not None and not source.fn.params[index].is_constexpr):
                    self.conditions.append(
                        f"({value}) == {int(constant) if isinstance(constant, bool) else constant!r}"
                    )
            elif kind.startswith("*"):
                self._add_pointer(value, kind[1:])
            elif kind.startswith("tensordesc"):
                self._add_descriptor(name, value, kind[kind.index("<") + 1 : kind.index("[")])
            else:
                self.arguments.append({"name": name, _SCALARS.get(kind, kind): value})
                if ["tt.divisibility", _ALIGNMENT] in map(list, source.attrs.get((index,), ())):
                    self.conditions.append(f"({value}) % {_ALIGNMENT} == 0")

    def _note_dtype(self, buffer: str, element: str) -> None:
        if buffer == "q" and element in _DTYPES:
            self.dtypes = [_DTYPES[element]]
            self.conditions.append(f"dtype == '{_DTYPES[element]}'")

    def _add_pointer(self, buffer: str, element: str) -> None:
        self._note_dtype(buffer, element)
        self.arguments.append({"buffer": buffer})

    def _add_descriptor(self, name: str, tensor: Any, element: str) -> None:
        if not isinstance(tensor, Mapping) or set(tensor) != {"buffer", "shape", "strides"}:
            raise ValueError(f"'{name}' is a tensor descriptor: give args its 'buffer', 'shape' and 'strides'")
        shape, strides = list(tensor["shape"]), list(tensor["strides"])
        tile = next(self._maps, None)
        if tile is None:  # with no TMA it is a pointer, the sizes and some flags
            self._add_pointer(tensor["buffer"], element)
            self.arguments += [{"i64": size} for size in shape + strides] + [{"u8": 0}] * _DESCRIPTOR_FLAGS
        else:
            self._note_dtype(tensor["buffer"], element)
            tensor_map = {
                "buffer": tensor["buffer"],
                "dtype": _MAP_DTYPES.get(element, element),
                "sizes": shape[::-1],
                "strides_bytes": [f"({stride}) * {tile['elem_size']}" for stride in strides[-2::-1]],
                "box": list(tile["block_size"])[::-1],
                "swizzle": _SWIZZLE_BYTES[tile["swizzle"]],
            }
            self.arguments.append({"name": name, "tensor_map": tensor_map})
        self.arguments += [{"i32": size} for size in shape] + [{"i64": stride} for stride in strides]
