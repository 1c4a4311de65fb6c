"""A breach at a place in the source, and the comments that allow one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from strictmocks.contract.rules import expand
from strictmocks.contract.violations import Breach
from strictmocks.lint.model import Place

_ALLOW = re.compile(r"(?:#|//|/\*)\s*strictmocks:\s*allow\[([^\]]*)\]")


class Finding(NamedTuple):
    breach: Breach
    place: Place  # where to make the change
    call: Place  # the enqueue or constructor that it reaches

    @property
    def column(self) -> int:
        """Counted in characters, from 1."""
        line = self.place.module.lines[self.place.line - 1]
        return len(line.encode()[: self.place.offset].decode(errors="ignore")) + 1


def allowed_at(place: Place) -> frozenset[str]:
    """The rules that a comment allows: at the end of this line, or alone on the line above."""
    return expand(_names_at(place))


def _names_at(place: Place) -> Iterator[str]:
    lines = place.module.lines
    above = lines[place.line - 2].lstrip() if place.line > 1 else ""
    for comment in filter(None, [_ALLOW.search(lines[place.line - 1]), _ALLOW.match(above)]):
        yield from (name.strip() for name in comment[1].split(","))
