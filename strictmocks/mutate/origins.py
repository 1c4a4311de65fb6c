"""Where `record` finds a bug: an uncommitted edit, a fix undone, or one of mutmut's mutants."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate import mutmut
from strictmocks.mutate.anchors import minimal_edits
from strictmocks.mutate.bugs import FOLDER
from strictmocks.mutate.edits import Change, Source, apply_edits, is_test_file, occurrences
from strictmocks.mutate.git import git
from strictmocks.mutate.workspace import workspace

PROSE = (".md", ".rst")


@dataclass(frozen=True)
class Origin:
    title: str
    changes: list[Change]


def from_working_tree(project: Path, name: str, only: Sequence[Path]) -> Origin:
    """HEAD has the fix, and the working tree has the bug."""
    changes = [
        Change(file, _at(project, "HEAD", file), Source.read(project / file).text)
        for file in _modified(project, ["HEAD"], only)
    ]
    if not changes:
        raise UsageError(
            "no source file differs from HEAD. Commit the fix, put the bug back by editing the"
            " code, and record it then; or name the fix with --from-commit SHA."
        )
    return Origin(name.replace("-", " ").replace("_", " ").capitalize(), changes)


def from_commit(project: Path, commit: str, only: Sequence[Path]) -> Origin:
    """Undo a fix in today's source. Its tests stay, and so do the files that it added."""
    found = git(project, "log", "-1", "--format=%H %P%n%s", "--end-of-options", commit, "--")
    ids, _, subject = found.decode(errors="replace").partition("\n")
    sha, _, parents = ids.partition(" ")
    if not parents:
        raise UsageError(
            f"commit {commit} has no parent here, so there is no fix to undo."
            " If the clone is shallow: git fetch --unshallow"
        )
    changes = []
    for file in _modified(project, [f"{sha}^", sha], only):
        now = Source.read(project / file)
        fixed, buggy = (_at(project, revision, file).text for revision in (sha, f"{sha}^"))
        changes.append(Change(file, now, _undo(file, now.text, fixed, buggy)))
    if not changes:
        raise UsageError(f"commit {commit} modifies no source file in {project}")
    return Origin(f"Without the fix: {subject.strip()}", changes)


def from_mutmut(project: Path, mutant: str) -> Origin:
    folders = [folder.name for folder in mutmut.folders(project)]
    if not folders:
        raise UsageError(f"mutmut has left no results in {project}: run `strictmocks mutmut` first")
    with workspace(project, folders) as space:
        file = mutmut.apply(space.project, mutant)
        change = Change(file, Source.read(project / file), Source.read(space.project / file).text)
    return Origin(f"mutmut's {mutant}", [change])


def _modified(project: Path, revisions: list[str], only: Sequence[Path]) -> list[str]:
    """The text files that differ: those under `only`, or else all but tests, prose and bugs."""
    options = ["--numstat", "-z", "--relative", "--no-renames", "--diff-filter=M"]
    paths = [f":(literal){path.resolve()}" for path in only]
    listing = os.fsdecode(git(project, "diff", *options, *revisions, "--", *paths))
    rows = [row.split("\t", 2) for row in listing.split("\0")[:-1]]
    # git counts "-" lines in a binary file, and none for a change of mode.
    files = [file for added, removed, file in rows if added != "-" and added + removed != "00"]
    return [file for file in files if only or _is_source(file)]


def _is_source(file: str) -> bool:
    return not (is_test_file(file) or file.endswith(PROSE) or file.startswith(f"{FOLDER}/"))


def _at(project: Path, revision: str, file: str) -> Source:
    return Source.decode(file, git(project, "cat-file", "--filters", f"{revision}:./{file}"))


def _undo(file: str, now: str, fixed: str, buggy: str) -> str:
    """By a three-way merge; failing that by anchors, which bear changes on the next line."""
    with tempfile.TemporaryDirectory() as folder:
        versions = {"now": now, "fixed": fixed, "buggy": buggy}
        for name, text in versions.items():
            Path(folder, name).write_bytes(text.encode(errors="surrogateescape"))
        command = ["git", "merge-file", "--stdout", *versions]
        merge = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    if merge.returncode == 0:
        return merge.stdout.decode(errors="surrogateescape")
    edits = minimal_edits(file, fixed, buggy)
    if any(len(occurrences(now, edit.find)) != 1 for edit in edits):
        raise UsageError(
            f"{file} has changed too much since that commit to undo it. Put the bug back by"
            " editing the code, and record that; or leave the file out, with --only PATH."
        )
    return apply_edits(now, edits)
