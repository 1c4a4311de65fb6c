"""From source paths to bugs, each listing the tests that reach it."""

import ast
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate.auto.claims import claim_mutations
from strictmocks.mutate.auto.enqueues import enqueue_mutations
from strictmocks.mutate.auto.module import Module, Mutation, Splice
from strictmocks.mutate.auto.sql import sql_mutations
from strictmocks.mutate.bugs import Bug
from strictmocks.mutate.edits import Change, Plan, Source, is_test_file, plan_changes
from strictmocks.mutate.processes import check_stop
from strictmocks.mutate.trials import Options, open_bench
from strictmocks.mutate.verdicts import Judgement, Verdict
from strictmocks.project_files import project_files

TITLES = {
    "colon-id": "The job id has a colon, which the queue refuses",
    "integer-id": "The job id is an integer, which the queue refuses",
    "fixed-id": "Every job gets the same id, so one hides the next",
    "dropped-id": "The job id is gone, so a repeat is enqueued twice",
    "swallowed-enqueue": "An error from the enqueue is swallowed",
    "removed-enqueue": "The job is never enqueued",
    "missing-await": "The enqueue is never awaited",
    "removed-unique": "The unique index is gone",
    "removed-condition": "The claim no longer checks its condition",
}
OPT_OUT = "# pragma: no mutate"
UNREACHED = Judgement(Verdict.NOT_LOADED, "No passing test reaches this line.")


@dataclass(frozen=True)
class Target:
    """A file in which there is something to break."""

    file: str
    source: Source
    module: Module
    mutations: list[Mutation]


def find_mutations(module: Module) -> list[Mutation]:
    def is_wanted(mutation: Mutation) -> bool:
        start, end = module.span(mutation.site)
        first, last = min(start, mutation.splice.start), max(end, mutation.splice.end)
        lines = module.lines[
            module.text.count("\n", 0, first) : module.text.count("\n", 0, last) + 1
        ]
        return not any(OPT_OUT in line for line in lines)

    found = [*enqueue_mutations(module), *claim_mutations(module), *sql_mutations(module)]
    return sorted(filter(is_wanted, found), key=lambda mutation: module.span(mutation.site))


def generate_plans(paths: Sequence[Path], options: Options) -> list[Plan]:
    targets = list(_targets(paths, options.project))
    if not targets:
        where = ", ".join(map(str, paths))
        raise UsageError(
            f"no enqueue call, claim or unique index in {where}, so nothing was proved"
        )
    sites = dict.fromkeys(mutation.site for target in targets for mutation in target.mutations)
    numbers = {site: str(number) for number, site in enumerate(sites)}
    with open_bench(options) as bench:
        baseline = bench.baseline({target.file: _marked(target, numbers) for target in targets})
        reached: dict[str, set[str]] = {number: set() for number in numbers.values()}
        for number, _, test in (note.partition(" ") for note in bench.runner.notes("reached")):
            reached[number].add(test)
    if left_out := [*baseline.uncollected, *baseline.having("failed")]:
        _warn(f"left out, because they fail without any bug: {', '.join(left_out)}")
    plans, passing = [], baseline.having("passed")
    for target in targets:
        for name, mutation in _named(target):
            tests = reached[numbers[mutation.site]]
            if tests and ("" in tests or _outlives_a_test(target.module, mutation)):
                tests = set(passing)
            plans.append(_plan(target, name, mutation, [test for test in passing if test in tests]))
    return plans


def _warn(text: str) -> None:
    print(f"strictmocks: {text}", file=sys.stderr)


def _targets(paths: Sequence[Path], project: Path) -> Iterator[Target]:
    for file in sorted({file for path in paths for file in _source_files(path, project)}):
        check_stop()
        try:
            source = Source.read(project / file)
            module = Module(source.text)
        except (SyntaxError, ValueError, RecursionError) as error:
            _warn(f"left out {file}, which cannot be parsed: {error}")
            continue
        if mutations := find_mutations(module):
            yield Target(file, source, module, mutations)


def _source_files(path: Path, project: Path) -> list[str]:
    real = path.resolve()
    if not (real.exists() and real.is_relative_to(project)):
        raise UsageError(f"--auto {path}: there is no such path inside the project, {project}")
    if real.is_file():
        return [real.relative_to(project).as_posix()]
    files = [file for file in project_files(real) if file.suffix == ".py" and not file.is_symlink()]
    names = (file.relative_to(project).as_posix() for file in files)
    return [name for name in names if not is_test_file(name)]


def _marked(target: Target, numbers: dict[ast.expr, str]) -> bytes:
    """The file, with each site noting the test that evaluates it."""
    splices = []
    # Outer sites first, so that those which start together nest properly.
    spans = {mutation.site: target.module.span(mutation.site) for mutation in target.mutations}
    for site, (start, end) in sorted(spans.items(), key=lambda item: -item[1][1]):
        mark = f'(__import__("_strictmocks_reach").reach("{numbers[site]}") or '
        splices += [Splice(start, start, mark), Splice(end, end, ")")]
    return target.source.encode(target.module.spliced(*splices))


def _outlives_a_test(module: Module, mutation: Mutation) -> bool:
    """A schema, or a value made at import, is evaluated once and then serves every test."""
    functions = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    in_function = any(isinstance(one, functions) for one in module.ancestors(mutation.site))
    return mutation.kind == "removed-unique" or not in_function


def _named(target: Target) -> Iterator[tuple[str, Mutation]]:
    seen: Counter[str] = Counter()
    for mutation in target.mutations:
        name = f"{target.file}:{mutation.site.lineno}:{mutation.kind}"
        seen[name] += 1
        yield name + (f"-{seen[name]}" if seen[name] > 1 else ""), mutation


def _plan(target: Target, name: str, mutation: Mutation, tests: list[str]) -> Plan:
    bug = Bug(name, TITLES[mutation.kind], (), tuple(tests), generated=True)

    def change(splice: Splice) -> Change:
        return Change(target.file, target.source, target.module.spliced(splice))

    plan = plan_changes(bug, [change(mutation.splice)])
    if mutation.placebo:
        plan = replace(plan, placebo=change(mutation.placebo))
    return plan if tests or plan.problem else replace(plan, problem=UNREACHED)
