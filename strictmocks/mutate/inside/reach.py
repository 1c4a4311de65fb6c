"""Called from marked copies of source files, to log which test reaches which site."""

import os
from pathlib import Path

log = os.open(Path(__file__).with_name("reached"), os.O_WRONLY | os.O_APPEND)
seen: set[bytes] = set()


def reach(site: str) -> None:
    entry = os.fsencode(f"{site} {os.environ.get('STRICTMOCKS_TEST', '')}\0")
    if entry not in seen:
        seen.add(entry)
        os.write(log, entry)
