"""Triton and Gluon compile as ever, and load a kernel's PTX in place of its cubin."""

import functools
import hashlib
import math
import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from . import driver


def prepare() -> None:
    os.environ["TRITON_LIBCUDA_PATH"] = str(driver.FOLDER)


def adapt(triton: ModuleType) -> None:
    _load_ptx(triton.compiler.CompiledKernel)
    _cache_by_file(triton.compiler.ASTSource)
    _tune_without_times(triton.runtime.Autotuner)
    triton.testing.do_bench = _run_once(quantiles_position=3)
    triton.testing.do_bench_cudagraph = _run_once(quantiles_position=2)


def _load_ptx(compiled_kernel: Any) -> None:
    load = compiled_kernel._init_handles

    @functools.wraps(load)
    def load_ptx(self: Any) -> Any:
        if self.module is not None:
            return load(self)
        cubin, self.kernel = self.kernel, self.asm["ptx"].encode()
        try:
            return load(self)
        finally:
            self.kernel = cubin

    compiled_kernel._init_handles = load_ptx


def _cache_by_file(source: Any) -> None:
    """Triton's key is a kernel's text, so findings in a copy of a script would name the original."""
    of_text = source.hash
    source.hash = lambda self: hashlib.sha256(os.fsencode(of_text(self) + self.fn.fn.__code__.co_filename)).hexdigest()


def _run_once(quantiles_position: int) -> Callable[..., Any]:
    """A benchmark that takes no time from the simulator, which has none to give."""

    def benchmark(fn: Callable[[], Any], *arguments: Any, **options: Any) -> Any:
        fn()
        quantiles: Sequence[float] = (
            options.get("quantiles") or dict(enumerate(arguments)).get(quantiles_position) or ()
        )
        if len(quantiles) > 1:
            return [math.nan] * len(quantiles)
        return [math.nan] if options.get("return_mode") == "all" and not quantiles else math.nan

    return benchmark


def _tune_without_times(autotuner: Any) -> None:
    """Each configuration runs once, and the first that can run is chosen. A card must not find that in a cache."""
    time = autotuner._bench

    def tie(self: Any, *arguments: Any, **options: Any) -> list[float]:
        return [0.0 if math.isnan(value) else value for value in time(self, *arguments, **options)]

    def tune_afresh(self: Any, key: Any, configs: Any, tune: Callable[[], None]) -> bool:
        tune()
        return False

    autotuner._bench = tie
    autotuner.check_disk_cache = tune_afresh
