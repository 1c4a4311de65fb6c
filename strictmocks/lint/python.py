"""Lowering Python, by way of `ast`."""

import ast
import re
import warnings
from functools import partial

from strictmocks.lint import model as m
from strictmocks.lint.python_expressions import Expressions

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# Handlers for other errors are aimed at other statements.
_CATCHES_A_FAILED_ADD = re.compile(
    r"\b(Exception|BaseException|OSError|\w*(Redis|Connection|Timeout|Response)Error)\b"
)


def lower(module: m.Module) -> None:
    _Python(module).top_level(_parse(module.text))


def _parse(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings(action="ignore"):  # such as invalid escape sequences
        return ast.parse(text).body


def _lower_later(module: m.Module, text: str, line: int) -> m.Expr:
    """Parsed again, since a tree takes many times the memory of its text."""
    (node,) = _parse("\n" * (line - 1) + text + "\n\n")
    assert isinstance(node, _Definition)
    return _Python(module).definition(node)


class _Python(Expressions):
    def top_level(self, nodes: list[ast.stmt]) -> None:
        deferred = {}
        for node in nodes:
            if isinstance(node, _Definition):
                line = node.lineno  # a function's decorators matter only inside a class
                text = "\n".join(self.module.lines[line - 1 : node.end_lineno])
                if later := self.defer(text, partial(_lower_later, self.module, text, line)):
                    deferred[node] = later
        self._tree.body = [node for node in nodes if node not in deferred]
        for node in nodes:
            if isinstance(node, _Definition) and node in deferred:
                self.declare(node.name, deferred[node])
            else:
                self.statement(node)

    def statements(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.expr(value)
            case ast.Assign(targets, value):
                result = self.expr(value)
                for target in targets:
                    self.bind(target, result)
            case ast.AnnAssign(target, annotation, given):
                self.bind(target, m.Typed(self.expr(given), self.type(annotation)))
            case ast.AugAssign(target, op, value):
                self.bind(target, self.operation(target, op, value))
            case ast.Return(given):
                self.leave(self.expr(given))
            case ast.Raise():
                self.leave(None)
            case ast.Assert(test):
                self.expr(test)
                self.effect()
            case ast.If(test, body, orelse):
                steps = partial(self.statements, body), partial(self.statements, orelse)
                self.if_else(self.condition(test), *steps)
            case ast.For() | ast.AsyncFor():
                self.bind(node.target, m.Element(self.expr(node.iter)))
                self.loop(partial(self.statements, node.body))
                self.branches(partial(self.statements, node.orelse), list)
            case ast.While():
                self.condition(node.test)
                self.loop(partial(self.statements, node.body + node.orelse))
            case ast.Match(subject, cases):
                self.expr(subject)
                bodies = [case.body for case in cases] + ([] if _takes_all(cases[-1]) else [[]])
                self.branches(*(partial(self.statements, body) for body in bodies))
            case ast.Try() | ast.TryStar():
                self.attempt(node)
            case ast.With() | ast.AsyncWith():
                self.within(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.declare(node.name, self.definition(node))
            case ast.Import() | ast.ImportFrom():
                self.imports(node)
            case ast.Delete(targets):
                for target in targets:
                    self.bind(target, m.ABSENT)
            case ast.Global(names) | ast.Nonlocal(names):
                self._outer_names.update((self.function, name) for name in names)

    def imports(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                source = alias.name if alias.asname else alias.name.partition(".")[0]
                self.declare(alias.asname or source, m.Import(self.module, source))
                continue
            origin = m.Import(self.module, "." * node.level + (node.module or ""))
            if alias.name == "*":
                self.module.star_imports.append(origin)
            else:
                self.declare(alias.asname or alias.name, m.Attribute(origin, alias.name))

    def attempt(self, node: ast.Try | ast.TryStar) -> None:
        sinks: list[m.Sink] = []
        verdicts: dict[ast.ExceptHandler, m.Handler | None] = {}

        def succeed() -> None:
            sinks.extend(self.tried(partial(self.statements, node.body)))
            self.statements(node.orelse)

        def fail(clause: ast.ExceptHandler) -> None:
            body = partial(self.recover, clause)
            handler = self.handler(
                body, self.place(clause), body_exits=_exits(node.orelse or node.body)
            )
            if not clause.type or _CATCHES_A_FAILED_ADD.search(ast.unparse(clause.type)):
                verdicts[clause] = handler

        self.branches(succeed, *(partial(fail, clause) for clause in node.handlers))
        finalizer = partial(self.statements, node.finalbody)
        failure_exits = all(_exits(clause.body) for clause, quiet in verdicts.items() if quiet)
        self.finish_try(sinks, finalizer, failure_exits=failure_exits)
        if verdicts:
            self.guard(sinks, next(filter(None, verdicts.values()), None))

    def recover(self, clause: ast.ExceptHandler) -> None:
        """A handler's body. A new variable that it goes on to read is part of its log message."""
        names = (node for node in ast.walk(clause) if isinstance(node, ast.Name))
        read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        for node in clause.body:
            match node:
                case ast.Assign([ast.Name(name)], value) if name in read and self.is_new(name):
                    self.declare(name, self.expr(value))
                case _:
                    self.statement(node)

    def within(self, node: ast.With | ast.AsyncWith) -> None:
        suppresses = False
        for item in node.items:
            value = self.expr(item.context_expr)
            if item.optional_vars:
                self.bind(item.optional_vars, value)
            if m.last_name(value) == "suppress":
                suppresses = bool(_CATCHES_A_FAILED_ADD.search(ast.unparse(item.context_expr)))
        sinks = self.sinks_in(partial(self.statements, node.body))
        if suppresses:
            self.guard(sinks, m.Handler(self.place(node)))
            self.carries_on(sinks)

    def definition(self, node: _Definition) -> m.Expr:
        return self.define_class(node) if isinstance(node, ast.ClassDef) else self.define(node)

    def define_class(self, node: ast.ClassDef) -> m.Class:
        made = m.Class(node.name, [self.type(base) for base in node.bases])
        methods = [n for n in node.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
        with self.block() as names:
            self.statements([n for n in node.body if n not in methods])
        made.members |= names
        for method in methods:  # a class's own names are not in its methods' scope
            function = self.define(method, made)
            if method.name == "__init__":
                function.name, made.constructor = made.name, function
            elif not all(map(_is_placeholder, method.body)):
                made.members[method.name] = function
        return made

    def define(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef, owner: m.Class | None = None
    ) -> m.Function:
        decorators = {m.last_name(self.expr(decorator)) for decorator in node.decorator_list}
        is_getter = bool(decorators & {"property", "cached_property"})
        function = m.Function(node.name, self.module, owner, is_getter)
        function.result_type = self.type(node.returns)
        with self.inside(function):
            self.parameters(node.args, None if "staticmethod" in decorators else owner)
            self.statements(node.body)
        return function


def _exits(body: list[ast.stmt]) -> bool:
    return isinstance(body[-1], ast.Return | ast.Break | ast.Continue)


def _takes_all(case: ast.match_case) -> bool:
    return isinstance(case.pattern, ast.MatchAs) and not case.pattern.pattern and not case.guard


def _is_placeholder(node: ast.stmt) -> bool:
    """Whether this is all that a protocol's or an abstract class's method would hold."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Pass | ast.Raise)
