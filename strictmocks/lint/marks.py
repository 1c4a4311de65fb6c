"""Recognising the step that marks work as sent, as an outbox relay does after its add.

If a failed add skips that step, the work stays pending for the next poll, and nothing is lost.
"""

import re

from strictmocks.lint import model as m

_WRITES = re.compile(
    r"\b(mark|x?ack|acknowledge|update|save|execute|query|delete|x?del|remove|destroy|[lsz]rem"
    r"|sent|published|dispatched|delivered|processed|done|completed?)\b"
)
_MEASURES = re.compile(r"\b(metrics?|stats|statsd|counter|inc|incr|increment|progress)\b")


def is_write(callee: m.Expr) -> bool:
    words = " ".join(re.findall(r"[A-Z]?[a-z]+", m.spelling(callee))).lower()
    return bool(_WRITES.search(words)) and not _MEASURES.search(words)


def is_marked_on_success(sink: m.Sink) -> bool:
    """Whether a write that needs the add to succeed concerns what the job was made from."""
    made_from = _variables([*sink.call.args, sink.call.keywords, sink.mapped_over], sink.call)
    return not made_from.isdisjoint(_variables(sink.writes_on_success, sink.call))


def _variables(exprs: list[m.Expr], add: m.Call) -> set[str | m.Element]:
    """The local variables and loop items behind some expressions, but not behind the add's job."""
    found: set[str | m.Element] = set()
    waiting, seen = [*exprs], set[m.Expr]([add])
    while waiting:
        if (expr := waiting.pop()) in seen:
            continue
        seen.add(expr)
        match expr:
            case m.Named("self" | "cls" | "this") | m.Named(_, m.Global() | m.Import()):
                pass
            case m.Named(name, value):
                found.add(name)
                waiting.append(value)
            case m.Element(items):
                found.add(expr)
                waiting.append(items)
            case m.Attribute(x) | m.Typed(x) | m.Spread(x) | m.Looped(x):
                waiting.append(x)
            case m.Concat(parts) | m.Choice(parts) | m.Items(parts):
                waiting += parts
            case m.Record(entries):
                waiting += (entry.value for entry in entries)
            case m.Call(callee, args, keywords):
                waiting += [callee, *args, keywords]
    return found
