"""The Python side of candidates/python/candidate.cpp. Each method that the program calls takes one string."""

import dataclasses
import difflib
import functools
import importlib
import importlib.util
import inspect
import json
import math
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import Problem, Unsupported, _backward, _folders
from ._dlpack import View
from ._frameworks import Framework, Torch

# A function declares a feature by naming the parameter that carries it.
FEATURES_OF_PARAMETER = {
    "causal": ["causal"],
    "diagonal": ["causal", "causal-top-left"],
    "window": ["window"],
    "softcap": ["softcap"],
    "sinks": ["sinks"],
    "kv_lens": ["ragged"],
    "page_table": ["paged"],
    "indices": ["topk"],
}
PARAMETERS = [*FEATURES_OF_PARAMETER, "scale", "scales", "q_lens", "out", "lse", "problem", "stream"]
GRADIENTS = ["dq", "dk", "dv", "dsinks"]
# These are filled only if they have no default, as a function for the forward pass may use their names otherwise.
BACKWARD_PARAMETERS = ["do", *GRADIENTS, "deterministic"]
# These are filled only for a function that supports block scales, as another may use their names otherwise.
FEATURES_OF_PACKED_PARAMETER = {
    "indices_in_kvcache": ["topk", "paged"],
    "extra_k": ["extra-kv"],
    "extra_indices": [],
    "extra_page_table": [],
    "extra_indices_in_kvcache": [],
    "topk_length": [],
    "extra_topk_length": [],
    "q_block_scale": [],
    "k_block_scale": [],
    "v_block_scale": [],
}
# And these only for one that supports their feature.
PARAMETERS_OF_FEATURE = {
    "band": ["window_left", "window_right"],
    "chunk": ["chunk"],
    "mask": ["mask", "mask_mod"],
    "score": ["score_mod"],
    "alibi": ["alibi_slopes"],
}
PACKED_FORMATS = ("deepseek", "nvfp4", "mxfp8")  # as their names begin
DTYPES = {"bf16", "fp16", "fp8"}
MAX_FRAMES = 8


class Mistake(Exception):
    """The function breaks the calling convention. The message is all that the user needs."""


def invoke(target: Any, method: str, argument: bytes) -> tuple[str, Any]:
    """Calls a method for the program, and tells how that went."""
    try:
        return "returned", getattr(target, method)(os.fsdecode(argument))
    except Unsupported as why:
        return "unsupported", _printable(str(why) or "it gives no reason")
    except BaseException as error:  # sys.exit() too must cost only this case
        framework: Framework | None = getattr(target, "framework", None)
        message = _explain(error)
        if framework and framework.is_capturing():
            message += "\nIt was being captured in a CUDA graph, where it must not wait for the GPU; try --no-timing."
        return "fault" if framework and framework.has_faulted() else "error", _printable(message)


def _printable(text: str) -> str:
    return text.replace("\0", "").encode(errors="replace").decode()


