"""What a pytest run pays for having the plugin installed and not using it."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Figure

# A whole run varies by more than the cost in question, so the run times itself, in CPU seconds.
TIMED_RUN = """
import sys, time, pytest
pytest.main(["-q", "-p", "no:strictmocks", "--collect-only"])
started = time.process_time()
pytest.main(["-q", *sys.argv[1:]])
print("spent", time.process_time() - started)
"""
INI = "[pytest]\nasyncio_default_fixture_loop_scope = function"


def measure() -> Iterator[Figure]:
    for count, at_most in ((1, 10), (1000, None)):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_it.py").write_text(
                f"import pytest\n@pytest.mark.parametrize('n', range({count}))\ndef test(n): pass"
            )
            Path(folder, "pytest.ini").write_text(INI)
            pairs = [(spent(folder), spent(folder, "-p", "no:strictmocks")) for _ in range(15)]
        installed, absent = (min(seconds) * 1000 for seconds in zip(*pairs, strict=True))
        name = f"Added to a run of {count:,} empty test{'s' * (count > 1)}"
        detail = f"{installed:.1f} ms against {absent:.1f} ms"
        yield Figure(name, installed - absent, "ms", at_most=at_most, detail=detail)


def spent(folder: str, *args: str) -> float:
    """-E, so that bytecode is cached as it is by default."""
    output = subprocess.check_output(
        [sys.executable, "-E", "-c", TIMED_RUN, *args], cwd=folder, text=True
    )
    return float(re.findall(r"spent (\S+)", output)[0])
