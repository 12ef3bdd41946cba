"""`fmha_bench.check`. It writes the tensors to a file for `fmha-bench check`, which is the only judge."""

import json
import numbers
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from . import _program, _tensor_file
from ._tensor_file import HostTensor

_PASSED, _FAILED, _BAD_INPUT = 0, 1, 2
# Where each layout has its tokens and its heads.
_DIMENSIONS = {"bshd": (1, 2), "bhsd": (2, 1)}


class CheckFailed(AssertionError):
    """An output is wrong. The message has the diagnosis, and `report` is the JSON report as a dict."""

    report: dict[str, Any]


def check(
    q: Any,
    k: Any,
    v: Any,
    o: Any = None,
    lse: Any = None,
    *,
    layout: Literal["bshd", "bhsd"] | None = None,
    causal: bool = False,
    mask: Literal["none", "causal", "causal-top-left"] | None = None,
    visible: Any = None,
    mask_expr: str | None = None,
    score_expr: str | None = None,
    alibi: bool = False,
    tables: Mapping[str, Any] | None = None,
    scale: float | None = None,
    window: int | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    chunk: int | None = None,
    softcap: float | None = None,
    sinks: Any = None,
    q_lens: Any = None,
    kv_lens: Any = None,
    shared_kv: bool = False,
    indices: Any = None,
    extra_k: Any = None,
    extra_indices: Any = None,
    topk_length: Any = None,
    extra_topk_length: Any = None,
    q_scale: Any = None,
    k_scale: Any = None,
    v_scale: Any = None,
    q_block_scale: Any = None,
    k_block_scale: Any = None,
    v_block_scale: Any = None,
    do: Any = None,
    dq: Any = None,
    dk: Any = None,
    dv: Any = None,
    dsinks: Any = None,
    min_cosine: float | None = None,
    declare: str | Sequence[str] = (),
    sample: bool = False,
    seed: int | None = None,
    save: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Judges attention's output `o`, its `lse` and its gradients against an fp64 reference, and returns the report.

    Raises CheckFailed, an AssertionError, with the diagnosis if they are wrong. Raises ValueError or TypeError if they
    cannot be judged. The tensors are PyTorch's on any device, NumPy's, or any others that have `__dlpack__`.

    `layout` is "bshd" for [batch, tokens, heads, hd] or "bhsd" for [batch, heads, tokens, hd]. Without it the shapes
    decide, with a warning where both fit. `lse` is [batch, heads, sq] in both, and in natural log.
    `causal` is FlashAttention's mask. PyTorch's `is_causal` is `mask="causal-top-left"`.
    `visible` is a bool mask of [batch, heads, sq, sk]. `tables` has the integer tensors that expressions look into.
    If `k` is one of DeepSeek's packed caches, `v` is None.
    `do` is the gradient of `o`, and goes with any of `dq`, `dk`, `dv` and `dsinks`.
    `save` keeps the tensors in a safetensors file of that path.
    The other arguments mean what the flags and tensors of `fmha-bench check` do: see docs/python.md.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, and not this function
    gradients = _given(dq=dq, dk=dk, dv=dv, dsinks=dsinks)
    _require_something_to_judge(o, lse, do, sinks, gradients)
    q_lens, kv_lens = _lengths("q_lens", q_lens), _lengths("kv_lens", kv_lens)
    flags = {
        "mask": _mask(mask, _switch("causal", causal)),
        "scale": _real("scale", scale),
        "window": _whole("window", window, "It counts the last keys that a query sees, its own included"),
        "window-left": _whole("window_left", window_left),
        "window-right": _whole("window_right", window_right),
        "chunk": _whole("chunk", chunk),
        "mask-expr": mask_expr,
        "score-expr": score_expr,
        "alibi": _switch("alibi", alibi) or None,
        "softcap": _real("softcap", softcap),
        "q-lens": ",".join(map(str, q_lens)) or None,
        "kv-lens": ",".join(map(str, kv_lens)) or None,
        "shared-kv": _switch("shared_kv", shared_kv) or None,
        "min-cosine": _real("min_cosine", min_cosine),
        "declare": (declare if isinstance(declare, str) else ",".join(declare)) or None,
        "sample": _switch("sample", sample) or None,
        "seed": _whole("seed", seed),
    }
    given = {"q": q, "k": k} | _given(v=v, o=o, lse=lse, indices=indices, do=do) | gradients
    given |= _given(extra_k=extra_k, extra_indices=extra_indices)
    given |= _given(topk_length=topk_length, extra_topk_length=extra_topk_length)
    for prefix in ("", "extra_"):
        if f"{prefix}topk_length" in given and f"{prefix}indices" not in given:
            raise ValueError(f"{prefix}topk_length cuts the lists of {prefix}indices short: pass those too")
    given |= _given(q_block_scale=q_block_scale, k_block_scale=k_block_scale, v_block_scale=v_block_scale)
    for name, table in (tables or {}).items():
        if given.setdefault(name, table) is not table or name == "mask":
            raise ValueError(f"tables has '{name}', which is the name of another tensor: choose a new one")
    given |= _given(mask=visible)
    tensors = {name: _tensor_file.to_host(name, tensor) for name, tensor in given.items()}
    if visible is not None and tensors["mask"].dtype != "BOOL":
        raise TypeError("visible must be a bool tensor, in which True means that a query sees a key")
    for name, values in _given(sinks=sinks, q_scale=q_scale, k_scale=k_scale, v_scale=v_scale).items():
        tensors[name] = HostTensor.of_floats([_real(name, value) for value in _as_list(values)])

    remark = ""
    if layout is None:
        flags["layout"], remark = _infer_layout(tensors)
    elif layout in tuple(_DIMENSIONS):
        flags["layout"] = layout
    else:
        raise ValueError(f"layout must be 'bshd' or 'bhsd', not {layout!r}")

    report, text = _judge(tensors, _given(**flags), save)
    if any(result["status"] != "pass" for result in report["results"]):
        failure = CheckFailed(f"{text}\n{remark}".rstrip())
        failure.report = report
        raise failure
    if len(report["results"]) < (o is not None) + bool(gradients):
        raise ValueError(f"the gradients could not be judged:\n{text}")
    if remark:
        warnings.warn(remark, stacklevel=2)
    return report


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _require_something_to_judge(o: Any, lse: Any, do: Any, sinks: Any, gradients: Mapping[str, Any]) -> None:
    if gradients and do is None:
        raise ValueError(f"{next(iter(gradients))} cannot be judged without do, the gradient of o: pass that too")
    if do is not None and not gradients:
        raise ValueError("do is given, and no gradient to judge: pass dq, dk, dv or dsinks")
    if "dsinks" in gradients and sinks is None:
        raise ValueError("dsinks cannot be judged without sinks: pass those too")
    if o is None and not gradients:
        raise ValueError("there is nothing to judge: pass o, or do with a gradient")
    if o is None and lse is not None:
        raise ValueError("lse is judged together with o: pass that too")


def _plain(value: Any) -> Any:
    """A tensor's values as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def _as_list(values: Any) -> list[Any]:
    values = _plain(values)
    return list(values) if isinstance(values, list | tuple | range) else [values]


def _switch(name: str, value: Any) -> bool:
    if _plain(value) not in (False, True):
        raise TypeError(f"{name} must be True or False, not {value!r:.60}")
    return bool(value)


def _real(name: str, value: Any) -> Any:
    value = _plain(value)
    if value is not None and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise TypeError(f"{name} takes plain numbers, not {value!r:.60}")
    return None if value is None else float(value)


def _whole(name: str, value: Any, meaning: str = "") -> Any:
    value = _plain(value)
    if value is not None and (isinstance(value, bool) or not isinstance(value, int)):
        raise TypeError(f"{name} takes whole numbers, not {value!r:.60}. {meaning}".rstrip(". "))
    return value


def _lengths(name: str, values: Any) -> list[int]:
    if values is None:
        return []
    if not (lengths := [_whole(name, length) for length in _as_list(values)]) or None in lengths:
        raise ValueError(f"{name} is {lengths}: give one length for each sequence of the batch")
    return lengths


def _mask(mask: Any, causal: bool) -> str | None:
    if mask is not None and not isinstance(mask, str):
        raise TypeError(f"mask is a {type(mask).__name__}: pass 'none', 'causal' or 'causal-top-left'")
    if causal and mask not in (None, "causal"):
        raise ValueError(f"causal=True means mask='causal', and mask is {mask!r}: pass only one of them")
    return "causal" if causal else mask


def _fits(layout: str, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    token, head = _DIMENSIONS[layout]
    sq, heads, kv_heads = shapes["q"][token], shapes["q"][head], shapes["k"][head]
    return (
        kv_heads > 0
        and heads % kv_heads == 0
        and ("lse" not in shapes or shapes["lse"][1:] == (heads, sq))
        and ("sinks" not in shapes or shapes["sinks"] == (heads,))
        and ("indices" not in shapes or shapes["indices"][1:2] == (sq,))
    )


def _infer_layout(tensors: Mapping[str, HostTensor]) -> tuple[str, str]:
    """The layout, and what to tell the user if it is a guess."""
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    q, k = shapes["q"], shapes["k"]
    if len(q) != 4 or len(k) != 4 or q[1:3] == k[1:3] == (1, 1):
        return "bshd", ""
    fitting = [layout for layout in _DIMENSIONS if _fits(layout, shapes)]
    if len(fitting) == 1:
        return fitting[0], ""
    layout = "bshd" if (k[1], q[1]) >= (k[2], q[2]) else "bhsd"  # more tokens than heads
    if not fitting:
        return layout, ""  # the program says which shape is wrong
    both = f"q {list(q)} and k {list(k)} fit both layouts"
    fix = "layout='bshd' for [batch, tokens, heads, hd], or layout='bhsd' for [batch, heads, tokens, hd]"
    if (k[1], q[1]) == (k[2], q[2]):
        raise ValueError(f"{both}: pass {fix}")
    token, head = _DIMENSIONS[layout]
    return layout, f"{both}, and were read as {layout}: sq {q[token]}, sk {k[token]}, heads {q[head]}. Pass {fix}"


def _judge(
    tensors: Mapping[str, HostTensor], flags: Mapping[str, Any], save: str | os.PathLike[str] | None
) -> tuple[dict[str, Any], str]:
    """The program's report, and what it printed."""
    with tempfile.TemporaryDirectory(prefix="fmha-bench-") as folder:
        path = os.path.join(folder, "tensors.safetensors") if save is None else os.path.abspath(save)
        report_path = os.path.join(folder, "report.json")
        _tensor_file.write(path, tensors)
        words = [f"--{name}" if value is True else f"--{name}={value}" for name, value in flags.items()]
        command = [_program.find(), "check", path, *words, "--json", report_path]
        try:
            run = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"NO_COLOR": "1"},
            )
        except OSError as error:
            raise RuntimeError(
                f"{command[0]} did not start ({error.strerror}): install fmha-bench with pip, or set FMHA_BENCH to "
                "the program's path"
            ) from None
        if run.returncode == _BAD_INPUT:
            raise ValueError(_in_our_words(run.stderr.strip(), path))
        if run.returncode not in (_PASSED, _FAILED) or not os.path.exists(report_path):
            raise RuntimeError(f"`fmha-bench check` ended with status {run.returncode}: {run.stderr.strip()}")
        with open(report_path, encoding="utf-8") as file:
            report = json.load(file)
    lines = (run.stdout + run.stderr).splitlines()
    commands = [line for line in lines if "fmha-bench check " in line]
    text = "\n".join(line for line in lines if line not in commands)
    return report, "\n".join([_in_our_words(text, path), *(commands if save is not None else ())])


def _in_our_words(message: str, path: str) -> str:
    """The program speaks of a file and of flags, and the caller knows only arguments."""
    message = message.removeprefix("fmha-bench: ").removeprefix("error: ").replace(f"{path}: ", "")
    for theirs, ours in (
        (path, "the input"),
        ("the file", "the input"),
        ("save it", "pass it"),
        ("--layout bhsd", "layout='bhsd'"),
        ("--mask causal,", "causal=True,"),
        ("--window off", "window=None"),
    ):
        message = message.replace(theirs, ours)
    return re.sub(r"(?<![\w-])--([a-z][a-z-]*)", lambda flag: flag[1].replace("-", "_"), message)
