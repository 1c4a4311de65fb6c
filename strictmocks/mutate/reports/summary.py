"""The facts and phrases that every report shares."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from strictmocks.mutate.trials import Result
from strictmocks.mutate.verdicts import Verdict

ADVICE = {
    Verdict.STALE: "The bug no longer fits the project. Update its file, or record it again.",
    Verdict.INVALID: "Fix `replace`, so that the edit is a bug that could ship.",
    Verdict.BASELINE_RED: (
        "A test that is already red proves nothing. Make it pass alone, and twice running."
        " If it needs an ignored file, name that with --also-copy."
    ),
    Verdict.TIMEOUT: "A hang is not a red test. Make the test fail instead, or raise --timeout.",
    Verdict.CRASHED: "A crash is not a red test. Make the test fail instead.",
    Verdict.BROKEN: (
        "Any test would fail like that. Fix the edit, or name the error in `fails_with`."
    ),
    Verdict.NOT_LOADED: "The tests never meet the bug. One of them has to run this code.",
    Verdict.SURVIVED: "This bug could ship. Make a test check what it breaks.",
    Verdict.WRONG_REASON: "Something else is making the tests red. Narrow the edit or the tests.",
    Verdict.FLAKY: "The tests catch this only by chance. Take out what varies between runs.",
}


@dataclass(frozen=True)
class Summary:
    results: Sequence[Result]
    seconds: float
    #: With `--unproven`: the passing tests that no bug turned red.
    unproven: Sequence[str] | None = None

    @property
    def missed(self) -> list[Result]:
        return [result for result in self.results if not result.caught]

    @property
    def tally(self) -> str:
        counts = Counter(result.judgement.verdict for result in self.results)
        parts = [f"{counts[verdict]} {verdict}" for verdict in reversed(Verdict) if counts[verdict]]
        bugs = plural(len(self.results), "bug")
        return f"{bugs} in {self.seconds:.1f} s: {', '.join(parts) or 'none to run'}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def red_count(result: Result) -> str:
    return f"{len(result.red)} of {plural(len(result.tests), 'test')} red" if result.tests else ""


def place(result: Result) -> tuple[str, int]:
    """The file and line to look at: the edited code, or else the bug's own file."""
    unfit = result.judgement.verdict in (Verdict.STALE, Verdict.INVALID)
    if result.plan.bug.generated or not unfit:
        return result.plan.changes[0].file, result.plan.changes[0].line
    return result.plan.bug.path, 1


def explanation(result: Result) -> str:
    judgement = result.judgement
    opt_out = " To leave it out, add `# pragma: no mutate`." if result.plan.bug.generated else ""
    return f"{judgement.cause}\n{ADVICE[judgement.verdict]}{opt_out}"


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, or that XML and UTF-8 cannot carry."""
    hostile = "[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    return re.sub(hostile, lambda match: ascii(match[0])[1:-1], text)


def diff_line_kind(line: str) -> str:
    if line.startswith(("--- ", "+++ ", "@@")):
        return "header"
    return {"+": "added", "-": "removed"}.get(line[:1], "context")
