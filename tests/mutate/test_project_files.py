import subprocess
from pathlib import Path

import pytest

from strictmocks.project_files import project_files


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def listed(directory):
    return [path.relative_to(directory).as_posix() for path in project_files(directory)]


def git(root, *words):
    subprocess.run(["git", *words], cwd=root, check=True, capture_output=True)


@pytest.fixture(params=["git", "no repository", "no git program"])
def root(request, tmp_path, monkeypatch):
    if request.param == "git":
        git(tmp_path, "init")
    if request.param == "no git program":
        monkeypatch.setenv("PATH", "")
    return tmp_path


def test_inner_ignore_files_overrule_outer_ones(root):
    write(root, {".gitignore": "\ufeff*.log\r\n/build/\r\n", "a/.gitignore": "!keep.log"})
    write(root, dict.fromkeys(["x.log", "a/keep.log", "a/y.log", "build/b", "a/build/é b"], ""))
    assert listed(root) == [".gitignore", "a/.gitignore", "a/build/é b", "a/keep.log"]


def test_the_ignore_files_of_parents_count(root):
    write(root, {".gitignore": "app/made.py", "app/made.py": "", "app/own.py": ""})
    assert listed(root / "app") == ["own.py"]


def test_an_ignored_directory_is_listed_when_asked_for(root):
    write(root, {".gitignore": "build", "build/deep/made.py": ""})
    assert listed(root / "build" / "deep") == ["made.py"]


def test_environments_and_node_modules_are_skipped(root):
    foreign = ["env/pyvenv.cfg", "env/lib/x.py", "c/conda-meta/h", "web/node_modules/x/i.js"]
    write(root, dict.fromkeys([*foreign, "__pycache__/a.pyc", "a.py"], ""))
    assert listed(root) == ["a.py"]


def test_symlinks_are_listed_and_not_followed(root):
    write(root, {"a/b.py": ""})
    (root / "loop").symlink_to(".")
    (root / "dangling").symlink_to("nowhere")
    assert listed(root) == ["a/b.py", "dangling", "loop"]


def test_paths_start_with_the_directory_as_given(root, monkeypatch):
    write(root, {"a/b.py": ""})
    monkeypatch.chdir(root)
    assert project_files(Path("a")) == [Path("a/b.py")]


def test_git_adds_tracked_but_ignored_files_and_nested_repositories(tmp_path):
    write(tmp_path, {".gitignore": "*.sql", "a.sql": "", "gone.py": "", "vendor/lib.py": ""})
    git(tmp_path, "init")
    git(tmp_path / "vendor", "init")
    git(tmp_path, "add", "--force", "a.sql", "gone.py")
    (tmp_path / "gone.py").unlink()
    assert listed(tmp_path) == [".gitignore", "a.sql", "vendor/lib.py"]
