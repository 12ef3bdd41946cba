"""Completes the CuTe DSL's line information, which has neither the caller of a helper nor the lines of inline PTX."""

import functools
import inspect
import sys
from types import FrameType
from typing import Any

_LIBRARIES = {"cutlass", "contextlib", "typing_extensions", "warnings", __package__}


def _authors_frames() -> list[FrameType]:
    """From the line that is being traced outwards to the kernel. Host code gets only that line."""
    frames: list[FrameType] = []
    callee = None
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            # The DSL turns the body of each `if` and loop into a nested function, which is no call of the author's.
            if callee is None or not any(constant is callee for constant in code.co_consts):
                frames.append(frame)
            callee = code
        elif code.co_name == "kernel_wrapper":
            return frames
        frame = frame.f_back
    return frames[:1]


def install() -> None:
    from cutlass._mlir import ir
    from cutlass._mlir.dialects import llvm

    def line_of(frame: FrameType) -> Any:
        return ir.Location.file(frame.f_code.co_filename, frame.f_lineno, 0)

    def called_from(location: Any, callers: list[FrameType]) -> Any:
        """The compiler keeps only one caller, so it gets the nearest that is in the kernel's own file."""
        own = [frame for frame in callers if frame.f_code.co_filename == callers[-1].f_code.co_filename]
        return ir.Location.callsite(location, [line_of(own[0])]) if own else location

    inline_asm = llvm.inline_asm

    @functools.wraps(inline_asm)
    def located_asm(*arguments: Any, loc: Any = None, **options: Any) -> Any:
        if loc is None and (frames := _authors_frames()):
            loc = called_from(line_of(frames[0]), frames[1:])
        return inline_asm(*arguments, loc=loc, **options)

    llvm.inline_asm = located_asm

    # With a version that lacks this function, an operation keeps its own line alone.
    operations = sys.modules.get("cutlass._mlir_helpers.op")
    if locate := getattr(operations, "_get_location_from_frame_info", None):
        vars(operations)["_get_location_from_frame_info"] = lambda info: called_from(
            locate(info), _authors_frames()[1:]
        )
