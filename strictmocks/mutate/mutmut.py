"""mutmut, through its command line only: `run`, `results`, `show` and `apply`."""

import re
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.contract.extras import require
from strictmocks.mutate.processes import has_ended, supervise


def folders(project: Path) -> list[Path]:
    """Where mutmut keeps its copy of the project and its results."""
    return [file.parent for file in project.glob("*/mutmut-stats.json")]


def run(project: Path, words: list[str]) -> None:
    """Run the mutants, with mutmut's own progress on show."""
    command = [*_command(), "run", *words]
    with subprocess.Popen(command, cwd=project, start_new_session=True) as process:
        supervise(process.pid, partial(has_ended, process), None)
    if code := process.returncode:
        raise UsageError(f"`mutmut run` failed with exit code {code}, so there is no score")


def results(project: Path) -> dict[str, str]:
    """Each mutant's status, in mutmut's words."""
    listing = _output(project, "results", "--all", "true")
    return dict(re.findall(r"^ +(\S+__mutmut_\d+): (.+)$", listing, re.MULTILINE))


def show(project: Path, mutant: str) -> str:
    """The mutant's diff, which is against its function alone."""
    _, found, rest = _output(project, "show", mutant).partition("\n--- ")
    return (found + rest).strip()


def apply(project: Path, mutant: str) -> str:
    """Write the mutant into its source file, and name that file."""
    file = show(project, mutant).partition("\n")[0].removeprefix("--- ")
    if not (project / file).resolve().is_relative_to(project):
        raise UsageError(f"mutmut would write {mutant} to {file}, which is outside the copy")
    _output(project, "apply", mutant)
    return Path(file).as_posix()


def _command() -> list[str]:
    if find_spec("mutmut") is None:
        require("mutmut", extra="mutmut")
    # What its script does, which may not be on PATH. mutmut warns against `python -m mutmut`.
    return [sys.executable, "-P", "-X", "utf8", "-c", "from mutmut.__main__ import cli; cli()"]


def _output(project: Path, *words: str) -> str:
    command = [*_command(), *words]
    done = subprocess.run(command, cwd=project, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        reason = (done.stderr or done.stdout).strip().rpartition("\n")[2]
        raise UsageError(f"`mutmut {' '.join(words)}` failed: {reason}")
    return done.stdout
