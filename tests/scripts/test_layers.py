"""The build refuses code that breaks the order of layers."""

import subprocess

import pytest
from support.program import ROOT

PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(layered NONE)
include("{ROOT}/scripts/cmake/layers.cmake")
file(GLOB_RECURSE lists src/CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${{folder}})
endforeach()
fmha_check_layers()
"""
USES = {"low": "", "left": "low", "right": "", "top": "left", "top/nested": "top"}


def build(root, uses=None, files=None):
    tree = {"CMakeLists.txt": PROJECT, "src/layers.txt": "# Lowest first.\nlow\nleft right\ntop\n"}
    for folder, used in (USES | (uses or {})).items():
        name = folder.split("/")[-1]
        tree[f"src/{folder}/CMakeLists.txt"] = (
            f"add_library({name} INTERFACE)\ntarget_link_libraries({name} INTERFACE {used})\n"
        )
        tree[f"src/{folder}/a.hpp"] = "#include <sys/types.h>\n"
    for path, text in (tree | {f"src/{path}": text for path, text in (files or {}).items()}).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    subprocess.run(["cmake", "-S", root, "-B", root / "build", "-G", "Ninja"], check=True)
    return subprocess.run(["cmake", "--build", root / "build"], capture_output=True, text=True)


def test_a_folder_may_include_what_it_reaches_and_a_later_edit_is_checked(tmp_path):
    run = build(tmp_path, files={"top/nested/b.cpp": '#include "low/a.hpp"\n#include "top/a.hpp"\n'})
    assert run.returncode == 0, run.stdout
    (tmp_path / "src/low/a.hpp").write_text('#include "top/a.hpp"\n')
    for _ in range(2):
        assert subprocess.run(["cmake", "--build", tmp_path / "build"]).returncode != 0


@pytest.mark.parametrize(
    ("uses", "files", "message"),
    [
        ({}, {"low/b.cpp": '#include "top/a.hpp"'}, "src/low/b.cpp includes top/a.hpp, but top is not below low"),
        ({}, {"low/b.cpp": '#include "../top/a.hpp"'}, "top is not below low"),
        ({}, {"left/b.cpp": "#include <right/a.hpp>"}, "right is not below left"),
        ({}, {"right/b.cpp": '#include "low/a.hpp"'}, "add low's library to USES in src/right/CMakeLists.txt"),
        ({}, {"top/b.cpp": '#include "top/nested/a.hpp"'}, "add top/nested's library to USES"),
        ({}, {"stray/b.cpp": ""}, "src/stray/b.cpp is in no target"),
        ({"right": "top"}, {}, "src/right USES top, which is not below it"),
        ({"top": "nested"}, {}, "src/top is in a cycle"),
        ({"new": "low"}, {}, "src/new is in no layer"),
    ],
)
def test_what_breaks_the_order_is_named(tmp_path, uses, files, message):
    run = build(tmp_path, uses, files)
    assert run.returncode != 0
    assert message in run.stdout
