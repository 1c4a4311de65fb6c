"""The files being linted and those that they import, each parsed only once it is needed."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from strictmocks.lint import model as m
from strictmocks.lint import sources
from strictmocks.lint.sources import JAVASCRIPT_SUFFIXES, Problem, Unreadable

_NEVER_THE_PROJECTS = frozenset({"bullmq", "rq", "arq"})


class Project:
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self.problems: dict[Path, Problem] = {}
        self._modules: dict[Path, m.Module | None] = {}
        self._imports: dict[tuple[Path, str, bool], m.Module | None] = {}

    def enqueuing_modules(self) -> Iterator[m.Module]:
        for path in self.paths:
            if sources.may_enqueue(path, self.content(path)) and (module := self.module(path)):
                yield module

    def content(self, path: Path) -> bytes:
        try:
            return sources.read(path)
        except Unreadable as error:
            self.problems[path] = Problem(path, str(error), error.is_error)
            return b""

    def module(self, path: Path) -> m.Module | None:
        if path not in self._modules:
            self._modules[path] = None
            try:
                module = self._modules[path] = sources.lowered(path, sources.read(path))
            except Unreadable as error:
                self.problems[path] = Problem(path, str(error), error.is_error)
                return None
            if line := module.syntax_error_line:
                cause = f"syntax error on line {line}: the rest was checked"
                self.problems[path] = Problem(path, cause)
        return self._modules[path]

    def imported(self, origin: m.Import) -> m.Module | None:
        """The project's module that an import means. None for an installed package."""
        folder, is_python = origin.importer.path.parent, origin.importer.is_python
        key = folder, origin.source, is_python
        if key not in self._imports:
            candidates = _python_files if is_python else _javascript_files
            self._imports[key] = self._first(candidates(folder, origin.source))
        return self._imports[key]

    def submodule(self, package: m.Module, name: str) -> m.Module | None:
        is_package = package.path.name == "__init__.py"
        return self.imported(m.Import(package, f".{name}")) if is_package else None

    def _first(self, candidates: Iterator[Path]) -> m.Module | None:
        for path in candidates:
            if os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on a name that is too long
                return self.module(path)
            if path.name == "__init__.py" and any(path.parent.glob("*.py")):
                return m.Module(path, "")  # a namespace package
        return None


def _python_files(folder: Path, source: str) -> Iterator[Path]:
    names = source.lstrip(".").split(".")
    folders = [folder, *folder.parents]
    if level := len(source) - len(source.lstrip(".")):
        roots = folders[level - 1 : level]
    elif names[0] in _NEVER_THE_PROJECTS or names[0] in sys.stdlib_module_names:
        roots = []
    else:
        roots = _roots(folder)
    for root in roots:
        target = root.joinpath(*names)
        if names[-1]:
            yield target.with_name(f"{target.name}.py")
        yield target / "__init__.py"


def _javascript_files(folder: Path, source: str) -> Iterator[Path]:
    if source.startswith("."):
        targets = [os.path.normpath(folder / source)]
    elif "/" in source and not source.startswith("/"):  # an alias such as @/lib/ids, or src/ids
        inner = source.partition("/")[2] if source[0] in "@~#" and source[1] == "/" else source
        targets = [str(root / inner.lstrip("@~#")) for root in _roots(folder)]
    else:
        targets = []
    for target in targets:
        stem, suffix = os.path.splitext(target)  # noqa: PTH122
        # TypeScript imports ids.ts as ./ids.js.
        for base in (stem,) if suffix in JAVASCRIPT_SUFFIXES else (target, f"{target}/index"):
            yield from (Path(base + ending) for ending in JAVASCRIPT_SUFFIXES)


def _roots(folder: Path) -> list[Path]:
    """Where an absolute import may start: each folder up to the repository's top, and its src."""
    roots = []
    for parent in (folder, *folder.parents):
        roots += [parent, parent / "src"]
        if (parent / ".git").exists():
            break
    return roots
