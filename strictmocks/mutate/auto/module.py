"""A parsed source file, and the edits that operators propose for it."""

import ast
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Splice(NamedTuple):
    """Text to put in place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Mutation:
    kind: str
    #: The expression that a test has to evaluate, to meet this bug.
    site: ast.expr
    splice: Splice
    #: The same edit less the bug, if the edit could fail a test by itself.
    placebo: Splice | None = None


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(text)
        self.lines = text.split("\n")
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]
        self.parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        end = self._offset(node.end_lineno, node.end_col_offset)
        return self._offset(node.lineno, node.col_offset), end

    def source(self, node: ast.expr | ast.stmt) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def replace(self, node: ast.expr | ast.stmt, text: str) -> Splice:
        return Splice(*self.span(node), text)

    def spliced(self, *splices: Splice) -> str:
        parts, done = [], 0
        for start, end, text in sorted(splices, key=lambda splice: splice.start):
            parts += [self.text[done:start], text]
            done = end
        return "".join(parts) + self.text[done:]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def _offset(self, line: int, column: int) -> int:
        """ast counts columns in bytes."""
        return self._starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())


def called_name(node: ast.AST | None) -> str:
    """`where` for `query.where(...)`, `Index` for `Index(...)`, and nothing for other nodes."""
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name
    return ""
