"""One run of lint: from paths to findings."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from strictmocks.contract import settings
from strictmocks.contract.errors import UsageError
from strictmocks.lint import sources
from strictmocks.lint.checks import Checks
from strictmocks.lint.findings import Finding, allowed_at
from strictmocks.lint.project import Project
from strictmocks.lint.sources import Problem
from strictmocks.project_files import project_files


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    problems: list[Problem]
    files: int  # looked at, those with problems included
    lacking_extra: int  # JavaScript and TypeScript files left out for want of a parser


def lint(targets: Iterable[Path]) -> Outcome:
    listed = list(dict.fromkeys(_source_files(targets)))
    paths = [path for path in listed if path.suffix == ".py"]
    if len(paths) < len(listed) and not sources.javascript_obstacle():
        paths = listed
    project = Project(paths)
    checks = Checks(project)
    found: dict[tuple[Path, int, int, str], Finding] = {}
    for module in project.enqueuing_modules():
        try:
            for finding in checks.findings(module):
                place, rule = finding.place, finding.breach.rule
                if not _is_allowed(finding, project):
                    found.setdefault((place.module.path, place.line, place.offset, rule), finding)
        except RecursionError:
            project.problems[module.path] = Problem(module.path, sources.TOO_DEEP)
    findings = [found[key] for key in sorted(found)]
    return Outcome(
        findings, sorted(project.problems.values()), len(paths), len(listed) - len(paths)
    )


def _source_files(targets: Iterable[Path]) -> Iterator[Path]:
    for target in targets:
        whole = Path(os.path.abspath(target))  # noqa: PTH100  resolve() would rename links
        if whole.is_dir():
            listed = (path for path in project_files(whole) if path.suffix in sources.SUFFIXES)
            yield from filter(Path.is_file, listed)  # a link may lead nowhere
        elif not whole.is_file():
            raise UsageError(f"{target}: no such file or directory")
        elif whole.suffix in sources.SUFFIXES:
            yield whole
        else:
            raise UsageError(f"{target}: lint reads only {', '.join(sources.SUFFIXES)} files")


def _is_allowed(finding: Finding, project: Project) -> bool:
    allowed = settings.allowed_in(finding.call.module.path.parent)
    for place in finding.place, finding.call:
        try:
            allowed |= allowed_at(place)
        except UsageError as error:
            path = place.module.path
            project.problems[path] = Problem(path, f"line {place.line}: {error}", is_error=True)
    return finding.breach.rule in allowed
