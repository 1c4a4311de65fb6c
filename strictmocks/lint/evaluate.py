"""Following an expression back to what it may be, through variables, calls and imports."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from strictmocks.lint import library, strings
from strictmocks.lint import model as m
from strictmocks.lint import values as v
from strictmocks.lint.project import Project
from strictmocks.lint.values import Bound, Frame, Value, Values

_DEEPEST_CALL = 6
_MOST_STEPS = 5000


class Evaluator:
    """One view of the program, in which each function in `assumed` was reached by that call."""

    def __init__(self, project: Project, assumed: Mapping[m.Function, m.Call]) -> None:
        self.top = Frame()
        self.wanted: dict[m.Function, None] = {}  # whose callers would tell more, in order
        self._project = project
        self._assumed = assumed
        self._known: dict[object, Values] = {}

    def values(self, expr: m.Expr, frame: Frame) -> Values:
        return self._once((expr, frame), self._values(expr, frame))

    def members(self, owners: Iterable[Value], name: str) -> Values:
        return v.few(
            found
            for owner in owners
            for found in self._once((owner, name), self._member(owner, name))
        )

    def texts(self, expr: m.Expr, frame: Frame, place: m.Place) -> strings.Texts:
        """What the expression may read as, once put in a string."""
        label = m.spelling(expr)
        return [*dict.fromkeys(strings.as_text(x, label, place) for x in self.values(expr, frame))]

    def elements(self, collections: Iterable[Value]) -> Iterator[Value]:
        for collection in collections:
            match collection:
                case v.Sequence(items):
                    for item in items:
                        yield from self.values(*item)
                case Bound(m.Record(entries), frame):
                    for entry in entries:
                        yield from self.values(entry.value, frame) if entry.key else v.NOTHING_KNOWN
                case _:
                    yield m.UNKNOWN

    def keys(self, records: Values) -> dict[str, m.Place]:
        """The keys that these records may have, and where each is written."""
        places: dict[str, m.Place] = {}
        pending, seen = list(records), set(records)
        while pending:
            match pending.pop():
                case Bound(m.Record(entries), frame):
                    for key, value, place in entries:
                        if key is None:
                            pending += (new := [*{*self.values(value, frame)} - seen])
                            seen.update(new)
                        elif key != m.COMPUTED and value is not m.ABSENT:
                            places.setdefault(key, place)
        return {
            key: place
            for key, place in places.items()
            if any(self._has(record, key) for record in records)
        }

    def sequences(self, items: list[m.Expr], frame: Frame) -> list[v.Sequence]:
        """The lists that these items make, once those that are spread are opened."""
        found: list[tuple[list[Bound], bool]] = [([], True)]
        for item in items:
            if not isinstance(item, m.Spread):
                for bounds, _ in found:
                    bounds.append(Bound(item, frame))
                continue
            opened = [self.as_sequence(value) for value in self.values(item.value, frame)]
            grown = (([*a, *b.items], exact and b.is_exact) for a, exact in found for b in opened)
            found = [(a[-_MOST_STEPS:], exact) for a, exact in islice(grown, v.MOST_VALUES)]
        return [v.Sequence(tuple(bounds), is_exact) for bounds, is_exact in found]

    def as_sequence(self, value: Value) -> v.Sequence:
        unknown = v.Sequence((Bound(m.UNKNOWN, self.top),), is_exact=False)
        return value if isinstance(value, v.Sequence) else unknown

    def _has(self, record: Value, key: str) -> bool:
        return v.own_entry(record, key) is not m.ABSENT and self.members([record], key) != (
            m.ABSENT,
        )

    def _once(self, key: object, work: Iterator[Value]) -> Values:
        if key not in self._known:
            if len(self._known) > _MOST_STEPS:
                return (v.MURKY,)
            self._known[key] = v.NOTHING_KNOWN  # what a circular definition sees
            self._known[key] = v.few(work)
        return self._known[key]

    def _values(self, expr: m.Expr, frame: Frame) -> Iterator[Value]:
        match expr:
            case m.Literal(value, place):
                yield replace(v.literal(str(value), place), is_number=isinstance(value, int))
            case m.Named(_, inner):
                yield from self.values(inner, frame)
            case m.Deferred(_, lower):
                yield from self.values(lower(), frame)
            case v.Held(bound):
                yield from self.values(*bound)
            case m.Choice(options):
                for option in options:
                    yield from self.values(option, frame)
            case m.Concat():
                yield from self._concat(expr, frame)
            case m.Global(module, name):
                found = self.members([module], name)
                is_builtin = name not in module.names and found == v.NOTHING_KNOWN
                yield from (v.Foreign(name),) if is_builtin else found
            case m.Import(_, source):
                yield self._project.imported(expr) or v.Foreign(source)
            case m.Attribute(base, name):
                yield from self.members(self.values(base, frame), name)
            case m.Element(base, by_key):
                found = self.values(base, frame)
                yield from self.elements(x for x in found if by_key or not isinstance(x, Bound))
            case m.Items(items):
                yield from self.sequences(items, frame)
            case m.Looped(inner):
                yield from map(v.uncounted, self.values(inner, frame))
            case m.Typed(inner, kind):
                for value_found in self.values(inner, frame):
                    declared = [*self._of_type(kind, frame)] if v.is_vague(value_found) else []
                    yield from declared or [value_found]
            case m.Parameter():
                yield from self._argument(expr, frame)
            case m.Call():
                yield from self._call(expr, frame)
            case m.Record() | m.Function():
                yield Bound(expr, frame)
            case m.Class():
                yield v.Instance(expr, frame)
            case m.Spread():
                yield m.UNKNOWN
            case _:
                yield v.SOME_NUMBER if expr is m.NUMBER else expr

    def _concat(self, expr: m.Concat, frame: Frame) -> Iterator[Value]:
        operands = [value for part in expr.parts for value in self.values(part, frame)]
        if expr.is_sum and any(isinstance(value, v.Sequence) for value in operands):
            yield from self.sequences([m.Spread(part) for part in expr.parts], frame)
        elif expr.is_sum and all(isinstance(x, v.Text) and x.is_number for x in operands):
            yield v.SOME_NUMBER
        else:
            yield from strings.concatenated([self.texts(p, frame, expr.place) for p in expr.parts])

    def _of_type(self, kind: m.Expr, frame: Frame) -> Iterator[Value]:
        for value in self.values(kind, frame):
            match value:
                case v.Foreign("int") | v.SOME_NUMBER:
                    yield v.SOME_NUMBER
                case v.Sequence([(inner, _)]):
                    yield v.Sequence((Bound(m.Typed(m.UNKNOWN, inner), frame),), is_exact=False)
                case v.Foreign(name) if "." in name:
                    yield value
                case v.Instance():
                    yield value

    def _member(self, owner: Value, name: str) -> Iterator[Value]:
        match owner:
            case Bound(m.Record(entries), frame):
                yield from self._entry(entries, name, frame)
            case v.Instance():
                yield from self._attribute(owner, name)
            case v.Foreign(origin):
                yield v.Foreign(f"{origin}.{name}")
            case m.Module():
                yield from self._export(owner, name)
            case v.Text() if name == "value":  # of an enum's member
                yield owner
            case _:
                yield m.UNKNOWN

    def _entry(self, entries: list[m.Entry], name: str, frame: Frame) -> Iterator[Value]:
        for key, value, _ in reversed(entries):
            if key == name:
                yield from self.values(value, frame)
                return
            if key is None:
                found = self.members(sources := self.values(value, frame), name)
                yield from (x for x in found if x is not m.ABSENT)
                may_override = any(v.own_entry(x, name) not in (None, m.ABSENT) for x in sources)
                if may_override or not any(map(v.is_vague, found)):
                    return
        yield m.ABSENT

    def _attribute(self, owner: v.Instance, name: str) -> Iterator[Value]:
        made, frame = owner.of, owner.frame
        if owner.call and made.constructor:
            frame = v.entered(made.constructor, Frame(), owner.call, frame)
        elif owner.call:  # a dataclass or the like, whose fields are its keywords
            given = self.members([Bound(owner.call.keywords, frame)], name)
            if m.ABSENT not in given:
                yield from given
                return
        if name not in made.members:
            bases = [value for base in made.bases for value in self.values(base, frame)]
            yield from self.members(bases, name)
            return
        for value in self.values(made.members[name], frame):
            if isinstance(value, Bound) and getattr(value.expr, "is_getter", False):
                yield from self._result(value, None, frame)
            else:
                yield value

    def _export(self, module: m.Module, name: str) -> Iterator[Value]:
        found = self.values(module.names.get(name, m.UNKNOWN), self.top)
        # `from . import ids` in a package refers to itself, and means the submodule.
        if found != v.NOTHING_KNOWN:
            yield from found
        elif submodule := self._project.submodule(module, name):
            yield submodule
        elif name == "default":  # CommonJS, imported as a whole
            yield module
        else:
            sources = [*module.star_imports, module.names.get("default", m.UNKNOWN)]
            origins = [x for source in sources for x in self.values(source, self.top)]
            known = self.members([x for x in origins if not isinstance(x, v.Foreign)], name)
            yield from (x for x in known if x not in (m.UNKNOWN, m.ABSENT))

    def _argument(self, parameter: m.Parameter, frame: Frame) -> Iterator[Value]:
        function = parameter.function
        default = parameter.default or m.UNKNOWN
        if function in frame.calls:
            call, caller = frame.calls[function]
        elif function in self._assumed:
            call, caller = self._assumed[function], self.top
        else:
            self.wanted[function] = None
            yield from (m.UNKNOWN, *self.values(default, frame))
            return
        if parameter.position is not None:
            if parameter.gathers:
                yield from self.sequences(call.args[parameter.position :], caller)
                return
            if any(isinstance(arg, m.Spread) for arg in call.args[: parameter.position + 1]):
                yield m.UNKNOWN
                return
            if parameter.position < len(call.args):
                yield from self.values(call.args[parameter.position], caller)
                return
        if parameter.gathers:
            taken = [m.Entry(p.name, m.ABSENT, call.place) for p in function.parameters]
            yield Bound(m.Record([*call.keywords.entries, *taken]), caller)
            return
        for value in self.members([Bound(call.keywords, caller)], parameter.name):
            yield from self.values(default, frame) if value is m.ABSENT else (value,)

    def _call(self, call: m.Call, frame: Frame) -> Iterator[Value]:
        if (known := library.method_result(self, call, frame)) is not None:
            yield from known
            return
        for callee in self.values(call.callee, frame):
            match callee:
                case Bound(m.Function()):
                    yield from self._result(callee, call, frame)
                case v.Instance(made):
                    yield v.Instance(made, frame, call)
                case v.Foreign(name):
                    yield from library.function_result(self, name, call, frame)
                case _:
                    yield m.UNKNOWN

    def _result(self, callee: Bound, call: m.Call | None, caller: Frame) -> Iterator[Value]:
        function = callee.expr
        assert isinstance(function, m.Function)
        if caller.depth >= _DEEPEST_CALL:
            yield v.MURKY
            return
        frame = v.entered(function, callee.frame, call, caller) if call else callee.frame
        for result in function.returns or [m.UNKNOWN]:
            yield from self.values(m.Typed(result, function.result_type), frame)
