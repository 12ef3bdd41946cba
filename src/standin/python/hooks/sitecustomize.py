"""Python runs this as it starts, because `fmha-bench exec` has put this folder on its path."""

import importlib.machinery
import importlib.util
import os
import sys

OLDEST_PYTHON = (3, 10)


def run_hidden_sitecustomize() -> None:
    """This module has taken the place of any other of its name."""
    folder = os.path.dirname(__file__)
    spec = importlib.machinery.PathFinder.find_spec(__name__, [path for path in sys.path if path != folder])
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if sys.version_info >= OLDEST_PYTHON:
    import fmha_standin

    # A Python program compiles its kernels each time it runs, so --schedules must not run it again.
    os.environ["FMHA_EXEC_REPLAYS"] = "true"
    fmha_standin.install()
run_hidden_sitecustomize()
