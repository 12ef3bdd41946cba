import subprocess
import sys

from support.program import BUILD


def installed_apart(requirement):
    """The folder of a package that only some tests may see, without those that it depends on."""
    folder = BUILD / "packages" / requirement
    if not folder.exists():
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, requirement]
        subprocess.run([sys.executable, "-m", *install], check=True)
    return folder
