"""Unique indexes and claims, as written in SQL strings. claims.py says what a claim is."""

import ast
import re
from collections.abc import Iterator

from strictmocks.mutate.auto.module import Module, Mutation, Splice
from strictmocks.mutate.edits import occurrences

FLAGS = re.IGNORECASE | re.DOTALL
SCHEMA = re.compile(
    r"\b(?:(?:CREATE|ALTER)\s+(?:\w+\s+)?TABLE|CREATE(?=\s+UNIQUE\s+INDEX))\b[^;]*", FLAGS
)
UNIQUE = re.compile(
    r"\bUNIQUE\b(?:\s+NULLS(?:\s+NOT)?\s+DISTINCT)?(\s*\([^()]*\))?"
    # Its options go with it, or they would be a syntax error.
    r"(?:\s+(?:(?:INCLUDE|WITH)\s*\([^()]*\)|(?:NOT\s+)?DEFERRABLE"
    r"|(?:ON\s+CONFLICT|INITIALLY|USING\s+INDEX(?:\s+TABLESPACE)?)\s+\w+))*",
    FLAGS,
)
UPDATE = re.compile(r"\bUPDATE\s+(?:[^\s;]+\s+){0,3}?SET\b[^;]*", FLAGS)
CLAUSE = re.compile(r"[()]|\b(?:WHERE|AND|OR|BETWEEN|RETURNING|ORDER\s+BY|LIMIT)\b|\Z", FLAGS)
CONSTANT_TEST = re.compile(r"\bIS\b|[=<>]\s*(?:'|\d|TRUE\b|FALSE\b)|\bIN\s*\(\s*'", FLAGS)


def sql_mutations(module: Module) -> Iterator[Mutation]:
    for node, parent in module.parents.items():
        is_whole = not isinstance(parent, ast.JoinedStr | ast.FormattedValue | ast.Expr)
        if is_whole and isinstance(node, ast.Constant | ast.JoinedStr):
            sql = _text(node)
            code = _without_prose(sql)
            found = [("removed-unique", splice) for splice in _indexes(code)]
            found += [("removed-condition", splice) for splice in _guards(code, sql)]
            for kind, splice in found:
                if in_source := _in_source(module, node, sql, splice):
                    yield Mutation(kind, node, in_source)


def _text(node: ast.expr) -> str:
    match node:
        case ast.JoinedStr(values):
            return "".join(map(_text, values))
        case ast.FormattedValue(value):
            return f"{{{ast.unparse(value)}}}"
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _without_prose(sql: str) -> str:
    """Blank out comments and the insides of quotes, leaving everything else where it is."""

    def blank(match: re.Match[str]) -> str:
        return f"'{' ' * (len(match[0]) - 2)}'" if match[0][0] == "'" else " " * len(match[0])

    return re.sub(r"'[^']*'|--[^\n]*|/\*.*?\*/", blank, sql, flags=re.DOTALL)


def _indexes(code: str) -> Iterator[Splice]:
    for statement in SCHEMA.finditer(code):
        for unique in UNIQUE.finditer(code, *statement.span()):
            named = re.search(r"CONSTRAINT\s+\S+\s+\Z", code[: unique.start()][-200:], FLAGS)
            yield Splice(*unique.span(), "CHECK (1 = 1)" if unique[1] or named else "")


def _guards(code: str, sql: str) -> Iterator[Splice]:
    for statement in UPDATE.finditer(code):
        spans = _conditions(code, *statement.span())
        assignments = code[statement.start() : spans[0][0]] if spans else ""
        changed = set(re.findall(r'(?:\bset|,)\s*"?(\w+)"?\s*=', assignments.lower()))
        for start, end in spans if len(spans) > 1 else ():
            condition = re.split(r"\bselect\b", code[start:end].lower())[0]
            if changed & set(re.findall(r"\w+", condition)) or CONSTANT_TEST.search(condition):
                # Made true instead of cut out, so that its bind parameters stay.
                yield Splice(start, end, f"({sql[start:end]} OR 1 = 1)")


def _conditions(code: str, start: int, end: int) -> list[tuple[int, int]]:
    """Where the conditions are that the statement's own WHERE joins with AND."""
    spans, depth, opened, in_between = [], 0, None, False
    for match in CLAUSE.finditer(code, start, end):
        word = match[0].upper()
        depth += (word == "(") - (word == ")")
        if depth > 0 or (word == ")" and depth == 0):
            continue
        if opened is None:
            opened = match.end() if word == "WHERE" and depth == 0 else None
        elif word == "OR":
            return []
        elif word == "BETWEEN" or (word == "AND" and in_between):
            in_between = word == "BETWEEN"
        else:
            text = code[opened : match.start()]
            spans.append((match.start() - len(text.lstrip()), opened + len(text.rstrip())))
            if word != "AND":
                break
            opened = match.end()
    return spans


def _in_source(module: Module, node: ast.expr, sql: str, splice: Splice) -> Splice | None:
    """Edit the literal in place. If escapes or joins are in the way, write it out again."""
    old = sql[splice.start : splice.end]
    in_value, in_source = occurrences(sql, old), occurrences(module.source(node), old)
    if len(in_value) == len(in_source):
        start = module.span(node)[0] + in_source[in_value.index(splice.start)]
        return Splice(start, start + len(old), splice.text)
    if isinstance(node, ast.Constant):
        return module.replace(node, repr(sql[: splice.start] + splice.text + sql[splice.end :]))
    return None
