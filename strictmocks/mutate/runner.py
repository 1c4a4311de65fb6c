"""Running pytest in a workspace: in a fresh process, or forked from a warm one."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from strictmocks.contract.errors import UsageError
from strictmocks.mutate.bugs import CONFIG_FILES
from strictmocks.mutate.events import Events, read_events
from strictmocks.mutate.forks import ForkServer
from strictmocks.mutate.processes import check_stop, end_strays, has_ended, running, supervise
from strictmocks.mutate.verdicts import Judgement, Run, Verdict
from strictmocks.mutate.workspace import Workspace

PYTEST_USAGE_ERROR = 4
OUTPUT_TAIL = 4000

Tests = Sequence[str] | None


class Runner:
    def __init__(self, space: Workspace, pytest_args: Sequence[str]) -> None:
        self.space = space
        self._args = [word.replace(f"{space.tree}/", f"{space.copy}/") for word in pytest_args]
        self._servers: dict[tuple[Path, str], ForkServer] = {}
        self._retired: set[Path] = set()
        self._cache = space.scratch / "cache"
        self._boot = space.scratch / "boot"
        self._boot.mkdir()
        inside = Path(__file__).with_name("inside")
        shutil.copy(inside / "redirect.py", self._boot / "sitecustomize.py")
        for name in ("probe", "forks", "shortcuts", "reach", "stand_in"):
            shutil.copy(inside / f"{name}.py", self._boot / f"_strictmocks_{name}.py")

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
        end_strays(self._boot)

    def run(
        self,
        tests: Tests,
        files: Mapping[str, bytes],
        limit: float | None,
        server: ForkServer | None = None,
    ) -> Run:
        """Run the listed tests, or with None the selected ones, while `files` are edited."""
        self._prepare(tests, list(files))
        self.space.refresh()
        started, earlier = time.monotonic(), running()
        with self.space.edited(files):
            code = server.run(limit) if server else self._run_fresh(tests, limit)
            end_strays(self._boot, spared=earlier)  # or a daemon would serve the next run too
        events = read_events(self._boot / "events")
        if server and events.finished:
            server.learn(events.finished["modules"], events.finished["variables"])
        if code == PYTEST_USAGE_ERROR and not (files or events.finished or server):
            raise UsageError(f"pytest refused to start:\n{self._output()}")
        return Run(
            events.tests,
            events.uncollected,
            None if events.complete else self._why_cut_short(events, code, limit),
            found=events.found,
            twins=self.notes("twins"),
            escapes=self.notes("escapes"),
            seconds=time.monotonic() - started,
        )

    def notes(self, kind: str) -> list[str]:
        """What the processes of the last run noted under this name."""
        return os.fsdecode((self._boot / kind).read_bytes()).split("\0")[:-1]

    def servers_for(self, tests: Sequence[str]) -> Iterator[ForkServer]:
        """The servers that can fork runs of these tests, quickest first, each started on demand."""
        home = self._config_home(tests)
        uses_xdist = any(word.startswith(("-n", "--numprocesses")) for word in self._args)
        if sys.platform != "linux" or uses_xdist or home in self._retired:
            return
        # A conftest.py may set up what one run uses up, so each run has to load it.
        for stage in ["early"] if self._may_have_conftest(tests) else ["late", "early"]:
            if (home, stage) not in self._servers:
                self._prepare(tests, [])
                self._servers[home, stage] = ForkServer(partial(self._start, tests), stage)
            yield self._servers[home, stage]

    def retire(self, tests: Sequence[str]) -> None:
        """Use fresh processes from now on, wherever these tests' servers would have served."""
        self._retired.add(self._config_home(tests))

    def _may_have_conftest(self, tests: Sequence[str]) -> bool:
        paths = [self.space.project / file for file in _files(tests)]
        folders = {folder for path in paths for folder in path.parents}
        return any(map(Path.is_dir, paths)) or any(
            (one / "conftest.py").exists() for one in folders
        )

    def _config_home(self, tests: Sequence[str]) -> Path:
        """Where pytest would first find settings. A server has read them, so each has its own."""
        common = Path(os.path.commonpath(_files(tests)))
        for folder in [common, *common.parents]:
            if any(os.path.lexists(self.space.project / folder / name) for name in CONFIG_FILES):
                return folder
        return Path()

    def _prepare(self, tests: Tests, edited: list[str]) -> None:
        check_stop()
        shutil.rmtree(self._cache, ignore_errors=True)
        project = self.space.project
        request = {"project": str(project), "tests": tests, "files": _files(tests)}
        paths = [self.space.tree, self.space.copy, *(project / file for file in edited)]
        contents = dict.fromkeys(["events", "output", "twins", "escapes", "reached"], b"")
        contents["request"] = json.dumps(request).encode()
        contents["redirect"] = b"\0".join(map(os.fsencode, paths))
        for name, data in contents.items():
            (self._boot / name).write_bytes(data)

    def _run_fresh(self, tests: Tests, limit: float | None) -> int | None:
        with self._start(tests, ["-m", "pytest"], ()) as process:
            in_time = supervise(process.pid, partial(has_ended, process), limit)
        return process.returncode if in_time else None

    def _start(
        self, tests: Tests, program: list[str], keep_open: tuple[int, ...]
    ) -> subprocess.Popen[bytes]:
        path = filter(None, [str(self._boot), os.environ.get("PYTHONPATH")])
        # In a hook, git's variables would point the tests' own git at the real repository.
        dropped = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GITHUB_STEP_SUMMARY")
        environment = {name: value for name, value in os.environ.items() if name not in dropped}
        environment |= {"PYTHONPATH": os.pathsep.join(path), "PWD": str(self.space.project)}
        environment.setdefault("PYTHONHASHSEED", "0")  # so that sets keep their order between runs
        options = ["-p", "_strictmocks_probe", "-o", f"cache_dir={self._cache}"]
        with (self._boot / "output").open("ab") as output:
            return subprocess.Popen(
                [sys.executable, *program, *options, *self._args, *_files(tests)],
                cwd=self.space.project,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=keep_open,
                start_new_session=True,
            )

    def _why_cut_short(self, events: Events, code: int | None, limit: float | None) -> Judgement:
        where = "".join(f" in {test}" for test in list(events.unfinished)[:1])
        if code is None:
            cause = f"pytest was stopped{where} after {limit:.3g} seconds."
            return Judgement(Verdict.TIMEOUT, cause, self._output())
        how = f"signal {-code}" if code < 0 else f"exit code {code}"
        return Judgement(Verdict.CRASHED, f"pytest ended early{where}, with {how}.", self._output())

    def _output(self) -> str:
        with (self._boot / "output").open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - OUTPUT_TAIL, 0))
            return file.read().decode(errors="replace").strip()


def _files(tests: Tests) -> list[str]:
    return list(dict.fromkeys(test.partition("::")[0] for test in tests or ()))
