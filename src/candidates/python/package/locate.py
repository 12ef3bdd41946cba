"""Prints this Python's executable, then the path of its shared library, or only that library's name if it has none."""

import os
import sys
import sysconfig

OLDEST = (3, 10)

if sys.version_info >= OLDEST:
    setting = sysconfig.get_config_var
    name = "libpython" + setting("LDVERSION") + ".so"
    # The prefix comes first, as the build's own folders are wrong for a Python that was moved.
    folders = [sys.base_prefix + "/lib", setting("LIBDIR"), sys.base_prefix + "/lib/" + (setting("MULTIARCH") or "")]
    paths = [os.path.join(folder, name + version) for folder in folders if folder for version in (".1.0", "")]
    print(sys.executable)
    print(next(filter(os.path.exists, paths), name))
