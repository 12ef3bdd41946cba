"""Other projects' attention kernels as fmha-bench functions. Each translates its library's conventions."""

import contextlib
import importlib
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .. import Problem, Unsupported

# None of these libraries promises more.
DECLARE = ("nondeterministic", "reads-unseen-keys")

_REFUSAL = re.compile(
    r"not (yet )?support|only support|unsupported|multiple of|divisible by|must be aligned|no kernel found"
    r"|no (valid )?(execution plans?|engine)|should be less than|NYI",
    re.IGNORECASE,
)


def library(*names: str) -> ModuleType:
    """The first of these modules that is installed."""
    for name in names:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise  # it is there, and lacks something
    raise Unsupported(f"{sys.executable} has no module {names[0]}: install it, or set FMHA_PYTHON")


def sides_of_window(problem: Problem) -> tuple[int | None, int | None]:
    """The keys that a query sees before and after its position. None is no limit, or only that of a causal mask."""
    lefts = [side for side in (problem.window and problem.window - 1, problem.window_left) if side is not None]
    if problem.mask == "none":
        return problem.window_left, problem.window_right
    return (min(lefts), 0) if lefts else (None, None)


def require_gpu(tensor: Any) -> None:
    if not tensor.is_cuda:
        raise Unsupported("it needs a GPU")


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """Libraries refuse a shape with an ordinary exception, so its type or its words must tell that from a failure."""
    try:
        yield
    except (RuntimeError, ValueError, AssertionError) as error:
        lines = str(error).splitlines()
        refusal = next(filter(None if isinstance(error, NotImplementedError) else _REFUSAL.search, lines), None)
        if refusal is None or "CUDA error" in str(error):
            raise
        raise Unsupported(refusal.strip()) from error
