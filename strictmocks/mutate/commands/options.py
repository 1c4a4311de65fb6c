"""The options of every command that runs tests in a copy."""

import argparse
from collections.abc import Callable
from typing import TypeVar

Number = TypeVar("Number", int, float)


def positive(kind: type[Number]) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return value

    return number


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Arguments after -- go to pytest."
    parser.add_argument(
        "--timeout",
        type=positive(float),
        metavar="SECONDS",
        help="stop a run of pytest after this long (default: 30, plus 5 times its usual length)",
    )
    parser.add_argument(
        "--also-copy",
        action="append",
        default=[],
        metavar="PATH",
        help="an ignored file or folder that the tests need; may be repeated",
    )
