"""The harness against editing a file and starting pytest, and against mutmut, on one project.

Each contender is run as a user runs it, one process at a time, with bytecode caching on. The runs
are too long to interleave, so each is timed once, in CPU seconds, which a busy machine moves least.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.mutate_project import write_project
from benchmarks.timing import Figure, duration, speedup

SCRIPTS = Path(sys.executable).parent


def run(project: Path, program: str, *words: str, expect: int = 0) -> str:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "GITHUB_ACTIONS": ""}
    command = [SCRIPTS / program, *words]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    if done.returncode != expect:
        raise RuntimeError(f"{program} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def timed(action: Callable[[], object]) -> float:
    """User and system time, ours and that of every child that has ended."""
    before = sum(os.times()[:4])
    action()
    return sum(os.times()[:4]) - before


def edit_and_start_pytest(project: Path) -> None:
    for file in sorted(project.glob("mutation/*.toml")):
        bug = tomllib.loads(file.read_text())
        (edit,) = bug["edit"]
        source = project / edit["file"]
        original = source.read_text()
        source.write_text(original.replace(edit["find"], edit["replace"]))
        shutil.rmtree(source.parent / "__pycache__", ignore_errors=True)
        run(project, "pytest", "-q", *bug["red"], expect=1)
        source.write_text(original)


def mutmut_per_mutant(project: Path) -> float:
    """What each mutant after the first adds, once they are generated and their tests mapped."""

    def mutants(pattern: str) -> Callable[[], str]:
        return lambda: run(project, "mutmut", "run", "--max-children", "1", pattern)

    one = mutants("shop.billing_10.x_charge_0__mutmut_1")
    one()
    first, many = timed(one), timed(mutants("shop.billing_1?.x_charge_0__*"))
    return (many - first) / (run(project, "mutmut", "results", "--all", "true").count("killed") - 1)


def copy_and_remove(project: Path) -> None:
    shutil.rmtree(shutil.copytree(project, project.with_name("copied")))


def further_bug_with_a_conftest(folder: Path) -> float:
    """Most projects have one, and then each run has to start a pytest session of its own."""

    def cost(bugs: int) -> float:
        project = write_project(folder / f"conftest-{bugs}", bugs=bugs)
        (project / "tests" / "conftest.py").touch()
        return timed(lambda: run(project, "strictmocks", "mutate"))

    return (cost(100) - cost(20)) / 80


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        small = write_project(Path(folder, "small"), bugs=20)
        many = write_project(Path(folder, "many"), bugs=200)
        large = write_project(Path(folder, "large"), bugs=20, other_files=20_000)
        run(small, "pytest", "-q")
        loop = timed(lambda: edit_and_start_pytest(small))
        ours_20 = timed(lambda: run(small, "strictmocks", "mutate"))
        ours_200 = timed(lambda: run(many, "strictmocks", "mutate"))
        with_conftest = further_bug_with_a_conftest(Path(folder))
        mutant = mutmut_per_mutant(small)
        ours_large = timed(lambda: run(large, "strictmocks", "mutate"))
        one_copy = timed(lambda: copy_and_remove(large))
    further = (ours_200 - ours_20) / 180
    yield speedup("Each further bug, against edit and start", further, loop / 20, at_least=8)
    yield speedup("The same, with a conftest.py", with_conftest, loop / 20, at_least=8)
    yield speedup("Each further bug, against a mutmut mutant", further, mutant, at_least=2)
    yield speedup("20 bugs, against edit and start", ours_20, loop, at_least=4)
    detail = f"{duration(ours_200)} against {duration(ours_20)}"
    yield Figure("Cost of 200 bugs over 20", ours_200 / ours_20, at_most=10, detail=detail)
    extra = ours_large - ours_20
    detail = f"{duration(extra)} more for 20 bugs; one copy takes {duration(one_copy)}"
    yield Figure("Cost of 20,000 more files", extra / one_copy, "copies", at_most=3, detail=detail)
