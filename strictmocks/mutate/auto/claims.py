"""Unique indexes and claims, as written with the Store API, SQLAlchemy or Django.

A claim is an update with two or more conditions. Its guards are those that test a column which it
sets, or that compare with a constant; the others only pick the row.
"""

import ast
import re
from collections.abc import Iterator

from strictmocks.mutate.auto.module import Module, Mutation, Splice, called_name

COLUMN_OR_INDEX = re.compile(r"Column|mapped_column|Index|create_index|\w*Field")
CONSTANT_TESTS = ("is_", "is_not", "isnot", "in_", "not_in")
UPDATES = ("update", "aupdate")

Condition = ast.expr | ast.keyword


def claim_mutations(module: Module) -> Iterator[Mutation]:
    for call in ast.walk(module.tree):
        if isinstance(call, ast.Call):
            for splice in _indexes(module, call):
                yield Mutation("removed-unique", call, splice)
            if called_name(call) in UPDATES:
                for splice in [*_store_guards(module, call), *_query_guards(module, call)]:
                    yield Mutation("removed-condition", call, splice)


def _indexes(module: Module, call: ast.Call) -> Iterator[Splice]:
    name = called_name(call)
    unique = next((keyword.value for keyword in call.keywords if keyword.arg == "unique"), None)
    if name == "table" and isinstance(unique, ast.List | ast.Tuple):
        for index in unique.elts:
            rest = (module.source(other) for other in unique.elts if other is not index)
            yield module.replace(unique, f"[{', '.join(rest)}]")
    elif name == "table" and unique:
        yield module.replace(unique, "[]")
    elif COLUMN_OR_INDEX.fullmatch(name) and isinstance(unique, ast.Constant) and unique.value:
        yield module.replace(unique, "False")
    elif name == "create_unique_constraint":
        yield module.replace(call, "None")
    elif name == "UniqueConstraint":
        yield _without_constraint(module, call)


def _without_constraint(module: Module, call: ast.Call) -> Splice:
    parent = module.parents[call]
    if isinstance(parent, ast.Tuple | ast.List):
        rest = [other for other in parent.elts if other is not call]
        return module.replace(parent, ast.unparse(type(parent)(rest)))
    return module.replace(call, '__import__("sqlalchemy").CheckConstraint("1 = 1")')


def _store_guards(module: Module, call: ast.Call) -> Iterator[Splice]:
    """`table.update({"key": key, "state": None}, state="done")`"""
    if len(call.args) != 1 or not isinstance(conditions := call.args[0], ast.Dict):
        return
    changed = {keyword.arg for keyword in call.keywords} - {"synchronize_session"}
    pairs = list(zip(conditions.keys, conditions.values, strict=True))
    for key, value in pairs if changed and len(pairs) > 1 else ():
        if isinstance(key, ast.Constant) and (key.value in changed or _is_constant(value)):
            rest = [pair for pair in pairs if pair[0] is not key]
            kept = ast.Dict([key for key, _ in rest], [value for _, value in rest])
            yield module.replace(conditions, ast.unparse(kept))


def _query_guards(module: Module, update: ast.Call) -> Iterator[Splice]:
    """`update(Row).where(...).values(...)`, and `query.filter(...).update(...)`"""
    conditions: list[Condition] = []
    changed: set[object] = set()
    for call in _chain(module, update):
        if called_name(call) in ("where", "filter", "filter_by"):
            conditions += _arguments(call)
        elif called_name(call) == "exclude":
            conditions.append(call)  # however many arguments it has, they are one condition
        elif called_name(call) in ("values", *UPDATES):
            changed |= {keyword.arg for keyword in call.keywords}
            keys = [key for one in call.args if isinstance(one, ast.Dict) for key in one.keys]
            changed |= {name for key in keys if key for name in _names(key)}
    for condition in conditions if len(conditions) > 1 else ():
        if any(_names(test) & changed or _tests_a_constant(test) for test in _tests(condition)):
            yield _without_condition(module, condition)


def _without_condition(module: Module, condition: Condition) -> Splice:
    parent = module.parents[condition]
    if isinstance(condition, ast.keyword):
        assert isinstance(parent, ast.Call)
        rest = [keyword for keyword in parent.keywords if keyword is not condition]
        return module.replace(parent, ast.unparse(ast.Call(parent.func, parent.args, rest)))
    if calls := _django_calls(condition):  # Django refuses a bare True
        return module.replace(condition, ast.unparse(ast.Call(calls[0].func, [], [])))
    in_operator = isinstance(parent, ast.BinOp)
    return module.replace(condition, '__import__("sqlalchemy").true()' if in_operator else "True")


def _chain(module: Module, call: ast.Call) -> list[ast.Call]:
    """Every call of the method chain that `call` is in."""
    node: ast.AST = call
    while isinstance(method := module.parents[node], ast.Attribute):
        node = module.parents[method]
        if not (isinstance(node, ast.Call) and node.func is method):
            node = method.value
            break
    calls = []
    while isinstance(node, ast.Call):
        calls.append(node)
        node = node.func.value if isinstance(node.func, ast.Attribute) else node.func
    return calls


def _arguments(call: ast.Call) -> list[Condition]:
    return [*(one for argument in call.args for one in _conjuncts(argument)), *call.keywords]


def _conjuncts(condition: ast.expr) -> list[Condition]:
    match condition:
        case ast.BinOp(left, ast.BitAnd(), right):
            return _conjuncts(left) + _conjuncts(right)
        case ast.Call() if called_name(condition) in ("and_", "Q"):
            return _arguments(condition)
    return [condition]


def _django_calls(condition: Condition) -> list[ast.Call]:
    """An `exclude(...)`, or each `Q(...)` in an expression such as `Q(...) | ~Q(...)`."""
    match condition:
        case ast.BinOp(left, _, right):
            return _django_calls(left) + _django_calls(right)
        case ast.UnaryOp(_, operand):
            return _django_calls(operand)
        case ast.Call() if called_name(condition) in ("exclude", "Q"):
            return [condition]
    return []


def _tests(condition: Condition) -> list[Condition]:
    """The comparisons that make up one condition."""
    inner = [one for call in _django_calls(condition) for one in _arguments(call)]
    return [test for one in inner for test in _tests(one)] or [condition]


def _names(node: Condition) -> set[object]:
    """The columns that a condition may name: as attributes, a string, or as in `due__lt=`."""
    if isinstance(node, ast.keyword):
        return {node.arg.partition("__")[0]} if node.arg else set()
    attributes = {one.attr for one in ast.walk(node) if isinstance(one, ast.Attribute)}
    return {node.value} if isinstance(node, ast.Constant) else set(attributes)


def _tests_a_constant(condition: Condition) -> bool:
    match condition:
        case ast.Compare(comparators=[value]) | ast.keyword(str(), value):
            return _is_constant(value)
        case ast.Call(args=[value]) if called_name(condition) in CONSTANT_TESTS:
            return _is_constant(value)
    return False


def _is_constant(node: ast.expr) -> bool:
    """A literal, a name such as `PENDING` or `State.PENDING`, or a list of those."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return all(map(_is_constant, node.elts))
    name = node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
    return isinstance(node, ast.Constant) or name.isupper()
