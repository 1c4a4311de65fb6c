"""`strictmocks lint`: find queue bugs in source files."""

import argparse
import gc
import sys
from pathlib import Path

from strictmocks.lint import report
from strictmocks.lint.run import lint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a file or directory (default: this directory)"
    )
    parser.add_argument(
        "--format", choices=report.FORMATS, default="text", help="github prints annotations"
    )


def run(args: argparse.Namespace) -> int:
    # Lint keeps most of what it builds, so frequent collections cost much and free little.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        outcome = lint(map(Path, [*args.paths, *args.passthrough] or ["."]))
    finally:
        gc.set_threshold(*thresholds)
    for line in report.FORMATS[args.format](outcome):
        print(line, flush=True)
    for line in report.summary(outcome):
        print(line, file=sys.stderr)
    if any(problem.is_error for problem in outcome.problems):
        return 2
    return 1 if outcome.findings else 0
