"""The labelled snippets in tests/lint/snippets, which are model-labelled.

`=== NAME` starts one, `--- PATH` starts another of its files, and a comment of `<- RULE` marks
each line that must be reported.
"""

import re
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent.parent / "lint" / "snippets"
FIRST_FILE = {"python": "main.py", "typescript": "main.ts"}


class Snippet(NamedTuple):
    name: str
    files: dict[str, str]

    @property
    def expected(self):
        return [
            (Path(path).name, number, marker[1])
            for path, text in self.files.items()
            for number, line in enumerate(text.splitlines(), 1)
            if (marker := re.search(r" <- ([\w-]+)$", line))
        ]

    def write(self, folder):
        for name, text in self.files.items():
            path = (folder / "service" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")


def snippets(kind):
    """The "good" or the "bad" ones, in both languages."""
    found = []
    for language, first in FIRST_FILE.items():
        text = (FOLDER / f"{kind}-{language}.txt").read_text(encoding="utf-8")
        for section in re.split(r"^=== ", text, flags=re.MULTILINE)[1:]:
            name, _, body = section.partition("\n")
            parts = [first, *re.split(r"^--- (.*)\n", body, flags=re.MULTILINE)]
            files = dict(zip(parts[::2], parts[1::2], strict=True))
            found.append(Snippet(f"{language}: {name}", files))
    return found
