"""The command that pip installs. It tells the program about this Python environment, and then becomes the program."""

import importlib.util
import os
import signal
import sys

from . import _program


def main() -> None:
    if not os.path.isfile(_program.IN_WHEEL):
        sys.exit(f"fmha-bench: {_program.IN_WHEEL} is missing: install the package again with pip")
    nvidia = importlib.util.find_spec("nvidia")
    os.environ["FMHA_NVIDIA_WHEELS"] = ":".join(nvidia.submodule_search_locations or ()) if nvidia else ""
    os.environ["FMHA_PYTHON"] = os.environ.get("FMHA_PYTHON") or sys.executable
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(_program.IN_WHEEL, ["fmha-bench", *sys.argv[1:]])


if __name__ == "__main__":
    main()
