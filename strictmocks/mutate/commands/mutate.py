"""`strictmocks mutate`: put known bugs back and check that the tests go red."""

import argparse
import re
import time
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate.bugs import FOLDER, find_project, load_bugs, set_aside
from strictmocks.mutate.commands.options import add_run_arguments, positive
from strictmocks.mutate.edits import Plan, plan_bug
from strictmocks.mutate.jobs import try_bugs
from strictmocks.mutate.processes import stoppable
from strictmocks.mutate.reports import github
from strictmocks.mutate.reports.data import as_json, as_junit
from strictmocks.mutate.reports.page import as_html
from strictmocks.mutate.reports.summary import Summary, plural
from strictmocks.mutate.reports.terminal import Terminal
from strictmocks.mutate.trials import Options, Result, open_bench

REPORTS = {"json": as_json, "junit": as_junit, "html": as_html}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bugs", nargs="*", metavar="BUG", help="ids, files or folders (default: mutation/*.toml)")
    add("--check", action="store_true", help="only check that each bug still fits; run no tests")
    add("--unproven", action="store_true", help="also list the tests that no bug turns red")
    add(
        "--auto",
        action="append",
        type=Path,
        metavar="PATH",
        help="use no bug files: break the enqueue calls, claims and unique indexes under PATH",
    )
    add(
        "--jobs",
        type=positive(int),
        default=1,
        metavar="N",
        help="try N bugs at once; the tests must not share a database",
    )
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="run part I of N, from 1")
    add("--repeat", type=positive(int), default=1, metavar="N", help="try each bug N times")
    add("--fresh", action="store_true", help="start a new process for every run; never fork")
    add_run_arguments(parser)
    for name in REPORTS:
        add(f"--{name}", type=Path, metavar="FILE", help=f"write a {name} report")


def run(args: argparse.Namespace) -> int:
    _refuse_conflicts(args)
    project = find_project(Path.cwd().resolve())
    options = Options(
        project, args.passthrough, args.also_copy, args.timeout, args.repeat, args.jobs, args.fresh
    )
    with stoppable(), github.commands_paused():
        summary = _check(args, project) if args.check else _mutate(args, options)
    github.publish(summary, project)
    for name, render in REPORTS.items():
        if file := getattr(args, name):
            _write(file, render(summary))
    return 1 if summary.missed else 0


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise argparse.ArgumentTypeError(f"{text} is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


def _refuse_conflicts(args: argparse.Namespace) -> None:
    if args.auto and args.bugs:
        raise UsageError(
            f"--auto takes one path and no bug names; repeat it: --auto {args.bugs[0]}"
        )
    if args.unproven and args.shard[1] > 1:
        raise UsageError("--unproven needs every bug's results, so it cannot be used with --shard")
    for name in ("auto", "unproven", *REPORTS):
        if args.check and getattr(args, name):
            raise UsageError(f"--check runs no tests, so it cannot be used with --{name}")


def _plans(names: list[str], project: Path) -> list[Plan]:
    if not names and (aside := set_aside(project)):
        Terminal().say(
            f"Leaving out {plural(len(aside), 'bug')} in subfolders."
            f" To take those in too, name the whole folder: {FOLDER}/"
        )
    return [plan_bug(project, bug) for bug in load_bugs(project, names)]


def _check(args: argparse.Namespace, project: Path) -> Summary:
    """Checking needs no environment, so by default it takes in the subfolders too."""
    everything = [str(project / FOLDER)] if set_aside(project) else []
    plans, terminal = _plans(args.bugs or everything, project), Terminal()
    unfit = [Result(plan, plan.problem) for plan in plans if plan.problem]
    for result in unfit:
        terminal.explain(result)
    terminal.say(f"{len(plans) - len(unfit)} of {plural(len(plans), 'bug')} can be put back")
    return Summary(unfit, 0)


def _mutate(args: argparse.Namespace, options: Options) -> Summary:
    started, terminal = time.monotonic(), Terminal()
    part, parts = args.shard
    if args.auto:
        from strictmocks.mutate.auto.plans import generate_plans  # loads the queues' rules

        plans = generate_plans(args.auto, options)
    else:
        plans = _plans(args.bugs, options.project)
    plans, baseline, unproven = plans[part - 1 :: parts], None, None
    if args.unproven:
        with open_bench(options) as bench:
            baseline = bench.baseline()
    with terminal.progress(plans) as show:
        results = try_bugs(plans, options, show, baseline)
    if baseline:
        proven = {test for result in results for test in result.red}
        unproven = [test for test in baseline.having("passed") if test not in proven]
    summary = Summary(results, time.monotonic() - started, unproven)
    terminal.conclude(summary)
    return summary


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write the report {file}: {error.strerror}") from None
