"""Keeps the modules of two checkouts apart, though one interpreter runs both and their names are the same."""

import sys
from pathlib import Path
from types import ModuleType

# For each kernel's folder, its modules whose names another folder is using. The folder that was entered last is last.
_set_aside: dict[Path, dict[str, ModuleType]] = {}


def enter(folder: Path) -> None:
    """From now on imports find this folder's modules first, as when one of its files is run."""
    if list(_set_aside)[-1:] == [folder]:
        return
    own = _set_aside.pop(folder, {})
    names = {entry.name.partition(".")[0] for entry in folder.iterdir()}
    for other, modules in _set_aside.items():
        modules |= _take_modules(other, names)
    sys.modules.update(own)
    sys.path[:] = [str(folder), *(path for path in sys.path if path != str(folder))]
    _set_aside[folder] = {}


def _take_modules(folder: Path, names: set[str]) -> dict[str, ModuleType]:
    """Unloads those of these top-level modules and packages that came from the folder."""
    tops = {name: top for name in list(sys.modules) if (top := name.partition(".")[0]) in names}
    from_folder = {top for name, top in tops.items() if _lies_at(sys.modules[name], folder / top)}
    return {name: sys.modules.pop(name) for name, top in tops.items() if top in from_folder}


def _lies_at(module: ModuleType, stem: Path) -> bool:
    return str(getattr(module, "__file__", "")).startswith((f"{stem}.", f"{stem}/"))
