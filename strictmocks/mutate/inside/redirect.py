"""Loaded as `sitecustomize` by every Python process of a run: sends imports to the copy.

Without it, an editable install or PYTHONPATH would supply the working tree's unedited files.
It imports as little as it can, since it starts with the tests' own subprocesses too.
"""
# ruff: noqa: PTH110, PTH118, PTH120, PTH123

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)

with open(os.path.join(HERE, "redirect"), "rb") as settings:
    TREE, COPY, *EDITED = os.fsdecode(settings.read()).split("\0")


def moved(path: str) -> str:
    """The copy's counterpart of a path in the working tree, if it has one."""
    real = os.path.realpath(path)
    if (real + os.sep).startswith(TREE + os.sep) and os.path.exists(COPY + real[len(TREE) :]):
        return COPY + real[len(TREE) :]
    return path


def note(kind: str, text: str) -> None:
    with open(os.path.join(HERE, kind), "ab") as file:
        file.write(os.fsencode(text) + b"\0")


def as_installed(origin: str) -> str:
    """A file's path from the site-packages that holds it, if one does."""
    for folder in ("site-packages", "dist-packages"):
        _, found, tail = origin.rpartition(os.sep + folder + os.sep)
        if found:
            return tail
    return ""


def note_twin(name: str, origin: str, tail: str) -> None:
    """Note a module that comes from an installed copy of an edited file."""
    for file in EDITED:
        if file.endswith(os.sep + tail):
            above = file[: -len(tail)]
            if "." in name or not os.path.exists(above + "__init__.py"):
                note("twins", origin)


def note_escape(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen":
        program, _, _, environment = arguments
        path = (os.environ if environment is None else environment).get("PYTHONPATH", "")
        if HERE not in str(path):
            note("escapes", os.fsdecode(program or "a program"))


class Redirect:
    """Asks the other finders, and moves what they find. Some editable installs are finders."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (finder for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, (one.find_spec(name, path, target) for one in finders)), None)
        if spec is None:
            return None
        folders = spec.submodule_search_locations
        if not (spec.has_location and spec.origin):
            if folders and (there := [moved(folder) for folder in folders]) != list(folders):
                spec.submodule_search_locations = there
            return spec
        if tail := as_installed(spec.origin):
            note_twin(name, spec.origin, tail)
        if tail or (origin := moved(spec.origin)) == spec.origin:
            return spec
        folders = folders and [moved(folder) for folder in folders]
        return spec_from_file_location(name, origin, submodule_search_locations=folders)


def run_shadowed_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(HERE) + 1 :])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


run_shadowed_sitecustomize()
sys.path[:] = map(moved, sys.path)
sys.meta_path.insert(0, Redirect())
if EDITED:
    sys.addaudithook(note_escape)
