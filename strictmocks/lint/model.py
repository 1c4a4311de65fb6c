"""The small language that both front ends lower source to: only what can carry an id.

Expressions compare by identity. A use of a local variable points at the value that reaches it,
so a later reassignment is never mistaken for an earlier one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from strictmocks.queues.calls import Holds, Library


class Expr:
    """Bare instances stand for the constants below."""


UNKNOWN = Expr()
NUMBER = Expr()  # some integer
ABSENT = Expr()  # a key that is missing, or was removed
COMPUTED = "<computed>"  # a key that is not written out


@dataclass(eq=False)
class Module(Expr):
    path: Path
    text: str
    names: dict[str, Expr] = field(default_factory=dict)
    star_imports: list[Import] = field(default_factory=list)
    packages: set[str] = field(default_factory=set)  # JavaScript only: what it imports
    calls: defaultdict[str, list[Call]] = field(default_factory=lambda: defaultdict(list))
    sinks: list[Sink] = field(default_factory=list)
    deferred: list[Deferred] = field(default_factory=list)
    syntax_error_line: int | None = None  # the JavaScript parser carries on after one

    @property
    def is_python(self) -> bool:
        return self.path.suffix == ".py"

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def lower_uses_of(self, name: str) -> None:
        """Make `calls` complete for this name."""
        for definition in self.deferred:
            if name in definition.text:
                definition.lower()


@dataclass(eq=False)
class Deferred(Expr):
    """A top-level function or class with no enqueue in it, lowered only if it is needed."""

    text: str
    lower: Callable[[], Expr]


class Place(NamedTuple):
    module: Module
    line: int
    offset: int  # in UTF-8 bytes, as both parsers count


@dataclass(eq=False)
class Literal(Expr):
    value: str | int
    place: Place


@dataclass(eq=False)
class Concat(Expr):
    parts: list[Expr]
    place: Place
    is_sum: bool = False  # written with +, so two numbers give a number


@dataclass(eq=False)
class Choice(Expr):
    options: list[Expr]


@dataclass(eq=False)
class Looped(Expr):
    """A variable that a loop changed, an unknown number of times."""

    value: Expr


@dataclass(eq=False)
class Named(Expr):
    name: str
    value: Expr


@dataclass(eq=False)
class Global(Expr):
    """A module's name, looked up once the whole module is read, or else a builtin."""

    module: Module
    name: str


@dataclass(eq=False)
class Import(Expr):
    importer: Module
    source: str


@dataclass(eq=False)
class Attribute(Expr):
    """`base.name` or `base["name"]`."""

    base: Expr
    name: str


@dataclass(eq=False)
class Element(Expr):
    """Any one item of a list, or with `by_key`, any one value of a mapping too."""

    base: Expr
    by_key: bool = False


class Entry(NamedTuple):
    key: str | None  # None spreads the value's own entries
    value: Expr
    place: Place


@dataclass(eq=False)
class Record(Expr):
    entries: list[Entry]


@dataclass(eq=False)
class Spread(Expr):
    value: Expr


@dataclass(eq=False)
class Items(Expr):
    items: list[Expr]


@dataclass(eq=False)
class Call(Expr):
    callee: Expr
    args: list[Expr]
    keywords: Record
    place: Place


@dataclass(eq=False)
class Typed(Expr):
    """A value, and the declared type to go by when the value is unknown."""

    value: Expr
    type: Expr


@dataclass(eq=False)
class Class(Expr):
    name: str
    bases: list[Expr]
    members: dict[str, Expr] = field(default_factory=dict)
    constructor: Function | None = None


@dataclass(eq=False)
class Function(Expr):
    name: str  # what a call to it says: for a constructor, the class's name
    module: Module
    owner: Class | None = None
    is_getter: bool = False
    parameters: list[Parameter] = field(default_factory=list)
    returns: list[Expr] = field(default_factory=list)
    result_type: Expr = UNKNOWN
    sinks: list[Sink] = field(default_factory=list)
    effects: int = 0  # how many things it does besides logging, passing and returning


@dataclass(eq=False)
class Parameter(Expr):
    function: Function
    name: str
    position: int | None
    default: Expr | None = None
    gathers: bool = False  # *args with a position, **kwargs without


class Handler(NamedTuple):
    """An error handler that itself only logs, passes or returns."""

    place: Place
    # Set when the code after it runs only on failure, and so is part of it: the function, and
    # its count of effects at the handler's end.
    leads_into: tuple[Function, int] | None = None

    @property
    def swallows(self) -> bool:
        return self.leads_into is None or self.leads_into[0].effects == self.leads_into[1]


@dataclass(eq=False)
class Sink:
    """A call with the shape of an enqueue."""

    library: Library
    call: Call
    holds: Holds
    argument: Expr
    likely: bool  # its own file shows that it is one
    guarded: bool = False  # the innermost handler around it has been found
    handler: Handler | None = None
    mapped_over: Expr = UNKNOWN  # the list, if it is in a callback that runs for each item
    writes_on_success: list[Expr] = field(default_factory=list)  # which a failure would skip


def key_of(expr: Expr) -> str:
    return expr.value if isinstance(expr, Literal) and isinstance(expr.value, str) else COMPUTED


def spelling(expr: Expr) -> str:
    """The dotted name that the source uses, without arguments or subscripts."""
    match expr:
        case Named(name):
            return name
        case Attribute(base, name):
            return f"{spelling(base)}.{name}".lstrip(".")
        case Call(base) | Element(base) | Typed(base):
            return spelling(base)
    return ""


def last_name(expr: Expr) -> str:
    return spelling(expr).rpartition(".")[2]


def imported_name(expr: Expr) -> str:
    """`bullmq.Queue` for that import under any alias, or nothing. Opens no other file."""
    suffix = ""
    for _ in range(8):  # names may refer to each other in a circle
        match expr:
            case Import(_, source):
                return source + suffix
            case Named(_, value):
                expr = value
            case Global(module, name):
                expr = module.names.get(name, UNKNOWN)
            case Attribute(base, name):
                expr, suffix = base, f".{name}{suffix}"
            case _:
                break
    return ""
