"""Lowering JavaScript and TypeScript, by way of tree-sitter.

Each `on_TYPE` method lowers the nodes of that type, statements and expressions alike.
"""

import re
from collections.abc import Iterator
from functools import cache, partial

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from strictmocks.lint import model as m
from strictmocks.lint.builder import Step
from strictmocks.lint.effects import is_logging
from strictmocks.lint.javascript_declarations import Declarations, children, field, text
from strictmocks.queues.calls import is_queue_like

_EXITS = ("return_statement", "break_statement", "continue_statement")


def lower(module: m.Module) -> None:
    root = _parser(module.path.suffix).parse(module.text.encode()).root_node
    lowering = _JavaScript(module)
    for node in children(root):
        lowering.expr(node)
    if root.has_error:
        while inner := next((child for child in root.children if child.has_error), None):
            root = inner
        module.syntax_error_line = lowering.place(root).line


@cache
def _parser(suffix: str) -> Parser:
    if suffix == ".tsx":
        return Parser(Language(tree_sitter_typescript.language_tsx()))
    if suffix.endswith("ts"):
        return Parser(Language(tree_sitter_typescript.language_typescript()))
    return Parser(Language(tree_sitter_javascript.language()))


class _JavaScript(Declarations):
    def on_statement_block(self, node: Node) -> None:
        with self.block():
            self.on_other(node)

    def on_return_statement(self, node: Node) -> None:
        self.leave(self.inner(node))

    def on_throw_statement(self, node: Node) -> None:
        self.inner(node)
        self.leave(None)

    def on_if_statement(self, node: Node) -> None:
        then, otherwise = (
            partial(self.part, node, name) for name in ("consequence", "alternative")
        )
        self.if_else(self.condition(node), then, otherwise)

    def on_switch_body(self, node: Node) -> None:
        cases = [case for case in children(node) if field(case, "body")]  # the rest fall through
        steps: list[Step] = [partial(self.expr, case) for case in cases]
        if all(case.type != "switch_default" for case in children(node)):
            steps.append(list)
        with self.block():
            self.branches(*steps or [list])

    def on_for_in_statement(self, node: Node) -> None:
        with self.block():
            item = m.Element(self.part(node, "right"))
            by_key = text(field(node, "operator")) == "in"
            self.bind(field(node, "left"), m.UNKNOWN if by_key else item, self.declare)
            self.loop(partial(self.part, node, "body"))

    def on_for_statement(self, node: Node) -> None:
        with self.block():
            self.part(node, "initializer")
            self.loop(lambda: [self.part(node, name) for name in ("increment", "body")])

    def on_while_statement(self, node: Node) -> None:
        self.loop(partial(self.on_other, node))

    on_do_statement = on_while_statement

    def on_try_statement(self, node: Node) -> None:
        sinks: list[m.Sink] = []
        steps = [lambda: sinks.extend(self.tried(partial(self.part, node, "body")))]
        if clause := field(node, "handler"):
            catch = partial(self.handler, partial(self.part, clause, "body"), self.place(clause))
            steps.append(lambda: self.guard(sinks, catch(body_exits=_exits(node))))
        self.branches(*steps)
        finalizer = partial(self.part, node, "finalizer")
        self.finish_try(sinks, finalizer, failure_exits=not clause or _exits(clause))

    def on_identifier(self, node: Node) -> m.Expr:
        return self.load(text(node))

    on_this = on_super = on_type_identifier = on_shorthand_property_identifier = on_identifier

    def on_number(self, node: Node) -> m.Expr:
        digits = text(node)
        is_whole = digits.isdecimal() and len(digits) < 22
        return m.Literal(int(digits), self.place(node)) if is_whole else m.UNKNOWN

    def on_string(self, node: Node) -> m.Expr:
        return m.Literal(text(node)[1:-1], self.place(node))

    def on_template_string(self, node: Node) -> m.Expr:
        place = self.place(node)
        parts = [
            self.inner(part)
            if part.type == "template_substitution"
            else m.Literal(text(part), place)
            for part in children(node)
        ]
        return m.Concat(parts, place)

    def inner(self, node: Node) -> m.Expr:
        """The value of a node that wraps another."""
        values = [self.expr(child) for child in children(node) if child.type != "type_arguments"]
        return values[0] if values else m.UNKNOWN

    on_parenthesized_expression = on_await_expression = on_computed_property_name = inner
    on_as_expression = on_satisfies_expression = on_non_null_expression = inner
    on_type_assertion = inner

    def on_spread_element(self, node: Node) -> m.Expr:
        return m.Spread(self.inner(node))

    def on_member_expression(self, node: Node) -> m.Expr:
        return m.Attribute(self.part(node, "object"), text(field(node, "property")))

    def on_subscript_expression(self, node: Node) -> m.Expr:
        base, index = self.part(node, "object"), self.part(node, "index")
        if not isinstance(index, m.Literal):
            return m.Element(base, by_key=True)
        return m.Attribute(base, index.value) if isinstance(index.value, str) else m.UNKNOWN

    def on_array(self, node: Node) -> m.Expr:
        return m.Items([self.expr(item) for item in children(node)])

    def on_object(self, node: Node) -> m.Expr:
        return m.Record(list(self.entries(node)))

    def entries(self, node: Node) -> Iterator[m.Entry]:
        for child in children(node):
            key = self.key(field(child, "key") or field(child, "name") or child)
            value = self.named(field(child, "value") or child, key)
            if isinstance(value, m.Spread):
                yield m.Entry(None, value.value, self.place(child))
            else:
                yield m.Entry(key, value, self.place(child))

    def on_ternary_expression(self, node: Node) -> m.Expr:
        self.condition(node)
        return m.Choice([self.part(node, "consequence"), self.part(node, "alternative")])

    def on_binary_expression(self, node: Node) -> m.Expr:
        left, right = self.part(node, "left"), self.part(node, "right")
        match text(field(node, "operator")):
            case "+" | "+=":
                return m.Concat([left, right], self.place(node), is_sum=True)
            case "||" | "??" | "||=" | "??=":
                return m.Choice([left, right])
            case "&&":
                return m.Choice([right, m.UNKNOWN])
        return m.UNKNOWN

    def on_assignment_expression(self, node: Node) -> m.Expr:
        target = field(node, "left")
        return self.set(target, self.named(field(node, "right"), text(target).rpartition(".")[2]))

    def on_augmented_assignment_expression(self, node: Node) -> m.Expr:
        return self.set(field(node, "left"), self.on_binary_expression(node))

    def on_update_expression(self, node: Node) -> m.Expr:
        return self.set(field(node, "argument"), m.NUMBER)

    def on_unary_expression(self, node: Node) -> None:
        if text(field(node, "operator")) == "delete":
            self.set(field(node, "argument"), m.ABSENT)
        else:
            self.inner(node)

    def set(self, target: Node | None, value: m.Expr) -> m.Expr:
        self.effect()
        if text(target) == "module.exports":
            self.module.names["default"] = value
        elif re.fullmatch(r"(module\.)?exports\.\w+", text(target)):
            self.module.names.setdefault(text(target).rpartition(".")[2], value)
        else:
            self.bind(target, value, self.assign)
        return value

    def condition(self, node: Node) -> str:
        self.part(node, "condition")
        self.tested(source := text(field(node, "condition")))
        return source

    def on_call_expression(self, node: Node) -> m.Expr:
        target = field(node, "function") or field(node, "constructor")
        given = field(node, "arguments")
        if text(target) in ("require", "import") and (source := self.inner(given or node)):
            return self.origin(m.key_of(source))
        callees: list[m.Expr] = []
        sinks = self.sinks_in(lambda: callees.append(self.expr(target)))
        arguments = children(given)
        call = self.call(callees[0], lambda: ([*map(self.expr, arguments)], []), self.place(node))
        match call.callee, call.args:
            case m.Attribute(_, "catch"), [callback]:
                is_quiet = isinstance(callback, m.Function) and not callback.effects
                handler = m.Handler(self.place(arguments[0]))
                self.guard(sinks, handler if is_quiet or is_logging(callback) else None)
                self.carries_on(sinks)
            case m.Attribute(m.Named("Promise"), "all"), [m.Call(over, [m.Function() as each])]:
                for sink in each.sinks:
                    sink.mapped_over = over
                self.waits_for(each.sinks)
            case m.Attribute(receiver, "add" | "addBulk" as method), [_, *_]:
                self.enqueue(call, method, is_queue_like(_receiver_name(receiver)))
        return call

    on_new_expression = on_call_expression

    def enqueue(self, call: m.Call, method: str, on_queue: bool) -> None:
        first, *rest = call.args
        if method == "addBulk":
            self.sink(m.Sink("bullmq", call, "jobs", first, on_queue))
        elif not rest or isinstance(first, m.Record):
            if self.could_be("flow"):
                self.sink(m.Sink("bullmq", call, "flow", first, likely=False))
        else:
            # Other queues have add(task, options): p-queue's, for one.
            named = isinstance(first, m.Literal) or bool(re.match(r"[A-Z]", m.spelling(first)))
            likely = on_queue and (named or len(rest) == 2)
            self.sink(m.Sink("bullmq", call, "options", [*rest, m.UNKNOWN][1], likely))


def _exits(node: Node) -> bool:
    return any(last.type in _EXITS for last in children(field(node, "body"))[-1:])


def _receiver_name(receiver: m.Expr) -> str:
    """`queues` for `this.queues.mail`: a collection of queues names its members."""
    return "queues" if "queues." in m.spelling(receiver).lower() else m.last_name(receiver)
