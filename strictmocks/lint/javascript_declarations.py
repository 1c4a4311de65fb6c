"""Lowering what gives names in JavaScript and TypeScript: imports, functions, classes, types."""

from collections.abc import Callable
from functools import partial

from tree_sitter import Node

from strictmocks.lint import model as m
from strictmocks.lint.builder import Builder

_PARAMETER_FIELDS = ("accessibility_modifier", "readonly")


def text(node: Node | None) -> str:
    return ((node and node.text) or b"").decode()


def field(node: Node, name: str) -> Node | None:
    return node.child_by_field_name(name)


def children(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


class Declarations(Builder):
    def place(self, node: Node) -> m.Place:
        row, offset = node.start_point
        return m.Place(self.module, row + 1, offset)

    def expr(self, node: Node | None) -> m.Expr:
        if node is None:
            return m.UNKNOWN
        return getattr(self, f"on_{node.type}", self.on_other)(node) or m.UNKNOWN

    def part(self, node: Node, name: str) -> m.Expr:
        return self.expr(field(node, name))

    def on_other(self, node: Node) -> m.Expr | None:
        for child in node.named_children:
            self.expr(child)
        return None

    def named(self, node: Node | None, name: str) -> m.Expr:
        """A value. If it is a function, calls will use this name."""
        value = self.expr(node)
        if isinstance(value, m.Function):
            value.name = name
        return value

    def key(self, node: Node | None) -> str:
        if node and node.type in ("string", "computed_property_name"):
            return m.key_of(self.expr(node))
        return text(node) if node and not node.named_child_count else m.COMPUTED

    def typed(self, value: m.Expr, node: Node) -> m.Expr:
        declared = field(node, "type")
        return m.Typed(value, self.type(declared)) if declared else value

    def type(self, node: Node | None) -> m.Expr:
        parts = children(node)
        match node and node.type:
            case "predefined_type":
                return m.NUMBER if text(node) == "number" else m.UNKNOWN
            case "type_identifier" | "identifier":
                return m.Global(self.module, text(node))
            case "type_annotation" | "parenthesized_type" | "readonly_type":
                return self.type(parts[0])
            case "nested_type_identifier":
                return m.Attribute(self.type(parts[0]), text(parts[1]))
            case "generic_type":
                is_promise = text(parts[0]) == "Promise"
                return self.type(children(parts[1])[0] if is_promise else parts[0])
            case "array_type":
                return m.Items([self.type(parts[0])])
            case "union_type":
                kinds = [part for part in parts if text(part) not in ("null", "undefined")]
                return self.type(kinds[0]) if len(kinds) == 1 else m.UNKNOWN
            case "object_type" | "interface_body":
                fields = {text(field(p, "name")): self.typed(m.UNKNOWN, p) for p in parts}
                return m.Class("", [], fields)
        return m.UNKNOWN

    def on_interface_declaration(self, node: Node) -> None:
        shape = self.type(field(node, "body") or field(node, "value"))
        self.module.names.setdefault(text(field(node, "name")), shape)

    on_type_alias_declaration = on_interface_declaration

    def on_enum_declaration(self, node: Node) -> None:
        entries = [
            m.Entry(self.key(field(member, "name")), self.part(member, "value"), self.place(member))
            for member in children(field(node, "body"))
        ]
        self.declare(text(field(node, "name")), m.Record(entries))

    def on_variable_declarator(self, node: Node) -> None:
        name = text(target := field(node, "name"))

        def lower() -> None:
            value = self.typed(self.named(field(node, "value"), name), node)
            self.bind(target, value, self.declare)

        if sinks := self.sinks_in(lower):  # with a `.catch`, it may be what shows the failure
            self.shows_outcome(name, sinks)

    def bind(self, target: Node | None, value: m.Expr, put: Callable[[str, m.Expr], None]) -> None:
        if target is None:
            return
        match target.type:
            case "identifier" | "shorthand_property_identifier_pattern":
                put(text(target), value)
            case "member_expression" | "subscript_expression":
                if isinstance(where := self.expr(target), m.Attribute):
                    self.store(where.base, where.name, value, self.place(target))
            case "assignment_pattern" | "object_assignment_pattern":
                self.bind(field(target, "left"), m.Choice([value, self.part(target, "right")]), put)
            case "object_pattern":
                left = [m.Entry(None, value, self.place(target))]
                for part in children(target):
                    key = self.key(field(part, "key") or field(part, "left") or part)
                    if part.type == "rest_pattern":
                        self.bind(children(part)[0], m.Record(left), put)
                    else:
                        self.bind(field(part, "value") or part, m.Attribute(value, key), put)
                        left.append(m.Entry(key, m.ABSENT, self.place(part)))
            case "array_pattern" | "rest_pattern":
                for part in children(target):
                    self.bind(part, m.UNKNOWN, put)

    def origin(self, source: str) -> m.Import:
        self.module.packages.add(source)
        return m.Import(self.module, source)

    def on_import_statement(self, node: Node) -> None:
        for clause in children(node)[:1]:
            source = field(node, "source") or field(clause, "source")
            origin = self.origin(self.key(source))
            for part in children(clause):
                if part.type == "named_imports":
                    self.specifiers(part, partial(m.Attribute, origin))
                elif part.type == "namespace_import":
                    self.declare(text(children(part)[0]), origin)
                elif part.type == "identifier":
                    self.declare(text(part), m.Attribute(origin, "default"))

    def on_export_statement(self, node: Node) -> None:
        source = field(node, "source")
        origin = source and self.origin(self.key(source))
        if clauses := [child for child in children(node) if child.type == "export_clause"]:
            self.specifiers(
                clauses[0], lambda name: m.Attribute(origin, name) if origin else self.load(name)
            )
        elif origin:
            self.module.star_imports.append(origin)
        else:
            values = [self.expr(child) for child in children(node)]
            if values and any(child.type == "default" for child in node.children):
                self.declare("default", values[-1])

    def specifiers(self, clause: Node, value_of: Callable[[str], m.Expr]) -> None:
        for specifier in children(clause):
            name = text(field(specifier, "name"))
            self.declare(text(field(specifier, "alias")) or name, value_of(name))

    def on_function_declaration(self, node: Node) -> m.Expr:
        return self.definition(node, Declarations.define)

    def definition(self, node: Node, lower: Callable[["Declarations", Node], m.Expr]) -> m.Expr:
        later = self.defer(text(node), lambda: lower(type(self)(self.module), node))
        self.declare(text(field(node, "name")), value := later or lower(self, node))
        return value

    def define(self, node: Node, owner: m.Class | None = None) -> m.Function:
        is_getter = any(child.type == "get" for child in node.children)
        function = m.Function(text(field(node, "name")), self.module, owner, is_getter)
        function.result_type = self.type(field(node, "return_type"))
        with self.inside(function):
            if node.type != "arrow_function":
                self.declare("this", m.Typed(m.UNKNOWN, owner or m.UNKNOWN))
            single = field(node, "parameter")
            for parameter in [single] if single else children(field(node, "parameters")):
                self.parameter(parameter)
            body = field(node, "body")
            result = self.expr(body)
            if body and body.type != "statement_block":
                self.leave(result)
        return function

    on_arrow_function = on_function_expression = on_method_definition = define
    on_generator_function = on_generator_function_declaration = define

    def parameter(self, node: Node) -> None:
        pattern = field(node, "pattern") or field(node, "left") or node
        default = field(node, "value") or field(node, "right")
        gathers = pattern.type == "rest_pattern"
        position = len(self.function.parameters)
        parameter = m.Parameter(
            self.function, "", position, default and self.expr(default), gathers
        )
        self.function.parameters.append(parameter)
        value = self.typed(parameter, node)
        self.bind(children(pattern)[0] if gathers else pattern, value, self.declare)
        for child in node.children:
            if child.type == "decorator":
                self.expr(child)
            elif child.type in _PARAMETER_FIELDS and self.function.owner:
                self.function.owner.members[text(pattern)] = value

    def on_class(self, node: Node) -> m.Class:
        made = m.Class(text(field(node, "name")), [])
        for child in children(node):
            if child.type == "decorator":
                self.expr(child)
            elif child.type == "class_heritage":
                base = children(child)[0]
                made.bases.append(self.expr(field(base, "value") or base))
        with self.block():
            self.declare("this", m.Typed(m.UNKNOWN, made))
            self.declare("super", made.bases[0] if made.bases else m.UNKNOWN)
            for member in children(field(node, "body")):
                self.member(member, made)
        return made

    def on_class_declaration(self, node: Node) -> m.Expr:
        return self.definition(node, Declarations.on_class)

    on_abstract_class_declaration = on_class_declaration

    def member(self, node: Node, owner: m.Class) -> None:
        name = self.key(field(node, "name") or field(node, "property"))
        if node.type == "method_definition" and name == "constructor":
            owner.constructor = self.define(node, owner)
            owner.constructor.name = owner.name
        elif node.type == "method_definition":
            owner.members[name] = self.define(node, owner)
        elif node.type.endswith("field_definition"):
            for decorator in node.children_by_field_name("decorator"):
                self.expr(decorator)
            value = self.typed(self.named(field(node, "value"), name), node)
            self.store(self.load("this"), name, value, self.place(node))
        else:
            self.expr(node)
