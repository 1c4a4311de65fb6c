"""`strictmocks record`: write a bug file, and find the tests that it turns red."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate import origins
from strictmocks.mutate.anchors import minimal_edits
from strictmocks.mutate.bugs import MAX_BYTES, Bug, find_project, to_toml
from strictmocks.mutate.commands.options import add_run_arguments
from strictmocks.mutate.edits import Plan, plan_changes
from strictmocks.mutate.processes import stoppable
from strictmocks.mutate.reports.summary import red_count
from strictmocks.mutate.reports.terminal import Terminal
from strictmocks.mutate.trials import Options, Result, open_bench
from strictmocks.mutate.verdicts import judge_survey, listable

REASON_LENGTH = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the bug's id; writes mutation/NAME.toml")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--from-commit", metavar="SHA", help="undo this fix, in the source only")
    origin.add_argument("--from-mutmut", metavar="MUTANT", help="keep one of mutmut's mutants")
    parser.add_argument("--title", help="what the bug is, in one line")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="take the changes under PATH, and no others; may be repeated",
    )
    parser.add_argument("--force", action="store_true", help="replace the bug file if it exists")
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    project, terminal = find_project(Path.cwd().resolve()), Terminal()
    if not re.fullmatch(r"\w[\w .-]*", args.name):
        raise UsageError(f"{args.name!r} is no name for a bug: use letters, digits and hyphens")
    bug = Bug(args.name.removesuffix(".toml"), "", ())
    file = project / bug.path
    if file.exists() and not args.force:
        raise UsageError(f"{bug.path} exists. Choose another name, or replace it with --force.")
    if project != Path.cwd().resolve():
        terminal.say(f"The project's root is {project}")
    with stoppable():
        options = Options(project, args.passthrough, args.also_copy, args.timeout, fresh=True)
        result = _prove(_plan(bug, args, project), options)
        if not result.caught:
            terminal.explain(result)
            terminal.say("\n", (f"{bug.path} was not written.", "bold red"))
            return 1
        _write(file, to_toml(result.plan.bug), overwrite=args.force)
    terminal.diff(result.diff)
    for test, reason in result.reasons.items():
        terminal.say(("red  ", "red"), test, (f"  {reason[:REASON_LENGTH]}", "dim"))
    terminal.say((f"Wrote {bug.path}: {red_count(result)}.", "bold green"))
    if not (args.from_commit or args.from_mutmut):
        files = ", ".join(change.file for change in result.plan.changes)
        terminal.say(f"The bug is still in your working tree. Undo your edits to {files}.")
    return 0


def _plan(bug: Bug, args: argparse.Namespace, project: Path) -> Plan:
    if args.from_commit:
        origin = origins.from_commit(project, args.from_commit, args.only)
    elif args.from_mutmut:
        origin = origins.from_mutmut(project, args.from_mutmut)
    else:
        origin = origins.from_working_tree(project, bug.id, args.only)
    changes = [change for change in origin.changes if change.text != change.source.text]
    edits = [edit for one in changes for edit in minimal_edits(one.file, one.source.text, one.text)]
    for edit in edits:
        if not edit.find or re.search("[\ud800-\udfff]", edit.find + edit.replace):
            raise UsageError(f"{edit.file} is empty or is not UTF-8, so a bug file cannot quote it")
    bug = replace(bug, title=args.title or origin.title, edits=tuple(edits))
    return plan_changes(bug, changes or origin.changes)


def _prove(plan: Plan, options: Options) -> Result:
    """Find the red tests among all, then try the bug just as `mutate` will."""
    if plan.problem:
        return Result(plan, plan.problem)
    with open_bench(options) as bench:
        bench.runner.space.start_from(
            {change.file: change.source.encode(change.source.text) for change in plan.changes}
        )
        baseline = bench.baseline()
        run = bench.survey(plan, baseline)
        if problem := judge_survey(baseline, run):
            return Result(plan, problem)
        return bench.try_bug(replace(plan, bug=replace(plan.bug, red=listable(baseline, run))))


def _write(file: Path, text: str, *, overwrite: bool) -> None:
    data = text.encode(errors="replace")
    if len(data) > MAX_BYTES:
        raise UsageError(f"{file.name} would be over 1 MB. Narrow the change with --only PATH.")
    try:
        file.parent.mkdir(exist_ok=True)
        with file.open("wb" if overwrite else "xb") as opened:
            opened.write(data)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
