"""Annotations and a step summary, when running in GitHub Actions."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from strictmocks.mutate.reports.page import details, escape, tests_list
from strictmocks.mutate.reports.summary import Summary, explanation, place, printable, red_count

#: GitHub drops a step summary that is over 1 MiB.
SUMMARY_BYTES = 1_000_000


def _in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


@contextmanager
def commands_paused() -> Iterator[None]:
    """Keep the runner from obeying a `::command::` in a title, a diff or a test's output."""
    if not _in_actions():
        yield
        return
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"::{token}::", flush=True)


def publish(summary: Summary, project: Path) -> None:
    if not (_in_actions() and summary.results):
        return
    for result in summary.missed:
        file, line = place(result)
        path = os.path.relpath(project / file, os.environ.get("GITHUB_WORKSPACE", project))
        title = f"{result.judgement.verdict}: {result.plan.bug.id}"
        message = _data(f"{result.plan.bug.title}\n{explanation(result)}")
        print(f"::error file={_property(path)},line={line},title={_property(title)}::{message}")
    if target := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(target).open("a", encoding="utf-8") as step_summary:
            step_summary.write(_markdown(summary))


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def _markdown(summary: Summary) -> str:
    """Each block is HTML on one line, inside which Markdown is not read."""
    rows = (
        (result.judgement.verdict, result.plan.bug.id, result.plan.bug.title, red_count(result))
        for result in summary.results
    )
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    table = "".join(f"<tr>{row}</tr>" for row in cells)
    blocks = [
        f"<h3>{summary.tally}</h3>",
        *map(details, summary.missed),
        f"<table><tr><th>Verdict</th><th>Bug</th><th>Title</th><th>Tests</th></tr>{table}</table>",
        tests_list(summary),
    ]
    kept, room = [], SUMMARY_BYTES
    for block in (block.replace("\n", "&#10;") for block in blocks if block):
        if (size := len(block.encode()) + 2) <= room:
            kept.append(block)
            room -= size
    return "\n\n".join(kept) + "\n\n"
