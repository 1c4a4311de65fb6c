"""Working out what a bug does to its files. Nothing here writes."""

import difflib
import io
import itertools
import re
import tokenize
import warnings
from dataclasses import dataclass
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate.bugs import Bug, Edit
from strictmocks.mutate.verdicts import Judgement, Verdict


@dataclass(frozen=True)
class Source:
    """A file's text with plain newlines, and how to save other text the same way."""

    text: str
    encoding: str
    #: How each line ends.
    newlines: tuple[str, ...]

    @classmethod
    def decode(cls, name: str, data: bytes) -> "Source":
        encoding = "utf-8"
        if name.endswith(".py") or data.startswith(b"\xef\xbb\xbf"):
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        text = data.decode(encoding, "surrogateescape")
        return cls(text.replace("\r\n", "\n"), encoding, tuple(re.findall(r"\r?\n", text)))

    @classmethod
    def read(cls, file: Path) -> "Source":
        try:
            return cls.decode(file.name, file.read_bytes())
        except (OSError, SyntaxError) as error:
            raise UsageError(f"cannot read {file}: {error}") from None

    def encode(self, text: str) -> bytes:
        if len(set(self.newlines)) > 1:
            text = self._with_mixed_newlines(text)
        elif self.newlines:
            text = text.replace("\n", self.newlines[0])
        return text.encode(self.encoding, "surrogateescape")

    def _with_mixed_newlines(self, text: str) -> str:
        """Each line ends as the one that it stands for did."""
        *lines, rest = text.split("\n")
        matcher = difflib.SequenceMatcher(None, self.text.split("\n")[:-1], lines)
        for _, start, end, new_start, new_end in matcher.get_opcodes():
            for old, new in enumerate(range(new_start, new_end), start):
                lines[new] += self.newlines[min(old, end - 1)]
        return "".join(lines) + rest


@dataclass(frozen=True)
class Change:
    """One file, named from the project's root, without and with a bug."""

    file: str
    source: Source
    text: str

    @property
    def data(self) -> bytes:
        return self.source.encode(self.text)

    @property
    def line(self) -> int:
        """The first line that differs."""
        pairs = itertools.zip_longest(self.source.text.split("\n"), self.text.split("\n"))
        return next((number for number, (old, new) in enumerate(pairs, 1) if old != new), 1)

    @property
    def diff(self) -> str:
        old, new = (text.removesuffix("\n").split("\n") for text in (self.source.text, self.text))
        return "\n".join(difflib.unified_diff(old, new, self.file, self.file, n=2, lineterm=""))


@dataclass(frozen=True)
class Plan:
    """A bug's changes, and the verdict if that is known before any test runs."""

    bug: Bug
    changes: tuple[Change, ...] = ()
    problem: Judgement | None = None
    #: For a generated bug whose edit could fail a test by itself: that edit, less the bug.
    placebo: Change | None = None

    @property
    def files(self) -> dict[str, bytes]:
        return {change.file: change.data for change in self.changes}


def plan_bug(project: Path, bug: Bug) -> Plan:
    by_file: dict[str, list[Edit]] = {}
    for edit in bug.edits:
        by_file.setdefault(_inside(project, edit.file, bug), []).append(edit)
    changes = []
    for file, edits in by_file.items():
        if not (project / file).is_file():
            return _stale(bug, f"{file} does not exist.")
        source = Source.read(project / file)
        for edit in edits:
            if cause := _anchor_problem(source.text, edit):
                return _stale(bug, cause)
        try:
            changes.append(Change(file, source, apply_edits(source.text, edits)))
        except ValueError as error:
            raise UsageError(f"{bug.path}: {error}") from None
    for test in bug.tests:
        if not (project / (file := test.partition("::")[0])).exists():
            return _stale(bug, f"{test} is not collected: {file} does not exist.")
    return plan_changes(bug, changes)


def plan_changes(bug: Bug, changes: list[Change]) -> Plan:
    cause = next(filter(None, map(_why_invalid, changes)), None)
    return Plan(bug, tuple(changes), Judgement(Verdict.INVALID, cause) if cause else None)


def is_test_file(name: str) -> bool:
    return bool(re.search(r"(^|/)(tests?/|(test_[^/]*|[^/]*_test|tests|conftest)\.py$)", name))


def occurrences(text: str, find: str) -> list[int]:
    """Where `find` starts. Unlike `str.count`, this sees matches that overlap."""
    found = [text.find(find)]
    while found[-1] != -1:
        found.append(text.find(find, found[-1] + 1))
    return found[:-1]


def apply_edits(text: str, edits: list[Edit]) -> str:
    """Apply edits together: each is found in the text as it was, where it occurs once."""
    parts, done = [], 0
    for edit in sorted(edits, key=lambda edit: text.index(edit.find)):
        start = text.index(edit.find)
        if start < done:
            where = f"{edit.file}:{_line_at(text, start)}"
            raise ValueError(f"two edits overlap at {where}; make them one edit")
        parts += [text[done:start], edit.replace]
        done = start + len(edit.find)
    return "".join(parts) + text[done:]


def _stale(bug: Bug, cause: str) -> Plan:
    return Plan(bug, problem=Judgement(Verdict.STALE, cause))


def _inside(project: Path, file: str, bug: Bug) -> str:
    """The file's real name, so that an edit through a symlink goes to its target in the copy."""
    try:
        return (project / file).resolve().relative_to(project).as_posix()
    except (ValueError, RuntimeError):
        raise UsageError(f"{bug.path}: {file} is outside the project, {project}") from None


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _anchor_problem(text: str, edit: Edit) -> str | None:
    found = occurrences(text, edit.find)
    if len(found) > 1:
        lines = ", ".join(str(_line_at(text, offset)) for offset in found[:10])
        return f"`find` occurs {len(found)} times in {edit.file}, at lines {lines}:\n{edit.find}"
    if not found:
        return f"`find` does not occur in {edit.file}:\n{edit.find.rstrip()}{_nearest(text, edit)}"
    return None


def _nearest(text: str, edit: Edit) -> str:
    """The lines most like the anchor, lined up on its longest line."""
    lines, wanted = text.split("\n"), edit.find.strip("\n").split("\n")
    # Matching is quadratic in the length of a line, and generated files have very long ones.
    keys, wanted_keys = ([line.strip()[:200] for line in side] for side in (lines, wanted))
    longest = max(wanted_keys, key=len)
    close = difflib.get_close_matches(longest, set(keys), n=1, cutoff=0.4)
    if not close:
        return ""
    start = max(keys.index(close[0]) - wanted_keys.index(longest), 0)
    match = "\n".join(lines[start : start + len(wanted)])
    return f"\nThe nearest match is at line {start + 1}:\n{match}"


def _why_invalid(change: Change) -> str | None:
    if change.text == change.source.text:
        return f"The edits leave {change.file} unchanged."
    try:
        data = change.data
        if change.file.endswith(".py"):
            with warnings.catch_warnings(action="ignore"):
                compile(data, change.file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return f"With the bug, {change.file} does not compile: {error}"
    return None
