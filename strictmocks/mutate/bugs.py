"""Known bugs, and the TOML files that hold them (format 1)."""

import difflib
import json
import re
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strictmocks.contract.errors import UsageError

FOLDER = "mutation"
FORMAT = 1
MAX_BYTES = 1_000_000
#: Where pytest looks for its settings.
CONFIG_FILES = ["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"]
CONFIG_FILES += ["pyproject.toml", "tox.ini", "setup.cfg", "setup.py"]


@dataclass(frozen=True)
class Edit:
    file: str
    find: str
    replace: str


@dataclass(frozen=True)
class Bug:
    id: str
    title: str
    edits: tuple[Edit, ...]
    red: tuple[str, ...] = ()
    green: tuple[str, ...] = ()
    fails_with: str | None = None
    #: Made by `--auto`: it has no file, and one red test out of `red` is enough.
    generated: bool = False

    @property
    def tests(self) -> tuple[str, ...]:
        return self.red + self.green

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.id}.toml"


def find_project(start: Path) -> Path:
    """The nearest folder at or above `start`, in its repository, with bug files.

    Before there are any, it is the nearest with settings or a folder of tests; else `start`.
    """
    folders = []
    for folder in [start, *start.parents]:
        if _bug_files(folder):
            return folder
        folders.append(folder)
        if (folder / ".git").exists():
            return next(filter(_looks_like_a_root, folders), start)
    return start  # with no repository to bound it, a guess could take in the home folder


def _looks_like_a_root(folder: Path) -> bool:
    return any((folder / name).exists() for name in [*CONFIG_FILES, "tests", "test"])


def load_bugs(project: Path, names: Sequence[str] = ()) -> list[Bug]:
    """The bugs with these ids, files or folders, in order of id. By default, all but subfolders."""
    files = _bug_files(project)
    wanted = {one for name in names for one in _ids_named(name, project, files)}
    ids = sorted(wanted or files.keys() - set_aside(project))
    if not ids:
        raise UsageError(
            f"no bug files in {project / FOLDER}, so nothing was proved."
            " Write one with `strictmocks record NAME`, or try `strictmocks mutate --auto PATH`."
        )
    return [read_bug(files[one], one) for one in ids]


def set_aside(project: Path) -> set[str]:
    """The bugs in subfolders, which run only when named: they may need another environment."""
    return {name for name in _bug_files(project) if "/" in name}


def _ids_named(name: str, project: Path, ids: Collection[str]) -> list[str]:
    path, folder = Path(name).resolve(), (project / FOLDER).resolve()
    key = path.relative_to(folder) if path.is_relative_to(folder) else Path(name)
    stem = key.as_posix().removesuffix(".toml")
    if stem in ids:
        return [stem]
    if inside := [one for one in ids if Path(one).is_relative_to(key)]:
        return inside
    raise UsageError(f"no bug named {name!r} in {project / FOLDER}{_hint(stem, ids)}")


def read_bug(file: Path, name: str) -> Bug:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError("it is over 1 MB; shorten each `find` to the lines that change")
        return _parse(name, tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise UsageError(f"{FOLDER}/{name}.toml: it is not saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{FOLDER}/{name}.toml: it is not valid TOML: {error}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{FOLDER}/{name}.toml: {error}") from None


def to_toml(bug: Bug) -> str:
    lines = [f"title = {_string(bug.title)}", "red = ["]
    lines += [*(f"  {_string(test)}," for test in bug.red), "]"]
    for edit in bug.edits:
        lines += ["", "[[edit]]", *(f"{key} = {_string(text)}" for key, text in vars(edit).items())]
    return "\n".join(lines) + "\n"


def _string(text: str) -> str:
    """Code goes in literal strings where TOML allows, so that it reads as it does in its file."""
    if "\n" in text and "'''" not in text and not re.search(r"[\0-\b\v-\x1f\x7f]|'\Z", text):
        return f"'''\n{text}'''"
    if re.search(r'["\\]', text) and not re.search(r"[\0-\x1f\x7f']", text):
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _bug_files(project: Path) -> dict[str, Path]:
    # Editors and macOS leave hidden companions beside a file.
    folder = project / FOLDER
    files = folder.rglob("[!.]*.toml")
    return {file.relative_to(folder).as_posix().removesuffix(".toml"): file for file in files}


def _parse(name: str, table: dict[str, Any]) -> Bug:
    if (version := table.get("format", FORMAT)) != FORMAT:
        raise ValueError(f"it is in format {version!r}, and this strictmocks reads format {FORMAT}")
    _check_keys(table, ["title", "red", "edit"], ["green", "fails_with", "format"])
    edits = table["edit"]
    if not (edits and isinstance(edits, list) and all(isinstance(one, dict) for one in edits)):
        raise ValueError("`edit` must be one or more [[edit]] tables")
    red, green = _tests(table, "red"), _tests(table, "green")
    if not red:
        raise ValueError("`red` is empty: list the tests that must fail")
    for test in sorted(set(red) & set(green)):
        raise ValueError(f"{test} is in both `red` and `green`")
    title = _text(table, "title")
    return Bug(name, title, tuple(map(_edit, edits)), red, green, _pattern(table))


def _edit(table: dict[str, Any]) -> Edit:
    _check_keys(table, ["file", "find", "replace"], [], " in [[edit]]")
    find, replace = (_text(table, key).replace("\r\n", "\n") for key in ("find", "replace"))
    if not find:
        raise ValueError("`find` is empty")
    return Edit(_text(table, "file").replace("\\", "/"), find, replace)


def _pattern(table: dict[str, Any]) -> str | None:
    if "fails_with" not in table:
        return None
    try:
        pattern = re.compile(_text(table, "fails_with"))
    except re.error as error:
        raise ValueError(f"`fails_with` is not a regular expression: {error}") from None
    if pattern.search(""):
        raise ValueError("`fails_with` matches every failure; name the error, or leave the key out")
    return pattern.pattern


def _tests(table: dict[str, Any], key: str) -> tuple[str, ...]:
    tests = table.get(key, [])
    if not (isinstance(tests, list) and all(isinstance(test, str) for test in tests)):
        raise ValueError(f'`{key}` must be a list of test ids, such as ["tests/test_a.py::test_b"]')
    return tuple(dict.fromkeys(map(_test_id, tests)))


def _test_id(text: str) -> str:
    file, separator, name = text.partition("::")
    path = Path(file.replace("\\", "/"))
    if path.anchor or ".." in path.parts or not path.parts:
        raise ValueError(f"the test {text!r} is not at a path inside the project")
    return path.as_posix() + separator + name


def _text(table: dict[str, Any], key: str) -> str:
    if not isinstance(value := table[key], str):
        raise ValueError(f"`{key}` must be a string, not {value!r}")
    return value


def _check_keys(
    table: dict[str, Any], required: list[str], optional: list[str], where: str = ""
) -> None:
    for key in table:
        if key not in required + optional:
            hint = _hint(key, required + optional)
            if where and key in ("red", "green", "fails_with", "title"):
                hint = "; move it above the first [[edit]]"
            raise ValueError(f"unknown key `{key}`{where}{hint}")
    for key in required:
        if key not in table:
            raise ValueError(f"`{key}` is missing{where}")


def _hint(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""
