"""Sharing bugs out among jobs, each with its own copy of the project."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

from strictmocks.mutate import verdicts
from strictmocks.mutate.edits import Plan
from strictmocks.mutate.trials import Bench, Options, Result, open_bench
from strictmocks.mutate.verdicts import Run


def try_bugs(
    plans: Sequence[Plan],
    options: Options,
    on_result: Callable[[Result], None],
    baseline: Run | None = None,
) -> list[Result]:
    """Try each bug, in one copy per job. Given a baseline, also run every test against each."""
    waiting, results = deque(enumerate(plans)), {}

    def work() -> None:
        try:
            with open_bench(options) as bench:
                for index, plan in _drain(waiting):
                    result = bench.try_bug(plan)
                    results[index] = _widen(result, bench, baseline) if baseline else result
                    on_result(results[index])
        finally:
            waiting.clear()  # after an error, the other jobs stop too

    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [pool.submit(work) for _ in range(min(options.jobs, len(plans)))]
        while wait(jobs, timeout=0.1).not_done:
            pass  # only this thread runs signal handlers, and an endless wait can miss a signal
    for job in jobs:
        job.result()
    return [results[index] for index in sorted(results)]


def _drain(waiting: deque[tuple[int, Plan]]) -> Iterator[tuple[int, Plan]]:
    while True:
        try:
            yield waiting.popleft()
        except IndexError:
            return


def _widen(result: Result, bench: Bench, baseline: Run) -> Result:
    """Add what the bug does to the tests that it does not list."""
    if result.plan.problem:
        return result
    run = bench.survey(result.plan, baseline)
    others = dict.fromkeys(run.having("passed"), "passed")
    others |= dict.fromkeys(verdicts.turned_red(baseline, run), "failed")
    return replace(result, tests=others | dict(result.tests) if result.caught else others)
