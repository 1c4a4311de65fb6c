"""Trying a bug: which runs it needs, and in what order."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate import verdicts
from strictmocks.mutate.edits import Plan
from strictmocks.mutate.forks import ForkServer, Unfit
from strictmocks.mutate.runner import Runner
from strictmocks.mutate.verdicts import Judgement, Run, Verdict
from strictmocks.mutate.workspace import workspace

CONTROL_SECONDS = 600
#: An error in Python, and nonsense in any other language.
SABOTAGE = b'raise RuntimeError("strictmocks replaced this file, to see if it is loaded")\n'


@dataclass(frozen=True)
class Options:
    project: Path
    pytest_args: Sequence[str] = ()
    also_copy: Sequence[str] = ()
    timeout: float | None = None
    repeat: int = 1
    jobs: int = 1
    fresh: bool = False


@dataclass(frozen=True)
class Result:
    plan: Plan
    judgement: Judgement
    #: "passed", "failed" or "skipped", for each test that ran with the bug in.
    tests: Mapping[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    #: Why each red test failed, in a line.
    reasons: Mapping[str, str] = field(default_factory=dict)

    @property
    def caught(self) -> bool:
        return self.judgement.verdict is Verdict.CAUGHT

    @property
    def red(self) -> list[str]:
        return [test for test, status in self.tests.items() if status == "failed"]

    @property
    def diff(self) -> str:
        return "\n".join(change.diff for change in self.plan.changes)


class Bench:
    """One copy of the project, where bugs are tried one at a time."""

    def __init__(self, runner: Runner, options: Options) -> None:
        self.runner = runner
        self._options = options
        self._control_limit = options.timeout or CONTROL_SECONDS
        self._longest_control = 0.0

    def try_bug(self, plan: Plan) -> Result:
        if plan.problem:
            return Result(plan, plan.problem)
        self.runner.space.require(plan.files)
        started = time.monotonic()
        attempts = [] if self._options.fresh else self._forked_attempts(plan)
        if not (attempts and all(attempt.caught for attempt in attempts)):
            attempts = self._fresh_attempts(plan, attempts)
        judgement = verdicts.agree([attempt.judgement for attempt in attempts])
        return replace(attempts[-1], judgement=judgement, seconds=time.monotonic() - started)

    def baseline(self, files: Mapping[str, bytes] | None = None) -> Run:
        """Every selected test, with no bug in."""
        run = self.runner.run(None, files or {}, self._options.timeout)
        if run.cut_short:
            raise UsageError(f"without any bug, {run.cut_short.cause}\n{run.cut_short.output}")
        if not (run.tests or run.uncollected):
            raise UsageError(
                f"no selected test passes: pytest finds no test in {self._options.project}."
                " If that is not the project's root, run this from the root."
            )
        if not run.having("passed"):
            failures = [*run.uncollected.values(), *run.tests.values()]
            output = "".join(f"\n{outcome.output}" for outcome in failures[:1])
            raise UsageError(f"no selected test passes, even without a bug.{output}")
        return run

    def survey(self, plan: Plan, baseline: Run) -> Run:
        """Every selected test, with this bug in."""
        return self.runner.run(None, plan.files, self._limit_after(baseline.seconds))

    def _forked_attempts(self, plan: Plan) -> list[Result]:
        try:
            for server in self.runner.servers_for(plan.bug.tests):
                if server.is_cold:
                    self._control(plan, server)  # shows it which libraries to import
                server.preload()
                if not server.has_loaded(self.runner.space.project / file for file in plan.files):
                    return [self._attempt(plan, server) for _ in range(self._options.repeat)]
        except Unfit:
            self.runner.retire(plan.bug.tests)
        return []

    def _fresh_attempts(self, plan: Plan, forked: list[Result]) -> list[Result]:
        """A fresh process is the reference for every verdict but `caught`."""
        attempts = []
        if len(forked) == 1 and forked[0].judgement.verdict is Verdict.SURVIVED:
            # Tests that stay green need no control run to explain it.
            again = self._with_bug(plan, None)
            if again.judgement.verdict in (Verdict.SURVIVED, Verdict.NOT_LOADED):
                return [again]
            attempts.append(again)
        attempts += [self._attempt(plan, None) for _ in range(self._options.repeat)]
        if len(forked) == len(attempts) == 1 and attempts[0].caught:
            attempts.append(self._attempt(plan, None))  # was the miss the fork's doing, or chance?
        return attempts

    def _attempt(self, plan: Plan, server: ForkServer | None) -> Result:
        """The listed tests with the bug, and a catch counts only if they then pass without it.

        A control run that only came first would let a test that passes once, and spoils a shared
        database, catch every bug. The reference has one first as well, to explain a miss.
        """
        if not server and (problem := self._control(plan, None)):
            return Result(plan, problem)
        result = self._with_bug(plan, server)
        if (server or result.caught) and (problem := self._control(plan, server)):
            return Result(plan, problem)
        return result

    def _control(self, plan: Plan, server: ForkServer | None) -> Judgement | None:
        run = self.runner.run(plan.bug.tests, {}, self._control_limit, server)
        if not run.cut_short:
            self._longest_control = max(self._longest_control, run.seconds)
        return verdicts.judge_control(plan.bug, run)

    def _with_bug(self, plan: Plan, server: ForkServer | None) -> Result:
        bug, runner, limit = plan.bug, self.runner, self._limit_after(self._longest_control)
        run = runner.run(bug.tests, plan.files, limit, server)
        judgement = verdicts.judge(bug, run)
        if plan.placebo and judgement.verdict is Verdict.CAUGHT:
            placebo = runner.run(bug.tests, {plan.placebo.file: plan.placebo.data}, limit, server)
            judgement = verdicts.judge_placebo(bug, run, placebo)
        cases = run.all_cases(bug.tests)
        tests = {test: outcome.status for test, outcome in cases.items()}
        all_green = judgement.verdict is Verdict.SURVIVED and "failed" not in tests.values()
        if all_green and not (server or bug.generated):
            sabotaged = runner.run(bug.red, dict.fromkeys(plan.files, SABOTAGE), limit)
            judgement = verdicts.judge_loading(bug, judgement, sabotaged)
        reasons = {test: one.headline for test, one in cases.items() if one.status == "failed"}
        return Result(plan, judgement, tests, reasons=reasons)

    def _limit_after(self, usual_seconds: float) -> float:
        return self._options.timeout or 30 + 5 * usual_seconds


@contextmanager
def open_bench(options: Options) -> Iterator[Bench]:
    with (
        workspace(options.project, options.also_copy) as space,
        closing(Runner(space, options.pytest_args)) as runner,
    ):
        yield Bench(runner, options)
