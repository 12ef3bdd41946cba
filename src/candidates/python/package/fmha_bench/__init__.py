"""`check` judges attention's outputs (docs/python.md). The rest lets a kernel describe itself (docs/your-kernel.md)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

__all__ = ["CheckFailed", "Problem", "Unsupported", "check", "kernel"]

if TYPE_CHECKING:
    from ._check import CheckFailed, check
else:

    def __getattr__(name: str) -> Any:
        """Every start of the command imports this package, so `check` is loaded on first use."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _check

        return getattr(_check, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_Function = TypeVar("_Function", bound=Callable[..., Any])


class Unsupported(Exception):
    """Raised by a kernel, with the reason, to say that it cannot run this problem. That is not a failure."""


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What to compute. Each axis of the problem is an attribute, which means what the flag of that name does."""

    batch: int
    heads: int
    kv_heads: int
    sq: int
    sk: int
    hd: int
    hdv: int
    dtype: str
    mask: str
    scale: float
    window: int | None
    softcap: float | None
    sinks: bool
    v_layout: str
    q_lens: tuple[int, ...]  # both are empty unless the batch is ragged
    kv_lens: tuple[int, ...]
    page_size: int
    fp8_cache: bool
    shared_kv: bool
    topk: int
    op: str = "forward"
    deterministic: bool = False
    window_left: int | None = None
    window_right: int | None = None
    chunk: int = 0
    mask_expr: str = ""
    score_expr: str = ""
    alibi: bool = False
    kv_dtype: str = ""
    other_axes: tuple[tuple[str, Any], ...] = ()  # by name, all that the program has beyond those above

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            try:
                return dict(self.other_axes)[name]
            except KeyError:
                raise AttributeError(f"a Problem has no axis '{name}'") from None


def kernel(
    *,
    supports: Sequence[str] = (),
    requires: Sequence[str] = (),
    let: Mapping[str, Any] | None = None,
    tuning: Mapping[str, Any] | None = None,
    layouts: str | Mapping[str, str] | None = None,
    lse: Literal["e", "2", 2, "none"] = "e",
    declare: Sequence[str] = (),
    tensors: Literal["torch", "dlpack"] = "torch",
    setup: bool = False,
) -> Callable[[_Function], _Function]:
    """Declares a function's traits, which are those of a manifest, and leaves the function as it is.

    With `tensors="dlpack"` it gets objects for any library's `from_dlpack`. With `setup` it is called once for each
    set of buffers, untimed, and returns the function of no arguments that is checked and timed.
    """
    if tensors not in ("torch", "dlpack"):
        raise ValueError(f"tensors must be 'torch' or 'dlpack', not {tensors!r}")
    traits = dict(
        supports=supports, requires=requires, let=let, tuning=tuning, layouts=layouts, lse=lse, declare=declare
    )

    def mark(function: _Function) -> _Function:
        vars(function)["_fmha_bench"] = {"traits": traits, "tensors": tensors, "setup": setup}
        return function

    return mark
