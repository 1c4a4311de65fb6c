"""`strictmocks mutmut`: run mutmut, list what survived, and fail below a score."""

import argparse
import fnmatch
import math
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate import mutmut
from strictmocks.mutate.processes import stoppable
from strictmocks.mutate.reports.summary import plural
from strictmocks.mutate.reports.terminal import Terminal

#: mutmut's own score counts a timeout as a kill too.
KILLED = ("killed", "timeout", "caught by type check")
#: Each diff costs a start of mutmut.
DIFFS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Arguments after -- go to `mutmut run`."
    parser.add_argument(
        "mutants", nargs="*", metavar="MUTANT", help="names or globs (default: all)"
    )
    parser.add_argument(
        "--min-score",
        type=_percentage,
        default=100,
        metavar="N",
        help="the percentage of mutants that must be killed (default: 100)",
    )


def run(args: argparse.Namespace) -> int:
    project, terminal = Path.cwd(), Terminal()
    with stoppable():
        mutmut.run(project, [*args.mutants, *args.passthrough])
    statuses = {
        name: status
        for name, status in mutmut.results(project).items()
        if status != "skipped" and any(fnmatch.fnmatch(name, one) for one in args.mutants or ["*"])
    }
    if not statuses:
        raise UsageError("mutmut made no mutants, so there is no score. Check its `source_paths`.")
    survivors = [name for name, status in statuses.items() if status not in KILLED]
    terminal.say()
    for index, name in enumerate(survivors):
        terminal.say((f"{statuses[name]:<12} ", "bold red"), name)
        if index < DIFFS_SHOWN:
            terminal.diff(mutmut.show(project, name))
    killed = len(statuses) - len(survivors)
    passed = 100 * killed >= args.min_score * len(statuses)
    score = math.floor(1000 * killed / len(statuses)) / 10  # never rounded up to the minimum
    tally = f"{killed} of {plural(len(statuses), 'mutant')} killed: {score:g}%"
    verdict = f"{tally}, {'meeting' if passed else 'below'} the minimum of {args.min_score:g}%"
    terminal.say((verdict, "bold green" if passed else "bold red"))
    return 0 if passed else 1


def _percentage(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value <= 100 or 0 < value < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a percentage, such as 90")
    return value