def _explain(error: BaseException) -> str:
    """The exception first, then the frames that are not this package's."""
    if isinstance(error, Mistake):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(("fmha_bench/_", "<frozen"))]
    if len(theirs) > MAX_FRAMES:
        del theirs[MAX_FRAMES // 2 : -MAX_FRAMES // 2]
    *place, summary = traceback.format_exception_only(error)
    return "".join([summary, *traceback.format_list(theirs), *place]).rstrip()


@functools.cache
def install_hooks(folder: str) -> None:
    """Those of the stand-in for CUDA, which the program has loaded."""
    sys.path.append(folder)
    importlib.import_module("fmha_standin").install()


@functools.cache
def _import_file(path: Path) -> ModuleType:
    _folders.enter(path.parent)
    # Compiled files go by whole seconds, and would hide a quick edit that keeps the size.
    sys.dont_write_bytecode = True
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise Mistake(f"{path} is not a Python module")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.cache
def load(target: str) -> "Function":
    """`target` is "/path/file.py:function", or "module:function" for an adapter."""
    where, _, name = target.rpartition(":")
    try:
        module = _import_file(Path(where)) if where.startswith("/") else importlib.import_module(where)
    except ModuleNotFoundError as error:
        if where.startswith("/"):
            raise
        raise Unsupported(f"{sys.executable} has no module {error.name}: install it, or set FMHA_PYTHON") from error
    if not callable(getattr(module, name, None)):
        known = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise Mistake(f"{where} has no function '{name}'; {_suggest(name, known)}")
    return Function(getattr(module, name), name, Path(where).parent if where.startswith("/") else None)


def _suggest(word: str, names: list[str]) -> str:
    nearest = difflib.get_close_matches(word, names, 1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"expected one of: {', '.join(names)}"


def _problem_of(axes: dict[str, Any]) -> Problem:
    axes = {name: tuple(value) if isinstance(value, list) else value for name, value in axes.items()}
    typed = {name: axes.pop(name) for name in Problem.__annotations__ if name in axes}
    return Problem(**typed, other_axes=tuple(axes.items()))


class Function:
    """A user's function, and what its signature and its decorator say of it."""

    def __init__(self, function: Callable[..., Any], name: str, folder: Path | None) -> None:
        self.call = function
        self.folder = folder  # an adapter has none
        self.options = getattr(function, "_fmha_bench", {"traits": {}, "tensors": "torch", "setup": False})
        tuning = self.options["traits"].get("tuning") or ()
        declared = self.options["traits"].get("supports", ())
        self.declared = [word.strip() for word in declared.split(",")] if isinstance(declared, str) else list(declared)
        self.takes_packed = any(str(word).lower().startswith(PACKED_FORMATS) for word in self.declared)
        filled = [*PARAMETERS, *(FEATURES_OF_PACKED_PARAMETER if self.takes_packed else ())]
        filled += [name for word in self.declared for name in PARAMETERS_OF_FEATURE.get(str(word).lower(), ())]
        offered = [*filled, *BACKWARD_PARAMETERS, *tuning]
        self.axes: list[str] = []
        self.wants: list[str] = []
        for parameter in list(inspect.signature(function).parameters.values())[3:]:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if parameter.name in tuning:  # first, so that a parameter which a later version adds cannot take its place
                self.axes.append(parameter.name)
            elif parameter.name in filled or (
                parameter.name in BACKWARD_PARAMETERS and parameter.default is parameter.empty
            ):
                self.wants.append(parameter.name)
            elif parameter.default is parameter.empty and parameter.name in FEATURES_OF_PACKED_PARAMETER:
                raise Mistake(
                    f"'{parameter.name}' of {name}() goes with some caches only: add their format to `supports`"
                )
            elif parameter.default is parameter.empty:
                for word, names in PARAMETERS_OF_FEATURE.items():
                    if parameter.name in names:
                        raise Mistake(f"'{parameter.name}' of {name}() is filled only if `supports` has '{word}'")
                raise Mistake(f"nothing fills '{parameter.name}' of {name}(); {_suggest(parameter.name, offered)}")

    def traits(self, _: str) -> str:
        traits = dict(self.options["traits"])
        supports = list(self.declared)
        if any(str(word).lower().startswith("deepseek") for word in supports):
            supports.append("shared-kv")
        if DTYPES.isdisjoint(supports):
            supports += ["bf16", "fp16"]
        features_of = FEATURES_OF_PARAMETER | FEATURES_OF_PACKED_PARAMETER
        implied = [feature for name in self.wants for feature in features_of.get(name, ())]
        if "do" in self.wants or (self.options["tensors"] == "torch" and "out" not in self.wants):
            implied += ["backward", *(["deterministic"] if "deterministic" in self.wants else [])]
        return json.dumps(traits | {"supports": [*supports, *implied, "gqa", "hdv"]})

    def prepare(self, text: str) -> "Case":
        request = json.loads(text)
        problem = _problem_of(request["problem"])
        if "do" in self.wants and problem.op != "backward":
            raise Unsupported("it has a parameter 'do', so it is a backward pass: add --op backward")
        if (
            self.takes_packed
            and not request["problem"]["kv_dtype"].startswith(PACKED_FORMATS)
            and DTYPES.isdisjoint(self.declared)
        ):
            raise Unsupported(
                "it takes only caches with block scales; for plain ones too, add their type to `supports`"
            )
        if {"scale", "problem"}.isdisjoint(self.wants) and not math.isclose(problem.scale, problem.hd**-0.5):
            raise Unsupported("it has no parameter 'scale'")
        if "diagonal" in self.wants and problem.kv_lens and problem.mask == "causal" and "causal" not in self.wants:
            raise Unsupported("a ragged batch has no one diagonal, and it has no parameter 'causal'")
        framework = (Torch if self.options["tensors"] == "torch" else Framework)(request["device"], request["stream"])
        return Case(self, problem, request["tuning"], request["formulas"] or {}, framework)


@dataclasses.dataclass
class Case:
    """A function on one problem."""

    function: Function
    problem: Problem
    tuning: dict[str, int]
    formulas: dict[str, Any]
    framework: Framework
    is_settled: bool = False  # on its framework's device
    has_launched: bool = False
    why_on_cpu: str = ""

    def describe(self, _: str) -> str:
        return self.framework.versions()

    def bind(self, text: str) -> "Call":
        return Call(self, json.loads(text))

    def scalars(self) -> dict[str, Any]:
        problem = self.problem
        return {
            "causal": problem.mask != "none",
            "diagonal": {"none": None, "causal": problem.sk - problem.sq, "causal-top-left": 0}[problem.mask],
            "scale": problem.scale,
            "window": problem.window,
            "window_left": problem.window_left,
            "window_right": problem.window_right,
            "chunk": problem.chunk or None,
            "softcap": problem.softcap,
            "deterministic": problem.deterministic,
            "problem": problem,
            "stream": self.framework.stream,
        }


class Call:
    """A function on one set of buffers."""

    def __init__(self, case: Case, operands: dict[str, Any]) -> None:
        self.result: Any = None
        self.has_run = False
        self.case = case
        self.operands = operands
        self.wants = case.function.wants
        self.folder = case.function.folder
        self.orders = {name: operand["order"] or range(len(operand["shape"])) for name, operand in operands.items()}
        self._or_on_cpu(self._bind, self._bind)

    @property
    def framework(self) -> Framework:
        return self.case.framework

    def _or_on_cpu(self, step: Callable[[], None], again: Callable[[], None]) -> None:
        """A function that fails on the simulator's tensors before it has launched anything may be one for the CPU."""
        case, framework, launches = self.case, self.framework, self.framework.simulated_launches()
        try:
            step()
        except Exception as error:
            if not framework.is_simulated or case.is_settled or framework.simulated_launches() > launches:
                raise
            case.framework = type(framework)("cpu", 0)
            try:
                again()
            except Exception:
                case.framework = framework
                raise error from None
            case.why_on_cpu = f", since with tensors on cuda it raised {_explain(error).splitlines()[0]}"
        case.has_launched |= framework.simulated_launches() > launches

    def _bind(self) -> None:
        case, operands = self.case, self.operands
        self.views = {name: self._view(operand, self.orders[name]) for name, operand in operands.items()}
        if not case.problem.kv_lens and not case.problem.page_size:
            del self.views["q_lens"], self.views["kv_lens"]

        scalars = case.scalars() | {
            name: self._modifier(name) for name in ("mask_mod", "score_mod") if name in self.wants
        }
        arguments = {name: scalars[name] if name in scalars else self._tensor(name) for name in self.wants}
        arguments |= {name: case.tuning[name] for name in case.function.axes}
        qkv = [self._tensor(name) for name in "qkv"]
        self.call = functools.partial(case.function.call, *qkv, **arguments)
        if case.problem.op == "backward" and "do" not in self.wants:
            inputs = qkv + ([arguments["sinks"]] if arguments.get("sinks") is not None else [])
            start = self.call
            forward = (lambda: self._timed_part(start())()) if case.function.options["setup"] else start
            self.call = functools.partial(_backward.by_autograd, forward, inputs, self._tensor("do"))
        elif not case.function.options["setup"]:
            return
        self.call = self._timed_part(self._call())

    def _modifier(self, name: str) -> Any:
        source = self.case.formulas.get(name.removesuffix("_mod"))
        if not source:
            return None
        if not isinstance(self.framework, Torch):
            raise Mistake(f"'{name}' is a function of PyTorch's tensors: leave out tensors=\"dlpack\"")
        from ._formulas import Formulas

        tensors = (self._tensor(table) for table in ("look_ups", "q_lens", "kv_lens"))
        return getattr(Formulas(self.case.problem, self.case.formulas["is_wide"], *tensors), name)(source)

    @staticmethod
    def _timed_part(returned: Any) -> Any:
        if not callable(returned):
            raise Mistake("with setup=True the function must return the function to be timed")
        return returned

    def _view(self, operand: dict[str, Any], order: Any) -> View:
        shape, strides = (tuple(operand[key][i] for i in order) for key in ("shape", "strides"))
        return View(operand["address"], operand["dtype"], shape, strides, self.framework.device)

    def _tensor(self, name: str) -> Any:
        view = self.views.get("o" if name == "out" else name)
        return view and self.framework.wrap(view)

    def _call(self) -> Any:
        if self.folder:
            _folders.enter(self.folder)  # the function may import too
        with self.framework.calling():
            return self.call()

    def run(self, _: str) -> None:
        def bind_and_run() -> None:
            self._bind()
            self._run()

        self._or_on_cpu(self._run, bind_and_run)
        self.case.is_settled = True

    def _run(self) -> None:
        self.result = None  # so that this call may use the same memory again
        self.result = self._call()
        self.has_run = True

    def note(self, _: str) -> str:
        if self.framework.on_gpu or self.case.has_launched:
            return ""
        return _printable(f"it ran on the CPU, not the simulator{self.case.why_on_cpu}")

    def outputs(self, _: str) -> str:
        """Where the last call left its outputs, with strides in the program's order of dimensions."""
        if not self.has_run:
            return "{}"
        results = tuple(self.result) if isinstance(self.result, tuple | list) else (self.result,)
        given = self._gradients(results) if self.case.problem.op == "backward" else self._o_and_lse(results)
        return json.dumps({name: self._describe(name, view) for name, view in given.items()})

    def _o_and_lse(self, results: tuple[Any, ...]) -> dict[str, View]:
        if len(results) not in (1, 2):
            raise Mistake(f"the function returned {len(results)} values: return O, or O and the LSE")
        if results[0] is None and "out" not in self.wants:
            raise Mistake("the function returned no O: return it, or write it to a parameter named 'out'")
        given = {"o": self.views["o"]} | ({"lse": self.views["lse"]} if "lse" in self.wants else {})
        return given | {
            name: self._check(name, t) for name, t in zip(("o", "lse"), results, strict=False) if t is not None
        }

    def _gradients(self, results: tuple[Any, ...]) -> dict[str, View]:
        if len(results) > len(GRADIENTS):
            raise Mistake(f"the function returned {len(results)} values: return dq, dk, dv and, with sinks, dsinks")
        returned = {name: t for name, t in zip(GRADIENTS, results, strict=False) if t is not None}
        given = {}
        for name in filter(self.views.__contains__, GRADIENTS):
            if name not in returned and name not in self.wants:
                raise Mistake(f"the function returned no {name}: return it, or write it to a parameter of that name")
            given[name] = self._check(name, returned[name]) if name in returned else self.views[name]
        return given

    def _check(self, name: str, tensor: Any) -> View:
        if not hasattr(tensor, "__dlpack__"):
            raise Mistake(f"the function returned a {type(tensor).__name__} for '{name}', not a tensor")
        found, wanted = self.framework.for_program(self.framework.view_of(tensor)), self.views[name]
        if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            raise Mistake(
                f"the function returned '{name}' as {found.dtype} {list(found.shape)}, "
                f"and it must be {wanted.dtype} {list(wanted.shape)}"
            )
        if found.device != wanted.device or min(found.strides) < 0:
            raise Mistake(f"the function must return '{name}' on the device of its inputs, with no negative stride")
        return found

    def _describe(self, name: str, view: View) -> dict[str, Any]:
        strides = [stride for _, stride in sorted(zip(self.orders[name], view.strides, strict=True))]
        return {"address": view.address, "strides": strides}
