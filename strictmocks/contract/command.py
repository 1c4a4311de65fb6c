"""`strictmocks rules`: list the rules, or explain the named ones."""

import argparse
import textwrap

from strictmocks.contract.rules import GROUPS, RULES, expand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="RULE", help="a rule or group to explain")


def run(args: argparse.Namespace) -> int:
    chosen = expand(args.names)
    if chosen:
        print("\n\n".join(_explain(name) for name in RULES if name in chosen))
        return 0
    for rule in RULES.values():
        print(f"{rule.name:<19}{rule.timing:<12}{rule.fires_when}")
    for group, members in GROUPS.items():
        print(f"{group:<19}{'group':<12}{', '.join(members)}")
    print("\n`strictmocks rules RULE` explains one.")
    return 0


def _explain(name: str) -> str:
    rule = RULES[name]
    opt_out = (
        f'To turn it off, pass allow=["{name}"] to @pytest.mark.strictmocks or scope(),'
        " or set it under [tool.strictmocks] in pyproject.toml."
    )
    paragraphs = [
        textwrap.fill(text, 88, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
        for text in (rule.fires_when, rule.why, opt_out)
    ]
    return "\n".join([f"{name} ({rule.timing})", *paragraphs])
