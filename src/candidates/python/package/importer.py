"""The first code that the embedded interpreter runs. It imports modules from the texts inside the program."""

import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec

PACKAGE = "fmha_bench"
paths: dict[str, str] = {}
texts: dict[str, str] = {}


class Importer(importlib.abc.SourceLoader):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self) if name in paths else None

    def get_filename(self, name: str) -> str:
        return paths[name]

    def get_data(self, path: str) -> bytes:
        return texts[path].encode()


def add_module(path: str, text: str) -> None:
    if path.startswith(PACKAGE + "/"):
        paths[path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")] = path
        texts[path] = text


sys.meta_path.insert(0, Importer())
sys.stdout = sys.stderr  # standard output may carry the report
