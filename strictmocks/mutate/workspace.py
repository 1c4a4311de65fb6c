"""A private copy of the project. Bugs go in here; the working tree is only ever read."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate.contents import SCRATCH_PREFIX, folders_of, names_to_copy
from strictmocks.mutate.git import repository_of
from strictmocks.mutate.processes import check_stop
from strictmocks.mutate.watch import Watch

#: Slow to rebuild, and safe to keep between runs.
CACHES = ("__pycache__", ".hypothesis")


class Workspace:
    """A copy of the project's whole repository, since its tests may use the folders beside it."""

    def __init__(self, project: Path, scratch: Path, also_copy: Sequence[str]) -> None:
        self.scratch = scratch
        self.tree = repository_of(project)
        self.copy = scratch / "copy" / (self.tree.name or "root")
        self.project = self.copy / project.relative_to(self.tree)
        self._names = names_to_copy(self.tree, project, also_copy)
        # Each folder's files, parents first.
        self._folders: dict[str, list[str]] = {name: [] for name in sorted(folders_of(self._names))}
        for name in self._names:
            self._folders[name.rpartition("/")[0]].append(name)
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._watch = Watch()
        self._instead: dict[Path, bytes] = {}
        self._edits = itertools.count(1)

    def close(self) -> None:
        self._watch.close()

    def require(self, files: Iterable[str]) -> None:
        """Refuse to edit a file that the copy would not hold."""
        for file in files:
            if (self.project / file).relative_to(self.copy).as_posix() not in self._names:
                raise UsageError(
                    f"{file} is ignored or inside an environment, so it is not in the copy"
                    f" that bugs go into. To include it: --also-copy {file}"
                )

    @contextmanager
    def edited(self, files: Mapping[str, bytes]) -> Iterator[None]:
        self.require(files)
        with ExitStack() as undo:
            for file, data in files.items():
                path = self.project / file
                before = path.stat()
                undo.callback(_replace, path, path.read_bytes(), before.st_mode, before.st_mtime_ns)
                # Python and pytest trust cached bytecode whose source has the same size and whole
                # second. With a second of its own for each version, no cache is ever mistaken.
                moment = before.st_mtime_ns + next(self._edits) * 2 * 10**9
                _replace(path, data, before.st_mode, moment)
            yield

    def start_from(self, files: Mapping[str, bytes]) -> None:
        """Keep these contents in the copy from now on, in place of the working tree's."""
        self._instead = {self.project / file: data for file, data in files.items()}
        for path in self._instead:
            path.unlink(missing_ok=True)

    def refresh(self) -> None:
        """Make the copy, or undo what earlier runs wrote in it."""
        untouched = self._watch.untouched()
        touched = [folder for folder in self._folders if folder not in untouched]
        for folder in touched:
            (self.copy / folder).mkdir(parents=True, exist_ok=True)
            intact = self._remove_changes(folder)
            for name in self._folders[folder]:
                if name not in intact:
                    self._add(name)
        self.project.mkdir(parents=True, exist_ok=True)
        self._watch.add({folder: self.copy / folder for folder in touched})

    def _remove_changes(self, folder: str) -> set[str]:
        """Gives the files that are still as they were copied."""
        intact = set()
        for entry in list(os.scandir(self.copy / folder)):
            name = f"{folder}/{entry.name}".removeprefix("/")
            if entry.is_dir(follow_symlinks=False):
                if name not in self._folders and entry.name not in CACHES:
                    shutil.rmtree(entry, ignore_errors=True)
            elif self._stamps.get(name) == _stamp(entry.stat(follow_symlinks=False)):
                intact.add(name)
            else:
                Path(entry).unlink()
        return intact

    def _add(self, name: str) -> None:
        check_stop()
        try:
            self._copy(self.tree / name, self.copy / name)
        except (FileNotFoundError, PermissionError):
            return  # just deleted, or closed to the tests as well
        except OSError as error:
            raise UsageError(f"cannot copy {name} to {self.scratch}: {error}") from None
        self._stamps[name] = _stamp((self.copy / name).lstat())

    def _copy(self, source: Path, target: Path) -> None:
        if target in self._instead:
            status = source.stat()
            _replace(target, self._instead[target], status.st_mode, status.st_mtime_ns)
        elif source.is_symlink() and (destination := self._link_destination(source)):
            target.symlink_to(destination)
        else:
            shutil.copy2(source, target)

    def _link_destination(self, link: Path) -> Path | None:
        """No link leads back to the working tree. One to an uncopied file becomes a file."""
        real = Path(os.path.realpath(link))
        if not real.is_relative_to(self.tree):
            return None if real.is_file() else real
        name = real.relative_to(self.tree).as_posix()
        return None if real.is_file() and name not in self._names else self.copy / name


@contextmanager
def workspace(project: Path, also_copy: Sequence[str] = ()) -> Iterator[Workspace]:
    with (
        tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True) as scratch,
        closing(Workspace(project, Path(scratch).resolve(), also_copy)) as space,
    ):
        space.refresh()
        yield space


def _replace(path: Path, data: bytes, mode: int, moment: int) -> None:
    path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    path.chmod(mode)
    os.utime(path, ns=(moment, moment))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_mode
