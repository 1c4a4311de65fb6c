"""The fork server: a pytest that has started, and imported the libraries, once for many runs.

It reads one JSON line for each order. To `{module: rewritten}` it imports those modules and says
what it now holds. To `null` it forks a run, and answers with the pid and then the exit code.
"""

import atexit
import gc
import importlib
import inspect
import json
import os
import sys
import threading
import warnings
from contextlib import suppress
from typing import Any

variables_read: set[str] = set()


class WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
    def __getitem__(self, name: str) -> Any:
        variables_read.add(name)
        return super().__getitem__(name)


def preload(modules: dict[str, bool]) -> dict[str, Any]:
    import pytest

    plain = type(os.environ)
    os.environ.__class__ = WatchedEnvironment
    with warnings.catch_warnings(action="ignore"):
        rewritten = {name for name, is_rewritten in modules.items() if is_rewritten}
        pytest.register_assert_rewrite(*rewritten - sys.modules.keys())
        for name in modules:
            # One that cannot be imported this early is imported by each run, as usual.
            with suppress(Exception, SystemExit):
                importlib.import_module(name)
        # Each failure's traceback would otherwise fill inspect's table of every module's real path.
        inspect.getmodule(compile("", "nowhere.py", "exec"))
    os.environ.__class__ = plain
    loaded = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    files = (vars(module).get("__file__") for module in loaded)
    return {
        "files": [file for file in files if isinstance(file, str)],
        "variables": sorted(variables_read),
        "threads": threading.active_count(),
    }


def serve(orders_fd: int, answers_fd: int, preloaded: set[str]) -> None:
    """Returns only in a forked child, which goes on to be an ordinary pytest run."""
    with open(orders_fd, "rb") as orders, open(answers_fd, "wb", buffering=0) as answers:

        def answer(value: object) -> None:
            answers.write(json.dumps(value).encode() + b"\n")

        for line in orders:
            if (modules := json.loads(line)) is not None:
                answer(preload(modules))
                preloaded.update(sys.modules)
                continue
            flush()
            with warnings.catch_warnings(action="ignore"):
                child = os.fork()
            if not child:
                os.setpgid(0, 0)
                gc.freeze()  # or its collections would copy every page of the server
                gc.enable()
                sys.dont_write_bytecode = False  # the copy's files are compiled once, not per run
                return
            with suppress(OSError):
                os.setpgid(child, child)
            answer(child)
            answer(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def main() -> None:
    code = [1]
    # Registered first, so it runs after every other handler, and skips only the slow teardown.
    atexit.register(lambda: os._exit(code[0]))
    atexit.register(flush)
    gc.disable()  # the server only imports, which makes much to scan and little to free
    import pytest

    orders, answers, stage, *words = sys.argv[1:]
    sys.argv[1:] = words
    probe = importlib.import_module("_strictmocks_probe")
    probe.pauses[stage] = lambda: serve(int(orders), int(answers), probe.preloaded)
    code[0] = pytest.main(words, [importlib.import_module("_strictmocks_shortcuts")])


if __name__ == "__main__":
    main()
