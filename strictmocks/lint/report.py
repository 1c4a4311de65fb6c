"""Findings as text, JSON or GitHub annotations."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from strictmocks.lint import sources
from strictmocks.lint.findings import Finding
from strictmocks.lint.run import Outcome


def as_text(outcome: Outcome) -> Iterator[str]:
    for finding in outcome.findings:
        where = f"{_shown(finding.place.module.path)}:{finding.place.line}:{finding.column}"
        yield f"{where}: {finding.breach.rule} {_message(finding)}"


def as_json(outcome: Outcome) -> Iterator[str]:
    findings = [
        {
            "path": _shown(finding.place.module.path),
            "line": finding.place.line,
            "column": finding.column,
            **finding.breach._asdict(),
            "call": {"path": _shown(finding.call.module.path), "line": finding.call.line},
        }
        for finding in outcome.findings
    ]
    problems = [{"path": _shown(path), "cause": cause} for path, cause, _ in outcome.problems]
    counts = {"files": outcome.files, "lacking_extra": outcome.lacking_extra}
    yield json.dumps({"findings": findings, "problems": problems, **counts}, indent=2)


def as_annotations(outcome: Outcome) -> Iterator[str]:
    for finding in outcome.findings:
        where = f"{_file(finding.place.module.path)},line={finding.place.line},col={finding.column}"
        yield f"::error {where},title={finding.breach.rule}::{_escaped(_message(finding))}"
    for path, cause, is_error in outcome.problems:
        yield f"::{'error' if is_error else 'warning'} {_file(path)}::{_escaped(cause)}"


FORMATS: dict[str, Callable[[Outcome], Iterator[str]]] = {
    "text": as_text,
    "json": as_json,
    "github": as_annotations,
}


def summary(outcome: Outcome) -> Iterator[str]:
    """What was and was not checked, for standard error."""
    for path, cause, _ in outcome.problems:
        yield f"{_shown(path)}: {cause}"
    if outcome.lacking_extra:
        skipped = _counted(outcome.lacking_extra, "JavaScript or TypeScript file")
        yield f"Skipped {skipped}. {sources.javascript_obstacle()}"
    gaps = f", {len(outcome.problems)} not fully checked" if outcome.problems else ""
    found, files = _counted(len(outcome.findings), "finding"), _counted(outcome.files, "file")
    yield f"{found} in {files}{gaps}."
    if outcome.findings:
        yield "To allow one, end its line with `# strictmocks: allow[RULE]`, or the // form."


def _message(finding: Finding) -> str:
    breach, place, call = finding
    head = breach.message + {"?": "", ":": " -"}.get(breach.message[-1], ".")
    is_elsewhere = (call.module, call.line) != (place.module, place.line)
    use = f" The call is at {_shown(call.module.path)}:{call.line}." if is_elsewhere else ""
    return f"{head} {breach.detail}{use} Fix: {breach.fix}"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _file(path: Path) -> str:
    return "file=" + _escaped(_shown(path)).replace(":", "%3A").replace(",", "%2C")


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
