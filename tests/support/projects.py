"""Small projects on disk, and the harness run against them."""

import contextlib
import io
import json
import os
import subprocess
import sys
import sysconfig
import textwrap
import venv
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from strictmocks.cli import main

# Third-party plugins would double the cost of each of the many runs of pytest.
QUIET = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "GITHUB_ACTIONS": "", "PYTEST_ADDOPTS": ""}
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]

CALC = "def double(n):\n    return n * 2\n"
TEST_CALC = "from calc import double\n\ndef test_double():\n    assert double(3) == 6\n"


@dataclass
class Ran:
    code: int
    out: str
    err: str
    report: dict

    @property
    def bugs(self):
        assert self.report, self.out + self.err
        return {bug["id"]: bug for bug in self.report["bugs"]}

    @property
    def verdicts(self):
        return {name: bug["verdict"] for name, bug in self.bugs.items()}


class Project:
    def __init__(self, base, files=None):
        """The project goes in a folder of `base`, which also takes its temporary files."""
        self.base = base.resolve()
        self.root = self.base / "my project"
        self.temp = self.base / "temp"
        self.temp.mkdir(parents=True)
        self.root.mkdir()
        self.python = None
        self.write(files or {})

    @classmethod
    def calc(cls, base, files=None):
        return cls(base, {"calc.py": CALC, "test_calc.py": TEST_CALC} | (files or {}))

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
            path.write_bytes(data)

    def bug(self, name, file="calc.py", find="n * 2", replace="n * 3", *, into="mutation", **keys):
        def lines(table):
            return [f"{key} = {json.dumps(value)}" for key, value in table.items()]

        head = {"title": f"About {name}", "red": ["test_calc.py::test_double"]} | keys
        edit = {"file": file, "find": find, "replace": replace}
        self.write({f"{into}/{name}.toml": "\n".join([*lines(head), "[[edit]]", *lines(edit)])})

    def git(self, *words):
        done = subprocess.run([*GIT, *words], cwd=self.root, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def commit(self, subject="Start"):
        self.git("init")
        self.git("add", "--all")
        self.git("commit", "--no-gpg-sign", "--message", subject)
        return self.git("rev-parse", "HEAD")

    def make_environment(self, folder):
        """A virtual environment that also sees this one's packages. Gives its site-packages."""
        venv.create(folder, symlinks=True)
        self.python = str(folder / "bin" / "python")
        site = next(folder.glob("lib/*/site-packages"))
        (site / "outer.pth").write_text(sysconfig.get_path("purelib"))
        return site

    def environment(self, **variables):
        return os.environ | QUIET | {"TMPDIR": str(self.temp)} | variables

    def run(self, *words, cwd=".", **variables):
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.chdir(self.root / cwd),
            mock.patch.dict(os.environ, self.environment(**variables)),
            mock.patch("tempfile.tempdir", str(self.temp)),
            mock.patch("sys.executable", self.python or sys.executable),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                code = main(words)
            except SystemExit as stop:
                code = stop.code
        return Ran(code, out.getvalue(), err.getvalue(), {})

    def mutate(self, *words, **keywords):
        file = self.base / "report.json"
        file.unlink(missing_ok=True)
        ran = self.run("mutate", "--json", str(file), *words, **keywords)
        ran.report = json.loads(file.read_bytes()) if file.exists() else {}
        return ran

    def snapshot(self):
        """Everything in the working tree, down to each file's bytes and time."""

        def state(path):
            if path.is_symlink():
                return path.readlink()
            return path.is_dir() or (path.read_bytes(), path.stat().st_mtime_ns)

        return {path: state(path) for path in self.root.rglob("*")}


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    return False
