"""What one run leaves behind must not decide the next."""

import os
import shutil
import sys

import pytest

from strictmocks.mutate import watch
from strictmocks.mutate.workspace import workspace
from support.projects import Project


def verdict_on_a_harmless_edit(tmp_path, body, *words):
    test = f"import os, pathlib, subprocess, calc\n\ndef test_double():\n    {body}"
    project = Project.calc(tmp_path, {"test_calc.py": test, "data/rows": ""})
    project.bug("a", replace="2 * n")
    return project.mutate(*words, OUTSIDE=str(tmp_path / "outside")).verdicts["a"]


def test_a_test_that_spoils_a_file_of_the_project_is_not_a_catch(tmp_path):
    body = "rows = open('data/rows', 'a'); assert not rows.tell(); rows.write('1'); rows.close()"
    assert verdict_on_a_harmless_edit(tmp_path, body) == "survived"


@pytest.mark.parametrize("words", [[], ["--fresh"]])
def test_a_test_that_spoils_a_shared_database_is_not_a_catch(tmp_path, words):
    body = "os.mkdir(os.environ['OUTSIDE'])"
    assert verdict_on_a_harmless_edit(tmp_path, body, *words) == "baseline-red"


def test_a_test_that_fails_only_from_cold_is_not_a_catch(tmp_path):
    body = "p = pathlib.Path(os.environ['OUTSIDE']); warm = p.exists(); p.touch(); assert warm"
    assert verdict_on_a_harmless_edit(tmp_path, body, "--fresh") == "baseline-red"


def test_a_daemon_and_the_hash_seed_do_not_tell_two_runs_apart(tmp_path, monkeypatch):
    """A daemon that outlived its run would serve the next one the wrong code."""
    test = """
        import fcntl, os, subprocess
        from calc import double

        def test_double():
            with open(os.environ["PORT"], "a") as port:
                fcntl.flock(port, fcntl.LOCK_EX | fcntl.LOCK_NB)
                print(hash("text"), file=port)
                subprocess.Popen(["sleep", "60"], stdout=port, start_new_session=True)
            assert double(3) == 6
    """
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    project, port = Project.calc(tmp_path, {"test_calc.py": test}), tmp_path / "port"
    project.bug("a", fails_with="9 == 6")
    project.bug("b", replace="2 * n")
    assert project.mutate(PORT=str(port)).verdicts == {"a": "caught", "b": "survived"}
    assert len(set(port.read_text().split())) == 1


def swap_for_a_spoiled_copy(folder):
    shutil.copytree(folder.rename(folder.with_name("old")), folder)
    (folder / "b/file").write_text("spoiled")


SPOILERS = {
    "write": lambda a: (a / "b/file").write_text("KEPT"),
    "chmod": lambda a: (a / "b/file").chmod(0o700),
    "remove": lambda a: (a / "b/file").unlink(),
    "add": lambda a: (a / "b/new/deep").mkdir(parents=True),
    "remove a folder": shutil.rmtree,
    "swap a folder": swap_for_a_spoiled_copy,
}


@pytest.mark.parametrize("watched", [sys.platform == "linux", False])
@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_the_copy_is_put_right(tmp_path, monkeypatch, spoil, watched):
    def state(root):
        return {
            path.relative_to(root): path.is_dir() or (path.read_text(), path.stat().st_mode)
            for path in root.rglob("*")
        }

    if not watched:
        monkeypatch.setattr(watch, "_inotify", lambda: None)
    project = Project(tmp_path, {"a/b/file": "kept"})
    with workspace(project.root) as space:
        for _ in range(2):
            spoil(space.copy / "a")
            space.refresh()
            assert state(space.copy) == state(project.root)


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_only_the_folders_that_a_run_touched_are_read_again(tmp_path, monkeypatch):
    project = Project(tmp_path, {"a/file": "", "b/file": ""})
    with workspace(project.root) as space, monkeypatch.context() as patch:
        read, scandir = [], os.scandir
        patch.setattr(os, "scandir", lambda path: read.append(path) or scandir(path))
        (space.copy / "a/file").write_text("spoiled")
        space.refresh()
        space.refresh()
    assert read == [space.copy / "a"]
