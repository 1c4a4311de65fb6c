"""What an expression may turn out to be."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from strictmocks.lint import model as m

MOST_VALUES = 32  # followed for one expression


@dataclass(eq=False)
class Frame:
    """The call that gave each function in scope its arguments, and the frame of that call."""

    calls: dict[m.Function, tuple[m.Call, Frame]] = field(default_factory=dict)
    depth: int = 0


class Bound(NamedTuple):
    """An expression, with the frame that gives its parameters meaning."""

    expr: m.Expr
    frame: Frame


@dataclass(eq=False)
class Held(m.Expr):
    """An expression that keeps its own frame, wherever it is used."""

    bound: Bound


class Piece(NamedTuple):
    sample: str  # the text as written, or a harmless stand-in for a part known only at run time
    shown: str
    place: m.Place | None = None


@dataclass(frozen=True)
class Text:
    pieces: tuple[Piece, ...]
    is_number: bool = False  # not yet turned into a string
    is_murky: bool = False  # built with separators that cannot be counted

    @property
    def sample(self) -> str:
        return "".join(piece.sample for piece in self.pieces)

    @property
    def shown(self) -> str:
        return "".join(piece.shown for piece in self.pieces)

    @property
    def is_literal(self) -> bool:
        return not self.is_murky and self.sample == self.shown


@dataclass(frozen=True)
class Sequence:
    items: tuple[Bound, ...]
    is_exact: bool = True  # otherwise any of the items may repeat or be missing


@dataclass(frozen=True)
class Instance:
    """A class or an object of it, with the call that made it if that is known."""

    of: m.Class
    frame: Frame
    call: m.Call | None = None


@dataclass(frozen=True)
class Foreign:
    """Something from outside the project, or made from it: `bullmq.Queue.add`, or a builtin."""

    name: str


# A Bound value is a record or a function. A bare Expr is a module, UNKNOWN or ABSENT.
Value = Text | Sequence | Instance | Foreign | Bound | m.Expr
Values = tuple[Value, ...]

NOTHING_KNOWN: Values = (m.UNKNOWN,)
SOME_NUMBER = Text((Piece("1", "{...}"),), is_number=True)
MURKY = Text((), is_murky=True)


def literal(text: str, place: m.Place | None) -> Text:
    return Text((Piece(text, text, place),))


def hole(label: str = "") -> Text:
    return Text((Piece("x", f"{{{label or '...'}}}"),))


def entered(function: m.Function, closure: Frame, call: m.Call, caller: Frame) -> Frame:
    return Frame({**closure.calls, function: (call, caller)}, caller.depth + 1)


def is_vague(value: Value) -> bool:
    return value is m.UNKNOWN or value is m.ABSENT or isinstance(value, Foreign)


def own_entry(record: Value, key: str) -> m.Expr | None:
    """What a record itself, and nothing that it spreads, gives for this key."""
    if isinstance(record, Bound) and isinstance(record.expr, m.Record):
        return {entry.key: entry.value for entry in record.expr.entries}.get(key)
    return None


def uncounted(value: Value) -> Value:
    if isinstance(value, Sequence):
        return replace(value, is_exact=False)
    return MURKY if isinstance(value, Text) and not value.is_number else value


def few(values: Iterable[Value]) -> Values:
    return tuple(islice(dict.fromkeys(values), MOST_VALUES)) or NOTHING_KNOWN
