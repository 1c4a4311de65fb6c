"""From per-test reports to a verdict. Pure: no files, processes or exit codes."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Literal

from strictmocks.mutate.bugs import Bug

#: In the text of whatever a placebo puts in.
PLACEBO_MARK = "stand-in"


class Verdict(StrEnum):
    """In order of precedence. Only the last one passes."""

    STALE = "stale"
    INVALID = "invalid"
    BASELINE_RED = "baseline-red"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    BROKEN = "broken"
    NOT_LOADED = "not-loaded"
    SURVIVED = "survived"
    WRONG_REASON = "wrong-reason"
    FLAKY = "flaky"
    CAUGHT = "caught"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    cause: str = ""
    #: What pytest printed about the cause.
    output: str = ""


@dataclass(frozen=True)
class Outcome:
    """How one test ended. An xfail counts as skipped."""

    status: Literal["passed", "failed", "skipped"]
    #: Each exception's type, message and notes. It has no source lines, which could match anything.
    error: str = ""
    output: str = ""
    #: It failed in collection or set-up, or by ImportError or NameError: no check was reached.
    broken: bool = False

    @property
    def headline(self) -> str:
        return self.error.strip().partition("\n")[0]


@dataclass(frozen=True)
class Run:
    """One run of pytest."""

    tests: Mapping[str, Outcome] = field(default_factory=dict)
    #: Failures by the id of the class, file or folder that was not collected; "." is everything.
    uncollected: Mapping[str, Outcome] = field(default_factory=dict)
    #: Why the report is not complete, if it is not.
    cut_short: Judgement | None = None
    #: Every test in the listed files, whether listed or not.
    found: Sequence[str] = ()
    #: Installed copies of edited files that were imported in their place.
    twins: Sequence[str] = ()
    #: Programs that were started without the redirect to the copy.
    escapes: Sequence[str] = ()
    seconds: float = 0.0

    def cases(self, listed: str) -> dict[str, Outcome]:
        """The outcomes that one listed id stands for."""
        if found := self._by_group.get(listed):
            return found
        failed = (self.uncollected[group] for group in _groups(listed) if group in self.uncollected)
        return {listed: outcome} if (outcome := next(failed, None)) else {}

    def all_cases(self, listed: Iterable[str]) -> dict[str, Outcome]:
        return {test: outcome for one in listed for test, outcome in self.cases(one).items()}

    def having(self, status: str) -> list[str]:
        return [test for test, outcome in self.tests.items() if outcome.status == status]

    @cached_property
    def _by_group(self) -> dict[str, dict[str, Outcome]]:
        index: dict[str, dict[str, Outcome]] = {}
        for test, outcome in self.tests.items():
            for group in _groups(test):
                index.setdefault(group, {})[test] = outcome
        return index


def _groups(test: str) -> list[str]:
    """The id, then each id that includes it: its function, classes, file and folders."""
    ends = [match.start() for match in re.finditer(r"/|::|\[", test)]
    return [test, *(test[:end] for end in reversed(ends)), "."]


def judge_control(bug: Bug, control: Run) -> Judgement | None:
    """What is wrong with the listed tests without the bug, if anything."""
    if control.cut_short:
        cut = control.cut_short
        return Judgement(cut.verdict, f"Even without the bug: {cut.cause}", cut.output)
    if absent := _absent(bug, control):
        return Judgement(Verdict.STALE, absent)
    for test, outcome in _failed(control.all_cases(bug.tests)).items():
        return Judgement(Verdict.BASELINE_RED, f"{test} fails without the bug.", outcome.output)
    return None


def judge(bug: Bug, run: Run) -> Judgement:
    """The verdict on a run with the bug in, given that the control run was sound."""
    if run.cut_short:
        return run.cut_short
    if not bug.generated and (absent := _absent(bug, run)):
        return Judgement(Verdict.STALE, f"With the bug, {absent}")
    # Each demand is met by any one of its cases.
    demands = {listed: _failed(run.cases(listed)) for listed in bug.red}
    if bug.generated:
        demands = {"Every test that reaches this line": _failed(run.all_cases(bug.red))}
    for failures in demands.values():
        if failures and all(one.broken and not _named(bug, one) for one in failures.values()):
            test, outcome = next(iter(failures.items()))
            cause = f"{test} fails before it can check anything: {outcome.headline}"
            return Judgement(Verdict.BROKEN, cause, outcome.output)
    if still_green := [listed for listed, failures in demands.items() if not failures]:
        return _stayed_green(still_green, run)
    return _wrong_reason(bug, run, demands.values()) or Judgement(Verdict.CAUGHT)


def judge_loading(bug: Bug, survived: Judgement, sabotaged: Run) -> Judgement:
    """Tell `survived` from `not-loaded`, by a run in which the bug's files only raise."""
    outcomes = [sabotaged.cases(listed).values() for listed in bug.red]
    unmoved = all(cases and not any(one.status == "failed" for one in cases) for cases in outcomes)
    if sabotaged.cut_short or not unmoved:
        return survived
    files = ", ".join(dict.fromkeys(edit.file for edit in bug.edits))
    cause = f"The tests stay green even when {files} is replaced by a file that raises."
    return Judgement(Verdict.NOT_LOADED, cause + _escapes(sabotaged))


