"""What lowering needs in any language: variables, branches, and what a handler does."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from strictmocks.lint import model as m
from strictmocks.lint.effects import has_error_status, is_harmless, is_logging
from strictmocks.lint.marks import is_write
from strictmocks.queues.calls import Holds

Names = dict[str, m.Expr]
Step = Callable[[], object]
_Writes = dict[tuple[int, str], tuple[Names, m.Expr | None]]

_ABOUT_QUEUES = re.compile(r"\.(add[(<B]|enqueue|prepare_data)|bullmq|Queue\b|global ")
# A condition with one of these is there to catch a bad id, so what passes it is unknown.
_ID_TEST = re.compile(r"""["'`/]:["'`/]|\.(isdigit|isnumeric|isdecimal|test|match|fullmatch)\(""")
_VARIABLE = re.compile(r"(?<![\w.])\w+(?![\w(])")
_TESTS_FOR_ABSENCE = re.compile(r"(?<!is )\bnot\b|!(?!=)|(is|(?<![!=])===?) (None|null|undefined)")


class Builder:
    def __init__(self, module: m.Module) -> None:
        self.module = module
        self.function = m.Function("", module)
        self.ended = False  # the current path has returned or raised
        self._mentions_flows = "queueName" in module.text or "FlowProducer" in module.text
        self._scopes = [module.names]
        self._own_scope = 0  # where the current function's scopes begin
        self._journals: list[_Writes] = []
        # The enqueues whose success or failure a variable may show.
        self._outcomes: dict[tuple[m.Function, str], list[m.Sink]] = {}
        # The enqueues that must have succeeded, for the current path to have come this far.
        self._succeeded: list[m.Sink] = []

    def load(self, name: str) -> m.Named:
        depth = self._depth_of(name)
        if depth is None or (depth == 0 and self._own_scope):
            return m.Named(name, m.Global(self.module, name))
        return m.Named(name, self._scopes[depth][name])

    def is_new(self, name: str) -> bool:
        return self._depth_of(name) is None

    def declare(self, name: str, value: m.Expr) -> None:
        self._write(self._scopes[-1], name, value)

    def assign(self, name: str, value: m.Expr) -> None:
        """Set a variable wherever it was declared."""
        depth = self._depth_of(name) or 0
        names = self._scopes[depth]
        if depth < self._own_scope and name in names:  # nobody knows when this function runs
            value = m.Choice([value, names[name]])
        self._write(names, name, value)

    def change(self, variable: m.Expr, value: m.Expr) -> None:
        """Note a change in place. One to an outer variable is seen by this function alone,
        unless it is a callback that adds to a list of the function around it."""
        if isinstance(variable, m.Named):
            depth = self._depth_of(variable.name) or 0
            if 0 < depth < self._own_scope and isinstance(value, m.Items):
                self._write(self._scopes[depth], variable.name, m.Looped(value))
            else:
                self._write(self._scopes[max(depth, self._own_scope)], variable.name, value)

    def store(self, base: m.Expr, key: str, value: m.Expr, place: m.Place) -> None:
        """`base.key = value`, or `base[key] = value`."""
        self.effect()
        self._wrote(base)
        match base:
            case m.Named("self" | "cls" | "this", m.Typed(_, m.Class(members=members))):
                earlier = members.get(key, m.Choice([]))
                options = earlier.options if isinstance(earlier, m.Choice) else [earlier]
                members[key] = m.Choice([value, *options])
            case _:
                self.change(
                    base, m.Record([m.Entry(None, base, place), m.Entry(key, value, place)])
                )

    def defer(self, text: str, lower: Callable[[], m.Expr]) -> m.Deferred | None:
        """Put off a definition, unless it has to be lowered now."""
        if len(self._scopes) > 1 or _ABOUT_QUEUES.search(text):
            return None
        self.module.deferred.append(deferred := m.Deferred(text, cache(lower)))
        return deferred

    def effect(self) -> None:
        self.function.effects += 1

    def leave(self, result: m.Expr | None) -> None:
        """Return a result, or raise if there is none."""
        self.ended = True
        if result is None or has_error_status(result):
            self.effect()
        if result is not None:
            self.function.returns.append(result)

    def call(
        self,
        callee: m.Expr,
        arguments: Callable[[], tuple[list[m.Expr], list[m.Entry]]],
        place: m.Place,
    ) -> m.Call:
        before = self.function.effects
        args, keywords = arguments()
        call = m.Call(callee, args, m.Record(keywords), place)
        if is_logging(callee):
            self.function.effects = before  # whatever builds the message is part of logging
        elif not is_harmless(callee):
            self.effect()
            if self._succeeded and is_write(callee):
                self._wrote(call)
        self.module.calls[m.last_name(callee)].append(call)
        if isinstance(callee, m.Attribute):
            self._mutate(callee.base, callee.name, call)
        return call

    def could_be(self, holds: Holds) -> bool:
        """Every set has an `add` of one argument, so a flow's needs a hint in the file."""
        return holds != "flow" or self._mentions_flows

    def sink(self, sink: m.Sink) -> None:
        self.module.sinks.append(sink)
        self.waits_for([sink])

    def waits_for(self, sinks: list[m.Sink]) -> None:
        """If one of these fails, the error arrives here."""
        self.function.sinks += sinks
        self._succeeded += sinks

    def carries_on(self, sinks: Iterable[m.Sink]) -> None:
        """What follows runs even if these have failed."""
        failed = set(sinks)
        self._succeeded = [sink for sink in self._succeeded if sink not in failed]

    def finish_try(self, sinks: list[m.Sink], finalizer: Step, *, failure_exits: bool) -> None:
        """Lower a `finally`. What comes after it implies success if a failure cannot get there."""
        before = self._succeeded
        self.carries_on(sinks)
        finalizer()
        if failure_exits:
            self._succeeded = [*dict.fromkeys(before + self._succeeded)]

    def sinks_in(self, step: Step) -> list[m.Sink]:
        """Run a step, and give this function's enqueues within it."""
        start = len(self.function.sinks)
        step()
        return self.function.sinks[start:]

    def tried(self, body: Step) -> list[m.Sink]:
        """`sinks_in` for the body of a `try`, which is lowered as one of some `branches`."""
        sinks = self.sinks_in(body)
        for _, name in self._journals[-1]:
            self.shows_outcome(name, sinks)
        return sinks

    def shows_outcome(self, name: str, sinks: list[m.Sink]) -> None:
        self._outcomes[self.function, name] = sinks

    def handler(self, step: Step, place: m.Place, *, body_exits: bool) -> m.Handler | None:
        """Lower a handler's body. None if it does anything about the error."""
        before = self.function.effects
        step()
        if self.function.effects != before:
            return None
        return m.Handler(place, (self.function, before) if body_exits and not self.ended else None)

    @staticmethod
    def guard(sinks: Iterable[m.Sink], handler: m.Handler | None) -> None:
        for sink in sinks:
            if not sink.guarded:
                sink.guarded, sink.handler = True, handler

    def tested(self, condition: str) -> None:
        if _ID_TEST.search(condition):
            for name in _VARIABLE.findall(condition):
                if name not in ("self", "this") and (self._depth_of(name) or 0) >= self._own_scope:
                    self._forget(name)

    def if_else(self, condition: str, then: Step, otherwise: Step) -> None:
        """After `if id: id = clean(id)`, the old value is gone, or was never there."""
        names, before = _VARIABLE.findall(condition), self.function.effects
        self.branches(
            then, otherwise, replaced=() if _TESTS_FOR_ABSENCE.search(condition) else names
        )
        if self.function.effects != before:  # `if not job: raise` finishes a handler's work
            for name in names:
                for sink in self._outcomes.get((self.function, name), ()):
                    sink.handler = None

    def branches(self, *steps: Step, replaced: Container[str] = ()) -> None:
        """Lower alternatives. Afterwards each variable is a choice of what they left in it."""
        was_ended = self.ended
        outcomes = []
        for step in steps:
            self.ended = False
            writes = self._undone(step)
            if not self.ended:
                outcomes.append(writes)
        self.ended = was_ended or not outcomes
        for key, (names, _) in {k: v for writes in outcomes for k, v in writes.items()}.items():
            old = None if key[1] in replaced else names.get(key[1])
            values = (writes[key][1] if key in writes else old for writes in outcomes)
            self._write(names, key[1], m.Choice([v for v in dict.fromkeys(values) if v]))

    def loop(self, body: Step) -> None:
        was_ended, start = self.ended, len(self.function.sinks)
        for (_, name), (names, value) in self._undone(body).items():
            self._write(names, name, m.Looped(value or m.UNKNOWN))
        self.ended = was_ended
        self.carries_on(sink for sink in self.function.sinks[start:] if sink.guarded)

    @contextmanager
    def block(self) -> Iterator[Names]:
        self._scopes.append({})
        yield self._scopes[-1]
        self._scopes.pop()

    @contextmanager
    def inside(self, function: m.Function) -> Iterator[None]:
        outer = self.function, self._own_scope, self.ended
        self.function, self._own_scope = function, len(self._scopes)
        self.ended = False
        with self.block():
            yield
        self.function, self._own_scope, self.ended = outer
        self.carries_on(function.sinks)

    def _wrote(self, target: m.Expr) -> None:
        for sink in self._succeeded:
            sink.writes_on_success.append(target)

    def _depth_of(self, name: str) -> int | None:
        for depth in reversed(range(len(self._scopes))):
            if name in self._scopes[depth]:
                return depth
        return None

    def _forget(self, name: str) -> None:
        if not self.is_new(name):
            self.assign(name, m.UNKNOWN)

    def _write(self, names: Names, name: str, value: m.Expr) -> None:
        if self._journals:
            self._journals[-1].setdefault((id(names), name), (names, names.get(name)))
        names[name] = value

    def _undone(self, step: Step) -> _Writes:
        """Run a step, take back what it did to the variables in scope, and give that."""
        self._journals.append({})
        step()
        writes: _Writes = {}
        for key, (names, old) in self._journals.pop().items():
            if any(names is scope for scope in self._scopes):
                writes[key] = names, names.pop(key[1])
                if old is not None:
                    names[key[1]] = old
        return writes

    def _mutate(self, target: m.Expr, method: str, call: m.Call) -> None:
        def merged(*sources: m.Expr) -> m.Record:
            return m.Record([m.Entry(None, source, call.place) for source in sources])

        match method, call.args:
            case "append" | "push", args:
                self.change(target, m.Items([m.Spread(target), *args]))
            case "extend", [more]:
                self.change(target, m.Items([m.Spread(target), m.Spread(more)]))
            case "insert" | "unshift" | "splice" | "remove" | "shift", _:
                self.change(target, m.Looped(target))
            case "update", args:
                self.change(target, merged(target, *args, call.keywords))
            case "assign", [first, *_] if m.spelling(target) == "Object":
                self.change(first, merged(*call.args))
            case "setdefault", [m.Literal(str(key), place), value]:
                self.change(target, merged(m.Record([m.Entry(key, value, place)]), target))
            case "pop", [m.Literal(str(key), place), *_]:
                self.store(target, key, m.ABSENT, place)
            case "pop" | "clear", _:
                self.change(target, m.UNKNOWN)
