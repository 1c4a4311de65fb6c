"""Finding the calls to a helper, so that its parameters can be followed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from strictmocks.lint import model as m
from strictmocks.lint import values as v
from strictmocks.lint.evaluate import Evaluator
from strictmocks.lint.index import Index
from strictmocks.lint.project import Project

T = TypeVar("T")

_MOST_HELPERS = 3  # between an id and its enqueue
_MOST_VISITS = 8  # to one call, for one enqueue: paths through helpers multiply


class Callers:
    def __init__(self, project: Project, index: Index) -> None:
        self._project = project
        self._calls: defaultdict[m.Expr, list[m.Call]] = defaultdict(list)
        self._searched: defaultdict[str, set[Path]] = defaultdict(set)
        self._asked: set[m.Function] = set()
        self._index = index

    def in_each_context(self, judge: Callable[[Evaluator], Iterable[T]]) -> Iterator[T]:
        """Judge once for each chain of calls that gives the parameters that `judge` looks at."""
        pending: list[dict[m.Function, m.Call]] = [{}]
        visits: Counter[m.Call] = Counter()
        while pending:
            assumed = pending.pop()
            view = Evaluator(self._project, assumed)
            verdicts = list(judge(view))
            wanted = view.wanted if len(assumed) < _MOST_HELPERS else {}
            function = next(filter(self.of, wanted), None)
            calls = [c for c in self.of(function) if visits[c] < _MOST_VISITS] if function else []
            if function and calls:
                visits.update(calls)
                pending += ({**assumed, function: call} for call in reversed(calls))
            else:
                yield from verdicts

    def of(self, function: m.Function) -> list[m.Call]:
        if function.name and function not in self._asked:
            self._asked.add(function)
            self._search(function)
        return self._calls[function]

    def _search(self, function: m.Function) -> None:
        name, home = function.name, function.module.path
        # A name may be as common as `send`, so a caller must import it, its class or its file.
        stem = home.parent.name if home.stem in ("__init__", "index") else home.name.split(".")[0]
        aliases = function.owner.name if function.owner else name, stem
        files = self._index.users(name, home, aliases) - self._searched[name]
        self._searched[name] |= files
        for path in sorted(files):
            if (module := self._project.module(path)) is None:
                continue
            module.lower_uses_of(name)
            for call in module.calls[name]:
                view = Evaluator(self._project, {})
                for callee in view.values(call.callee, view.top):
                    if isinstance(callee, v.Bound):
                        self._calls[callee.expr].append(call)
                    elif isinstance(callee, v.Instance) and callee.of.constructor:
                        self._calls[callee.of.constructor].append(call)