def judge_placebo(bug: Bug, run: Run, placebo: Run) -> Judgement:
    """A catch stands only if some red test bears the same edit without the bug.

    A test that asserts on the stand-in itself fails in both runs, yet its check is real.
    """
    if placebo.cut_short:
        return placebo.cut_short
    upset = {
        test: outcome
        for test, outcome in _failed(placebo.all_cases(bug.red)).items()
        if not (outcome.error.startswith("AssertionError") and PLACEBO_MARK in outcome.error)
    }
    red = _failed(run.all_cases(bug.red))
    if any(test not in upset and not outcome.broken for test, outcome in red.items()):
        return Judgement(Verdict.CAUGHT)
    test = next(test for test in red if test in upset)
    cause = f"{test} fails on the stand-in job or id, even with no bug: {upset[test].headline}"
    return Judgement(Verdict.BROKEN, cause, upset[test].output)


def agree(judgements: Sequence[Judgement]) -> Judgement:
    """One verdict from several repeats."""
    worst = min(judgements, key=lambda one: list(Verdict).index(one.verdict))
    caught = sum(one.verdict is Verdict.CAUGHT for one in judgements)
    if 0 < caught < len(judgements):
        cause = f"Caught in {caught} of {len(judgements)} runs. In another: {worst.cause}"
        return Judgement(Verdict.FLAKY, cause, worst.output)
    return worst


def turned_red(baseline: Run, run: Run) -> list[str]:
    """The tests that pass without a bug, and with it fail in a check of their own."""
    failed = _failed(run.tests)
    return [
        test for test in baseline.having("passed") if test in failed and not failed[test].broken
    ]


def judge_survey(baseline: Run, run: Run) -> Judgement | None:
    """Why a run of every test with a bug in shows none that could be listed as `red`."""
    if run.cut_short or turned_red(baseline, run):
        return run.cut_short
    passing = tuple(baseline.having("passed"))
    judgement = judge(Bug("", "", (), passing, generated=True), run)
    if judgement.verdict is Verdict.SURVIVED:
        return Judgement(Verdict.SURVIVED, f"No test goes red, of {len(passing)} that pass.")
    return judgement


def listable(baseline: Run, run: Run) -> tuple[str, ...]:
    """The red tests' ids. A function whose cases all went red is listed bare, which rots less."""
    red = turned_red(baseline, run)
    bare = {test: re.sub(r"(::[^\[]*)\[.*", r"\1", test) for test in red}
    whole = {name for name in set(bare.values()) if baseline.cases(name).keys() <= bare.keys()}
    return tuple(dict.fromkeys(bare[test] if bare[test] in whole else test for test in red))


def _failed(cases: Mapping[str, Outcome]) -> dict[str, Outcome]:
    return {test: outcome for test, outcome in cases.items() if outcome.status == "failed"}


def _named(bug: Bug, outcome: Outcome) -> bool:
    return bug.fails_with is not None and re.search(bug.fails_with, outcome.error) is not None


def _absent(bug: Bug, run: Run) -> str | None:
    for listed in bug.tests:
        cases = run.cases(listed)
        if not cases:
            close = difflib.get_close_matches(listed, run.found, n=1)
            nearest = f"\nThe nearest match is {close[0]}" if close else ""
            return f"{listed} is not collected, or is deselected.{nearest}"
        if all(outcome.status == "skipped" for outcome in cases.values()):
            return f"{listed} is skipped or xfailed."
    return None


def _stayed_green(listed: list[str], run: Run) -> Judgement:
    if run.twins:
        cause = (
            f"The tests import {run.twins[0]}, an installed copy that the bug does not reach."
            " Install the project editable: pip install -e ."
        )
        return Judgement(Verdict.NOT_LOADED, cause)
    cause = "\n".join(f"{test} stayed green." for test in listed)
    return Judgement(Verdict.SURVIVED, cause + _escapes(run))


def _escapes(run: Run) -> str:
    if not run.escapes:
        return ""
    return (
        f"\nA test starts {run.escapes[0]} without passing on PYTHONPATH,"
        " so that process may have run the code without the bug."
    )


def _wrong_reason(bug: Bug, run: Run, demands: Iterable[Mapping[str, Outcome]]) -> Judgement | None:
    for failures in demands:
        if bug.fails_with and not any(_named(bug, one) for one in failures.values()):
            test, outcome = next(iter(failures.items()))
            cause = f"{test} fails, but not with `{bug.fails_with}`: {outcome.headline}"
            return Judgement(Verdict.WRONG_REASON, cause, outcome.output)
    for test, outcome in _failed(run.all_cases(bug.green)).items():
        cause = f"{test} must stay green, and fails: {outcome.headline}"
        return Judgement(Verdict.WRONG_REASON, cause, outcome.output)
    return None
