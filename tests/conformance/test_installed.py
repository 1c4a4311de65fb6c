"""Built as a wheel, or installed from a git URL, it works outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TEST = """
import asyncio

async def notify(queue):
    try:
        await queue.add("push", {}, {"jobId": "a:1"})
    except Exception:
        pass

def test_good(strict_queue):
    asyncio.run(strict_queue.add("push", {}))

def test_bad(strict_queue):
    asyncio.run(notify(strict_queue))
"""


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_once_installed(tmp_path, source):
    uv, programs = (sys.executable, "-m", "uv"), tmp_path / "venv/bin"
    location = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*uv, "build", "--out-dir", tmp_path, ROOT, check=True)
        location = next(tmp_path.glob("*.whl")).as_uri()
    run(*uv, "venv", "--python", sys.executable, programs.parent, check=True)
    requirement = f"strictmocks[bullmq] @ {location}"
    run(*uv, "pip", "install", "--python", programs / "python", requirement, check=True)
    (tmp_path / "test_app.py").write_text(TEST)

    report = run(programs / "pytest", cwd=tmp_path).stdout
    assert "1 failed, 1 passed" in report
    assert "at test_app.py:6 in notify" in report
    assert run(programs / "strictmocks", "rules", cwd=tmp_path).stdout.startswith("colon-id")
    assert list(programs.parent.glob("lib/*/site-packages/strictmocks/py.typed"))
