"""The smallest whole-line edits that turn one text into another."""

import difflib
import re
from collections import deque
from typing import NamedTuple

from strictmocks.mutate.bugs import Edit


class Hunk(NamedTuple):
    """Lines `start:end` of the old text become lines `new_start:new_end` of the new one."""

    start: int
    end: int
    new_start: int
    new_end: int

    def grown(self, up: int, down: int) -> "Hunk":
        return Hunk(self.start - up, self.end + down, self.new_start - up, self.new_end + down)

    def through(self, later: "Hunk") -> "Hunk":
        return Hunk(self.start, later.end, self.new_start, later.new_end)


def minimal_edits(file: str, old: str, new: str) -> list[Edit]:
    """Each `find` takes in neighbouring lines until it occurs once in `old`, and none overlap."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))

    def is_anchor(hunk: Hunk) -> bool:
        find = "".join(before[hunk.start : hunk.end])
        return bool(find.strip()) and old.find(find) == old.rfind(find)

    opcodes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    waiting = deque(Hunk(*lines) for tag, *lines in opcodes if tag != "equal")
    done: list[Hunk] = []
    while waiting:
        hunk = waiting.popleft()
        while not is_anchor(hunk):
            up = int(hunk.start > (done[-1].end if done else 0))
            down = int(hunk.end < (waiting[0].start if waiting else len(before)))
            if up or down:
                steps = [hunk.grown(up, 0), hunk.grown(0, down)]
                hunk = next(filter(is_anchor, steps), hunk.grown(up, down))
            elif done:
                hunk = done.pop().through(hunk)
            elif waiting:
                hunk = hunk.through(waiting.popleft())
            else:
                break  # the whole file, which is blank
        done.append(hunk)
    return [
        _edit(file, old, before[hunk.start : hunk.end], after[hunk.new_start : hunk.new_end])
        for hunk in done
    ]


def _edit(file: str, old: str, found: list[str], replacement: list[str]) -> Edit:
    """Indentation and the newline are left off a one-line edit, which then survives a move."""
    find, replace = "".join(found), "".join(replacement)
    if len(found) == len(replacement) == 1 and (short := find.strip()):
        lead, _, trail = find.partition(short)
        middle = replace.removeprefix(lead).removesuffix(trail)
        if lead + middle + trail == replace and old.find(short) == old.rfind(short):
            return Edit(file, short, middle)
    return Edit(file, find, replace)
