"""A problem's expressions as FlexAttention's `mask_mod` and `score_mod`.

A source is what expression/formula.cpp writes: calls of the functions below, with nothing of the user's own text. They
mean what their namesakes in kernels/attention/formula.cuh do, and none fails on a pair that is hidden or padding.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import Problem


def _nonzero(divisor: Any) -> Any:
    return torch.where(divisor == 0, 1, divisor) if isinstance(divisor, Tensor) else divisor or 1


def _quotient(a: Any, b: Any) -> Any:
    return torch.div(a, _nonzero(b), rounding_mode="trunc")


def _quotient_up(a: Any, b: Any) -> Any:
    return -torch.div(-a, _nonzero(b), rounding_mode="floor")


def _next_power(value: Tensor) -> Tensor:
    bits = value.clamp(min=1) - 1
    for distance in (1, 2, 4, 8, 16, 32)[: 5 if value.dtype == torch.int32 else 6]:
        bits = bits | bits >> distance
    return bits + 1


def _look_up(look_ups: Tensor, first: int, size: int, index: Any) -> Tensor:
    return look_ups[first + (index.clamp(0, size - 1) if isinstance(index, Tensor) else min(max(index, 0), size - 1))]


def _functions(whole: torch.dtype) -> dict[str, Any]:
    def truth(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda a, b: compare(a, b).to(whole)

    return {
        "whole": int,
        "real": float,
        "choose": lambda condition, yes, no: torch.where(condition != 0, yes, no),
        "plus": operator.add,
        "minus": operator.sub,
        "times": operator.mul,
        "quotient": _quotient,
        "ratio": operator.truediv,
        "minimum": lambda a, b: torch.where(a < b, a, b),
        "maximum": lambda a, b: torch.where(a > b, a, b),
        "magnitude": torch.abs,
        "equal": truth(operator.eq),
        "unequal": truth(operator.ne),
        "below": truth(operator.lt),
        "at_most": truth(operator.le),
        "above": truth(operator.gt),
        "at_least": truth(operator.ge),
        "modulo": lambda a, b: a - _quotient(a, b) * b,
        "bit_and": operator.and_,
        "bit_or": operator.or_,
        "shift_left": operator.lshift,
        "shift_right": operator.rshift,
        "quotient_up": _quotient_up,
        "rounded_up": lambda a, b: _quotient_up(a, b) * b,
        "next_power": _next_power,
        "look_up": lambda *place: _look_up(*place).to(whole),
        "to_whole": lambda value: value.to(whole),
        "to_real": lambda value: value.to(torch.float32),
        "square_root": torch.sqrt,
        "log_2": torch.log2,
        "exp_2": torch.exp2,
        "power": operator.pow,
        "tanh_of": torch.tanh,
    }


class Formulas:
    def __init__(
        self, problem: Problem, is_wide: bool, look_ups: Tensor | None, q_lens: Tensor | None, kv_lens: Tensor | None
    ) -> None:
        self.whole = torch.int64 if is_wide else torch.int32
        # Copies, so that a function which is compiled once may outlive its set of buffers.
        self.look_ups = None if look_ups is None else look_ups.clone()
        self.is_top_left = problem.mask == "causal-top-left"
        self.lengths = (q_lens.clone(), kv_lens.clone()) if q_lens is not None and kv_lens is not None else None
        self.first_position = 0 if self.is_top_left else problem.sk - problem.sq

    def _compiled(self, source: str) -> Callable[..., Any]:
        functions = _functions(self.whole)  # as a closure, since torch.compile looks for globals in a module
        variables = "look_ups, score, sequence, head, query, position, key"
        formula = eval(f"lambda {', '.join(functions)}: lambda {variables}: {source}")(**functions)
        whole, look_ups, first_position = self.whole, self.look_ups, self.first_position
        lengths = None if self.is_top_left else self.lengths

        def at(score: Tensor | None, batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Any:
            position = query + (first_position if lengths is None else lengths[1][batch] - lengths[0][batch])
            return formula(look_ups, score, *(index.to(whole) for index in (batch, head, query, position, key)))

        return at

    def mask_mod(self, source: str) -> Callable[..., Any]:
        at = self._compiled(source)
        return lambda batch, head, query, key: at(None, batch, head, query, key) + key * 0 != 0

    def score_mod(self, source: str) -> Callable[..., Any]:
        at = self._compiled(source)
        return lambda score, batch, head, query, key: at(score, batch, head, query, key) + torch.zeros_like(score)
