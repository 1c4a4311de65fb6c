"""Copies of the example application, with a known bug put back."""

import shutil
from pathlib import Path

from strictmocks.mutate.bugs import load_bugs

ROOT = Path(__file__).parents[2]


def copy_example(folder, letter=None):
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=lambda *_: ["__pycache__"])
    if letter:
        (file,) = (ROOT / "mutation").glob(f"{letter}-*.toml")
        for edit in load_bugs(ROOT, [file.stem])[0].edits:
            source = (folder / edit.file).read_text()
            assert source.count(edit.find) == 1
            (folder / edit.file).write_text(source.replace(edit.find, edit.replace))
    return folder / "examples"
