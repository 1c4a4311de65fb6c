"""Read-only questions to git."""

import os
import subprocess
from pathlib import Path

from strictmocks.contract.errors import UsageError


def git(folder: Path, *words: str) -> bytes:
    command = ["git", "--no-optional-locks", *words]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("git is not installed") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UsageError(f"git {words[0]} failed in {folder}: {reason}")
    return done.stdout


def repository_of(project: Path) -> Path:
    """The top of the repository that tracks `project`; without one, `project` itself."""
    try:
        if not (project / ".git").exists() and git(project, "ls-files"):
            return Path(os.fsdecode(git(project, "rev-parse", "--show-toplevel").rstrip(b"\n")))
    except UsageError:
        pass
    return project
