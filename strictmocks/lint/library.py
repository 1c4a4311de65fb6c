"""What each language's own functions and methods return, as far as an id depends on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from strictmocks.lint import model as m
from strictmocks.lint import strings
from strictmocks.lint import values as v
from strictmocks.lint.values import Bound, Frame, Value

if TYPE_CHECKING:
    from strictmocks.lint.evaluate import Evaluator

_GIVE_INTEGERS = frozenset(
    {"int", "len", "hash", "time.time_ns", "random.randint", "random.randrange"}
    | {"Number", "parseInt", "Number.parseInt", "Date.now", "Date.getTime"}
    | {"Math.floor", "Math.ceil", "Math.round"}
)
_GIVE_THEIR_ARGUMENT = frozenset(
    {"list", "tuple", "sorted", "typing.cast", "copy.copy", "copy.deepcopy", "Object.freeze"}
)
_MERGE_THEIR_ARGUMENTS = frozenset({"dict", "JobOptions", "assign"})


def function_result(view: Evaluator, name: str, call: m.Call, frame: Frame) -> Sequence[Value]:
    """The result of calling a builtin, or anything else from outside the project."""
    match call.args:
        case _ if name in _GIVE_INTEGERS:
            return [v.SOME_NUMBER]
        case [value] if name in ("str", "String"):
            return view.texts(value, frame, call.place)
        case [_, m.Literal(str(spec), place)] if name == "format":
            return [strings.by_spec(spec, place)]
        case [function, source] if name == "map":
            return [*_mapped(view, source, function, call, frame)]
        case [source, *_] if name in ("range", "enumerate"):
            item = m.NUMBER if name == "range" else m.Items([m.NUMBER, m.Element(source)])
            return [v.Sequence((Bound(item, frame),), is_exact=False)]
        case [source, _] if name.rpartition(".")[2] in ("chunk", "chunked", "batched"):
            return [v.Sequence((Bound(m.Looped(source), frame),), is_exact=False)]
        case [*_, value] if name in _GIVE_THEIR_ARGUMENT:
            return view.values(value, frame)
        case args if name.rpartition(".")[2] in _MERGE_THEIR_ARGUMENTS:
            sources = [*args, call.keywords]
            return [Bound(m.Record([m.Entry(None, x, call.place) for x in sources]), frame)]
    return [v.Foreign(name)]


def method_result(view: Evaluator, call: m.Call, frame: Frame) -> Sequence[Value] | None:
    """The result of a string's, list's or mapping's method. None if the call is no such thing."""
    if m.last_name(call.callee) == "getenv" and len(call.args) == 2:
        return [m.UNKNOWN, *view.values(call.args[1], frame)]
    if not isinstance(call.callee, m.Attribute):
        return None
    target, method = call.callee.base, call.callee.name
    receivers = view.values(target, frame)
    if any(isinstance(x, v.Instance | m.Module) for x in receivers):
        return None
    texts = [receiver for receiver in receivers if isinstance(receiver, v.Text)]
    match method, call.args:
        case "join", [items] if call.place.module.is_python:
            return [*_joined(view, texts, items, call, frame)]
        case "join", [separator] if any(isinstance(x, v.Sequence) for x in receivers):
            return [*_joined(view, view.texts(separator, frame, call.place), target, call, frame)]
        case "format" | "__mod__", _ if texts:
            fields = partial(_field, view, call, frame)
            percent = method == "__mod__"
            templates = [text for text in texts if not text.is_number]
            return [x for t in templates for x in strings.formatted(t, fields, percent=percent)]
        case "concat", args if texts:
            return view.values(m.Concat([target, *args], call.place), frame)
        case "replace" | "replaceAll", [m.Literal(str(old)), m.Literal(str(new))]:
            if ":" in old:  # how many go depends on the language, and on the unknown parts
                return v.NOTHING_KNOWN
            return [strings.edited(text, lambda part: part.replace(old, new)) for text in texts]
        case "strip" | "trim", []:
            return [*map(strings.stripped, view.texts(target, frame, call.place))]
        case "toString" | "valueOf", []:
            return view.texts(target, frame, call.place)
        case _, [] if method in strings.RECASED:
            return [strings.edited(text, strings.RECASED[method]) for text in texts]
        case "strftime", [m.Literal(str(spec), place)]:
            return [strings.by_spec(spec, place)]
        case "toISOString", []:
            return [strings.ISO_TIME]
        case "map", [function]:
            return [*_mapped(view, target, function, call, frame)]
        case "flatMap", [function]:
            for_each = m.Call(m.Attribute(target, "map"), [function], call.keywords, call.place)
            return [v.Sequence((Bound(m.Element(m.Element(for_each)), frame),), is_exact=False)]
        case "at", [m.Literal(int(index))]:
            lists = [x.items for x in receivers if isinstance(x, v.Sequence) and x.is_exact]
            return [x for items in lists if index < len(items) for x in view.values(*items[index])]
        case "slice", _ if any(isinstance(x, v.Sequence) for x in receivers):
            return view.values(m.Looped(target), frame)
        case "filter", [_]:
            return view.values(m.Looped(target), frame)
        case "copy", []:
            return receivers
        case "get" | "pop", [key, *default] if len(default) < 2:
            name = m.key_of(key)
            found = m.Element(target) if name == m.COMPUTED else m.Attribute(target, name)
            return view.values(m.Choice([found, *default]), frame)
    # Some other method of a string with colons: any number of them may be left.
    return [v.MURKY] if any(":" in text.sample for text in texts) else None


def _field(view: Evaluator, call: m.Call, frame: Frame, key: int | str) -> strings.Texts:
    if isinstance(key, str):
        return view.texts(m.Attribute(call.keywords, key), frame, call.place)
    return view.texts(call.args[key], frame, call.place) if key < len(call.args) else [v.hole()]


def _joined(
    view: Evaluator, separators: strings.Texts, items: m.Expr, call: m.Call, frame: Frame
) -> Iterator[v.Text]:
    for sequence in map(view.as_sequence, view.values(items, frame)):
        parts = [view.texts(*item, call.place) for item in sequence.items]
        for separator in separators:
            yield from strings.joined(separator, parts) if sequence.is_exact else [v.MURKY]


def _mapped(
    view: Evaluator, source: m.Expr, function: m.Expr, call: m.Call, frame: Frame
) -> Iterator[v.Sequence]:
    for sequence in map(view.as_sequence, view.values(source, frame)):
        calls = [
            m.Call(function, [v.Held(item)], m.Record([]), call.place) for item in sequence.items
        ]
        yield v.Sequence(tuple(Bound(each, frame) for each in calls), sequence.is_exact)
