"""The files that make up a project: tracked or unignored, with or without git."""

import os
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

NEVER_SOURCE = frozenset({".git", ".hg", ".svn", "node_modules", "__pycache__"})

# Each .gitignore in force, outermost first, after the folder that it speaks for.
Ignores = list[tuple[Path, GitIgnoreSpec]]


def project_files(directory: Path) -> list[Path]:
    """The files under `directory`, sorted, each as `directory / relative`.

    Ignored files, virtual environments and node_modules are left out. A directory that is itself
    ignored is listed all the same, since it was asked for. Symlinks are listed, never followed.
    """
    root = directory.resolve()
    names = _from_git(root) or _walk(root, "", _inherited_ignores(root))
    return [directory / name for name in sorted(names)]


def is_environment(folder: Path) -> bool:
    """Whether `folder` is a virtual environment or a conda environment."""
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def _from_git(root: Path) -> list[str]:
    """Empty where git is absent, or knows nothing of `root`."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listing = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    except FileNotFoundError:
        return []

    @cache
    def wanted(folder: str) -> bool:
        parent, _, name = folder.rpartition("/")
        return not folder or (wanted(parent) and not _is_foreign(root / folder, name))

    names: list[str] = []
    for name in {os.fsdecode(raw).rstrip("/") for raw in listing.split(b"\0") if raw}:
        path = root / name
        if path.is_file() or path.is_symlink():
            if wanted(name.rpartition("/")[0]):
                names.append(name)
        elif path.is_dir() and wanted(name):  # a submodule, or a nested repository
            names += (file.relative_to(root).as_posix() for file in project_files(path))
    return names


def _is_foreign(folder: Path, name: str) -> bool:
    return name in NEVER_SOURCE or is_environment(folder)


def _walk(folder: Path, prefix: str, inherited: Ignores) -> Iterator[str]:
    ignores = inherited + _own_ignores(folder)
    for entry in os.scandir(folder):
        path, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
        if _is_ignored(path, is_folder, ignores):
            continue
        if is_folder:
            if not _is_foreign(path, entry.name):
                yield from _walk(path, f"{prefix}{entry.name}/", ignores)
        elif entry.name != ".git" and (entry.is_file() or entry.is_symlink()):
            yield prefix + entry.name


def _own_ignores(folder: Path) -> Ignores:
    file = folder / ".gitignore"
    if not file.is_file():
        return []
    lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    return [(folder, GitIgnoreSpec.from_lines(lines))]


def _inherited_ignores(root: Path) -> Ignores:
    """The parents' rules, from the top of the repository, or from below the last ignored folder."""
    ignores: Ignores = []
    folders = [*reversed(root.parents), root]
    for folder in folders:
        if (folder / ".git").exists() or _is_ignored(folder, True, ignores):
            ignores = []
        if folder != root:
            ignores += _own_ignores(folder)
    return ignores


def _is_ignored(path: Path, is_folder: bool, ignores: Ignores) -> bool:
    for folder, spec in reversed(ignores):
        name = path.relative_to(folder).as_posix() + ("/" if is_folder else "")
        if (ignored := spec.check_file(name).include) is not None:
            return ignored
    return False
