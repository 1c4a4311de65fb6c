"""What a rule function returns, and how it reads in a report."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from strictmocks.contract.callsite import CallSite

_MOST_LISTED = 10


class Breach(NamedTuple):
    """A rule's verdict on one input. Rule functions are pure, and only return these."""

    rule: str
    message: str  # the real library's words, where it has any
    detail: str  # the value, who refuses it, and why that matters
    fix: str


class Violation:
    """A breach that happened: where, and the exception that the caller got, if any."""

    def __init__(self, breach: Breach, site: CallSite, error: BaseException | None = None) -> None:
        self.breach = breach
        self.site = site
        self.error = error
        self.seen = False

    @property
    def identity(self) -> tuple[CallSite, str]:
        """Equal for repeats, as when a retry loop makes one bad call several times."""
        return self.site, self.breach.message

    def explain(self) -> str:
        lines = [
            f"at {self.site}",
            f"    {self.site.source}".rstrip(),
            self.breach.detail,
            f"Fix: {self.breach.fix}",
            f'To allow it: @pytest.mark.strictmocks(allow=["{self.breach.rule}"])',
        ]
        return "\n".join(filter(None, lines))

    def __str__(self) -> str:
        hidden = "\nThe error never reached the test." if self.error else ""
        body = textwrap.indent(self.explain() + hidden, "  ")
        return f"[{self.breach.rule}] {self.breach.message}\n{body}"


def describe(violations: Iterable[Violation]) -> str:
    """One entry for each line and rule, however often it was broken."""
    first: dict[object, Violation] = {}
    counts: Counter[object] = Counter()
    for violation in violations:
        key = violation.site, violation.breach.rule
        first.setdefault(key, violation)
        counts[key] += 1
    entries = [
        str(violation) + (f"\n  It happened {counts[key]} times." if counts[key] > 1 else "")
        for key, violation in list(first.items())[:_MOST_LISTED]
    ]
    if len(first) > _MOST_LISTED:
        entries.append(f"... and {len(first) - _MOST_LISTED} more.")
    return "\n\n".join(entries)
