"""Job ids that every queue library accepts. Standard library only, for use in applications."""

import re
from datetime import date
from enum import Enum
from uuid import UUID

from strictmocks.queues.bullmq.id_rules import check_job_id

Part = str | int | UUID | Enum | date

# A UUID or a date keeps its hyphens: it is read as one part wherever a part begins.
_KEPT_WHOLE = re.compile(
    r"(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\d)(?=-|\Z)", re.ASCII
)


def job_id(label: Part, *parts: Part) -> str:
    """Join a label and parts with hyphens: `job_id("answer-notify", 123) == "answer-notify-123"`.

    Under one label, different parts never give the same id, since a collision silently drops a job.
    Whatever is not an ASCII letter or digit is escaped, so "a:b" becomes "a_3Ab". A part counts by
    its text, so 7 and "7" are the same part.
    """
    tail = ""
    for part in reversed(parts):
        text = _text(part)
        if not _KEPT_WHOLE.fullmatch(text):
            text = re.sub(r"[^A-Za-z0-9]", lambda match: _escape(match[0]), text)
            if _KEPT_WHOLE.match(text + tail):  # several parts that together look like one
                text = _escape(text[0]) + text[1:]
        tail = f"-{text}{tail}"
    built = re.sub(r"[^A-Za-z0-9_-]", lambda match: _escape(match[0]), _text(label)) + tail
    for breach in check_job_id(built):
        raise ValueError(f"{built!r} cannot be a job id ({breach.rule}): give a label and a part")
    return built


def _text(part: object) -> str:
    if isinstance(part, Enum):
        return _text(part.value if isinstance(part.value, str | int) else part.name)
    if part is None or part == "":
        raise ValueError(f"a part of a job id is {part!r}, so unrelated jobs would share the id")
    if isinstance(part, bool) or not isinstance(part, Part):
        raise TypeError(f"a part of a job id must be a str, int, UUID, enum or date, not {part!r}")
    return part.isoformat() if isinstance(part, date) else str(part)


def _escape(character: str) -> str:
    return "".join(f"_{byte:02X}" for byte in character.encode(errors="surrogatepass"))
