"""Where the fmha-bench program is."""

import os

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
IN_WHEEL = os.path.join(_PACKAGE, "_native/bin/fmha-bench")
# Seen from share/fmha-bench/python/fmha_bench, where `cmake --install` puts this package.
_IN_PREFIX = os.path.join(_PACKAGE, "../../../../bin/fmha-bench")


def find() -> str:
    """$FMHA_BENCH, or else the program that was installed with this package, or else a name for the search path."""
    installed = (path for path in (IN_WHEEL, _IN_PREFIX) if os.path.isfile(path))
    return os.environ.get("FMHA_BENCH") or next(installed, "fmha-bench")
