"""The `strictmocks` command. Each subcommand's module is imported only when it runs."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from strictmocks.contract.errors import UsageError

# A module offers `add_arguments(parser)` and `run(args) -> int`.
COMMANDS = {
    "mutate": ("mutate.commands.mutate", "put known bugs back and check that the tests go red"),
    "record": ("mutate.commands.record", "write a known-bug file"),
    "mutmut": ("mutate.commands.mutmut", "run mutmut, and fail below a score"),
    "lint": ("lint.command", "find queue bugs in source files"),
    "rules": ("contract.command", "list the rules, or explain some"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="strictmocks")
    subparsers = parser.add_subparsers(dest="command", required=True)
    parsers = {
        name: subparsers.add_parser(name, help=summary, description=summary)
        for name, (_, summary) in COMMANDS.items()
    }
    name = words[0] if words and words[0] in COMMANDS else parser.parse_args(words).command
    try:
        command = importlib.import_module(f"strictmocks.{COMMANDS[name][0]}")
        command.add_arguments(parsers[name])
        # Words after `--` belong to the program that the command drives.
        cut = words.index("--") if "--" in words else len(words)
        args = parsers[name].parse_intermixed_args(words[1:cut])
        args.passthrough = words[cut + 1 :]
        code = int(command.run(args))
        sys.stdout.flush()
        return code
    except UsageError as error:
        print(f"strictmocks: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as in `strictmocks lint | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
