"""Which files of the working tree go into its copy."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate import mutmut
from strictmocks.project_files import project_files

#: Ignored, yet needed to import the project: what builds generate, and local settings.
NEEDED_SUFFIXES = (".py", ".so", ".pyd", ".dylib", ".egg-info", ".dist-info")
NEEDED_PREFIX = ".env"
#: Names the temporary folder. It is short, because tests put Unix sockets under it.
SCRATCH_PREFIX = "sm-"


def folders_of(names: set[str]) -> set[str]:
    folders = {""}
    for name in names:
        while (name := name.rpartition("/")[0]) not in folders:
            folders.add(name)
    return folders


def names_to_copy(tree: Path, project: Path, also_copy: Sequence[str]) -> set[str]:
    def named(files: Iterable[Path]) -> set[str]:
        return {file.relative_to(tree).as_posix() for file in files}

    names = named(project_files(tree))
    # mutmut's own copy holds a second set of tests, and the temporary folder may hold ours.
    unwanted = mutmut.folders(project)
    unwanted += Path(tempfile.gettempdir()).resolve().glob(f"{SCRATCH_PREFIX}*")
    for folder in named([folder for folder in unwanted if folder.parent.is_relative_to(tree)]):
        names = {name for name in names if not name.startswith(f"{folder}/")}
    folders = folders_of(names)
    for folder in folders:
        for entry in os.scandir(tree / folder):
            name = f"{folder}/{entry.name}".removeprefix("/")
            if name not in names and name not in folders and _is_needed(entry):
                names |= named(_everything_in(tree / name))
    for extra in also_copy:
        path = Path(os.path.normpath(project / extra))
        if not (path.is_relative_to(tree) and path.exists()):
            raise UsageError(f"--also-copy {extra}: there is no such path inside {tree}")
        names |= named(_everything_in(path))
    # A link that was asked for by what lies behind it becomes a folder.
    return names - folders_of(names)


def _is_needed(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(NEEDED_PREFIX):
        return entry.is_file()
    return entry.name.endswith(NEEDED_SUFFIXES) or os.path.lexists(Path(entry, "__init__.py"))


def _everything_in(path: Path) -> list[Path]:
    found = path.rglob("*") if path.is_dir() else [path]
    files = (file for file in found if file.is_file() or file.is_symlink())
    return [file for file in files if file.parent.name != "__pycache__"]
