"""Fits Python's GPU libraries to fmha-bench's stand-in for CUDA, each as it is imported. See docs/programs.md."""

import importlib
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple


class Library(NamedTuple):
    name: str
    hook: str  # a module of this package, with `prepare()` for before the import and `adapt(module)` for after it
    oldest: tuple[int, int]
    newest: tuple[int, int]
    versioned_module: str

    def fitting_versions(self) -> str:
        return "fmha-bench's hooks fit {} {}.{} to {}.{}".format(self.name, *self.oldest, *self.newest)


LIBRARIES = {
    "torch": Library("PyTorch", "pytorch", (2, 9), (2, 16), "torch"),
    "triton": Library("Triton", "triton", (3, 6), (3, 9), "triton"),
    "cutlass": Library("the CuTe DSL", "cute_dsl", (4, 4), (4, 9), "cutlass"),
    "cuda.bindings.cyruntime": Library("cuda-bindings", "cuda_bindings", (12, 9), (13, 5), "cuda.bindings"),
}


def _adapt(library: Library, hook: ModuleType, module: ModuleType) -> None:
    version = str(getattr(sys.modules[library.versioned_module], "__version__", "of an unknown version"))
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    try:
        hook.adapt(module)
    except Exception as error:
        outcome = f"cannot run on the simulator ({type(error).__name__}: {error})"
    else:
        if library.oldest <= release <= library.newest:
            return
        outcome = "has not been tried on the simulator"
    print(f"fmha-bench: {library.name} {version} {outcome}; {library.fitting_versions()}", file=sys.stderr)


class _Finder:
    """Finds no module itself, but wraps the loading of those in LIBRARIES."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in LIBRARIES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_with_hook(module: ModuleType) -> None:
            del loader.exec_module
            hook = importlib.import_module(f"{__name__}.{LIBRARIES[name].hook}")
            hook.prepare()
            execute(module)
            _adapt(LIBRARIES[name], hook, module)

        loader.exec_module = execute_with_hook
        return spec


def install() -> None:
    """Call it before any of the libraries is imported."""
    sys.meta_path.insert(0, _Finder())
