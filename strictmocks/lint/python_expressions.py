"""Lowering Python's expressions, types and assignment targets."""

import ast
from functools import cached_property

from strictmocks.lint import model as m
from strictmocks.lint.builder import Builder
from strictmocks.queues.calls import find_enqueues, shape_of

_CALL_THEIR_ARGUMENT = frozenset({"partial", "to_thread", "run_in_threadpool", "add_task"})


class Expressions(Builder):
    def __init__(self, module: m.Module) -> None:
        super().__init__(module)
        self._tree = ast.Module([], [])  # less the definitions that are put off
        self._outer_names: set[tuple[m.Function, str]] = set()  # `global` and `nonlocal`

    @cached_property
    def _enqueues(self) -> set[ast.Call]:
        return {enqueue.call for enqueue in find_enqueues(self._tree)}

    def place(self, node: ast.expr | ast.stmt | ast.keyword | ast.ExceptHandler) -> m.Place:
        return m.Place(self.module, node.lineno, node.col_offset)

    def condition(self, test: ast.expr) -> str:
        self.expr(test)
        self.tested(source := ast.unparse(test))
        return source

    def bind(self, target: ast.expr, value: m.Expr) -> None:
        self.effect()
        match target:
            case ast.Name(name) if (self.function, name) in self._outer_names:
                self.assign(name, value)
            case ast.Name(name):
                self.declare(name, value)
            case ast.Attribute(base, key) | ast.Subscript(base, ast.Constant(str(key))):
                self.store(self.expr(base), key, value, self.place(target))
            case ast.Tuple(targets) | ast.List(targets):
                is_counted = not any(isinstance(inner, ast.Starred) for inner in targets)
                for position, inner in enumerate(targets):
                    index = m.Literal(position, self.place(inner))
                    part = m.Call(m.Attribute(value, "at"), [index], m.Record([]), index.place)
                    self.bind(inner, part if is_counted else m.UNKNOWN)

    def parameters(self, args: ast.arguments, receiver: m.Class | None) -> None:
        positional = args.posonlyargs + args.args
        if receiver and positional:
            self.declare(positional.pop(0).arg, m.Typed(m.UNKNOWN, receiver))
        defaults = dict(zip(reversed(positional), reversed(args.defaults), strict=False))
        defaults |= {a: d for a, d in zip(args.kwonlyargs, args.kw_defaults, strict=True) if d}
        positions = {arg: position for position, arg in enumerate([*positional, args.vararg])}
        for arg in filter(None, [*positions, *args.kwonlyargs, args.kwarg]):
            default = self.expr(defaults[arg]) if arg in defaults else None
            gathers = arg in (args.vararg, args.kwarg)
            parameter = m.Parameter(self.function, arg.arg, positions.get(arg), default, gathers)
            self.function.parameters.append(parameter)
            self.declare(arg.arg, m.Typed(parameter, self.type(arg.annotation)))

    def type(self, node: ast.expr | None) -> m.Expr:
        match node:
            case ast.Name() | ast.Attribute():
                return self.expr(node)
            case ast.Constant(str(name)):
                return self.load(name)
            case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)):
                return self.type(inner)
            case ast.Subscript(outer, inner):
                wrapper = m.last_name(self.expr(outer))
                if wrapper in ("list", "List", "Sequence", "Iterable", "set"):
                    return m.Items([self.type(inner)])
                if wrapper in ("Optional", "Mapped", "Final", "ClassVar", "Annotated"):
                    return self.type(inner.elts[0] if isinstance(inner, ast.Tuple) else inner)
        return m.UNKNOWN

    def expr(self, node: ast.expr | None) -> m.Expr:
        match node:
            case None:
                pass
            case ast.Name(name):
                return self.load(name)
            case ast.Constant(value):
                if isinstance(value, str | int) and not isinstance(value, bool):
                    return m.Literal(value, self.place(node))
            case ast.Attribute(base, key) | ast.Subscript(base, ast.Constant(str(key))):
                return m.Attribute(self.expr(base), key)
            case ast.Call(ast.Name("super")) if self.function.owner:
                return m.Choice(self.function.owner.bases)
            case ast.Call():
                return self.invoke(node)
            case ast.Await(inner):
                return self.expr(inner)
            case ast.Subscript(base, ast.Name() | ast.Attribute()):
                return m.Element(self.expr(base), by_key=True)
            case ast.Subscript(base, ast.Slice()):
                method = m.Attribute(self.expr(base), "slice")
                # The choice keeps JavaScript's word for it out of messages.
                return m.Choice([m.Call(method, [], m.Record([]), self.place(node))])
            case ast.JoinedStr(values):
                place = self.place(node)
                return m.Concat([self.field(value, place) for value in values], place)
            case ast.BinOp(left, op, right):
                return self.operation(left, op, right)
            case ast.BoolOp(op, values):
                options = [self.expr(value) for value in values]
                return m.Choice(options if isinstance(op, ast.Or) else [options[-1], m.UNKNOWN])
            case ast.IfExp(test, body, orelse):
                self.condition(test)
                return m.Choice([self.expr(body), self.expr(orelse)])
            case ast.NamedExpr(target, inner):
                self.bind(target, result := self.expr(inner))
                return result
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return m.Record([self.entry(key, value) for key, value in pairs])
            case ast.List(items) | ast.Tuple(items):
                return m.Items([self.expr(item) for item in items])
            case ast.Starred(inner):
                return m.Spread(self.expr(inner))
            case ast.Lambda(args, body):
                with self.inside(function := m.Function("", self.module)):
                    self.parameters(args, None)
                    self.leave(self.expr(body))
                return function
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                return self.comprehension(item, loops)
            case _:
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        self.expr(child)
        return m.UNKNOWN

    def field(self, node: ast.expr, place: m.Place) -> m.Expr:
        match node:
            case ast.Constant(str(text)):
                return m.Literal(text, place)
            case ast.FormattedValue(value, _, None):
                return self.expr(value)
            case ast.FormattedValue(value, _, ast.JoinedStr([ast.Constant(str(spec))])):
                args = [self.expr(value), m.Literal(spec, place)]
                return m.Call(m.Global(self.module, "format"), args, m.Record([]), place)
        return m.UNKNOWN

    def entry(self, key: ast.expr | None, value: ast.expr) -> m.Entry:
        if key is None:
            return m.Entry(None, self.expr(value), self.place(value))
        return m.Entry(m.key_of(self.expr(key)), self.expr(value), self.place(key))

    def operation(self, left: ast.expr, op: ast.operator, right: ast.expr) -> m.Expr:
        first, second, place = self.expr(left), self.expr(right), self.place(left)
        match op:
            case ast.Add():
                return m.Concat([first, second], place, is_sum=True)
            case ast.BitOr():
                return m.Record([m.Entry(None, first, place), m.Entry(None, second, place)])
            case ast.Mod():
                args = second.items if isinstance(second, m.Items) else [second]
                keywords = m.Record([m.Entry(None, second, place)])
                return m.Call(m.Attribute(first, "__mod__"), args, keywords, place)
        return m.UNKNOWN

    def comprehension(self, item: ast.expr, loops: list[ast.comprehension]) -> m.Expr:
        """Lowered as JavaScript would write it: `source.map(function)`."""
        source, function = self.expr(loops[0].iter), m.Function("", self.module)
        with self.block():
            self.bind(loops[0].target, m.Parameter(function, "", 0))
            for loop in loops[1:]:
                self.bind(loop.target, m.Element(self.expr(loop.iter)))
            function.returns.append(self.expr(item))
        mapped = m.Call(m.Attribute(source, "map"), [function], m.Record([]), self.place(item))
        return m.Looped(mapped) if loops[1:] or loops[0].ifs else mapped

    def invoke(self, node: ast.Call) -> m.Call:
        lowered: dict[ast.expr | None, m.Expr] = {}

        def arguments() -> tuple[list[m.Expr], list[m.Entry]]:
            for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
                lowered[argument] = self.expr(argument)
            keywords = [m.Entry(k.arg, lowered[k.value], self.place(k)) for k in node.keywords]
            return [lowered[argument] for argument in node.args], keywords

        call = self.call(self.expr(node.func), arguments, self.place(node))
        if m.last_name(call.callee) in _CALL_THEIR_ARGUMENT and node.args:
            self.handed_on(node, call)
        elif (shape := shape_of(node)) and self.could_be(shape.holds):
            # Through the keywords, an id that arrives by ** is found too.
            given = call.keywords if shape.holds == "id" else lowered.get(shape.argument, m.UNKNOWN)
            self.sink(m.Sink(shape.library, call, shape.holds, given, node in self._enqueues))
        return call

    def handed_on(self, node: ast.Call, outer: m.Call) -> None:
        """`partial(queue.enqueue, ...)`. It may run later, so no handler here is taken for its."""
        shape = shape_of(ast.Call(node.args[0], node.args[1:], node.keywords))
        if shape and shape.holds == "id":
            call = m.Call(outer.args[0], outer.args[1:], outer.keywords, outer.place)
            self.sink(m.Sink(shape.library, call, "id", call.keywords, likely=False, guarded=True))
