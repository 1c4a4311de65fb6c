"""Where `record` finds a bug: an uncommitted edit, a fix undone, or one of mutmut's mutants."""

import os
import re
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
LISTING = ["--numstat", "-z", "--relative", "--find-renames"]
#: Lines added, lines removed, and a name; or for a rename no name, then the old and the new.
ROW = re.compile(r"([\d-]+)\t([\d-]+)\t(?:\0([^\0]+)\0)?([^\0]+)\0")


@dataclass(frozen=True)
class Origin:
    title: str
    changes: list[Change]


def from_working_tree(project: Path, name: str, only: Sequence[Path]) -> Origin:
    """HEAD has the fix, and the working tree has the bug."""
    changes = [
        Change(file, _at(project, "HEAD", old), Source.read(project / file).text)
        for old, file in _modified(project, "HEAD")
        if _is_wanted(project, file, only)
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
    for before, after in _modified(project, f"{sha}^", sha):
        file = _name_today(project, after, sha)
        if not _is_wanted(project, file, only):
            continue
        if not (project / file).exists():
            raise UsageError(
                f"{file} no longer exists, and git sees no rename. Put the bug back by editing"
                " the code, and record that; or leave the file out, with --only PATH."
            )
        now = Source.read(project / file)
        fixed, buggy = _at(project, sha, after).text, _at(project, f"{sha}^", before).text
        changes.append(Change(file, now, _undo(file, now.text, fixed, buggy)))
    if not changes:
        raise UsageError(
            f"commit {commit} modifies no source file in {project}."
            " A file that it adds or deletes cannot be part of a bug."
        )
    return Origin(f"Without the fix: {subject.strip()}", changes)


def from_mutmut(project: Path, mutant: str) -> Origin:
    folders = [folder.name for folder in mutmut.folders(project)]
    if not folders:
        raise UsageError(f"mutmut has left no results in {project}: run `strictmocks mutmut` first")
    with workspace(project, folders) as space:
        file = mutmut.apply(space.project, mutant)
        change = Change(file, Source.read(project / file), Source.read(space.project / file).text)
    return Origin(f"mutmut's {mutant}", [change])


def _modified(project: Path, *revisions: str) -> list[tuple[str, str]]:
    """The old and the new name of each text file whose lines differ."""
    listing = git(project, "diff", *LISTING, "--diff-filter=MR", *revisions, "--")
    return [
        (old or new, new)
        for added, removed, old, new in ROW.findall(os.fsdecode(listing))
        # git counts "-" lines in a binary file, and none for a change of mode or of name.
        if added != "-" and added + removed != "00"
    ]


def _name_today(project: Path, file: str, commit: str) -> str:
    """Follow a file through each rename since a commit, an uncommitted one included."""
    if (project / file).exists():
        return file
    renames = [*LISTING, "--diff-filter=R"]
    history = ["--reverse", "--topo-order", "--format=", f"{commit}..HEAD"]
    listing = git(project, "log", *renames, *history, "--")
    listing += git(project, "diff", *renames, "HEAD", "--")
    for _, _, old, new in ROW.findall(os.fsdecode(listing)):
        file = new if file == old else file
    return file


def _is_wanted(project: Path, file: str, only: Sequence[Path]) -> bool:
    """The files under `only`, or else all but tests, prose and bugs."""
    if only:
        return any((project / file).is_relative_to(path.resolve()) for path in only)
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
