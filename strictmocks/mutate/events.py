"""Reading the log that inside/probe.py writes during a run."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from strictmocks.mutate.verdicts import Outcome


@dataclass
class Events:
    tests: dict[str, Outcome] = field(default_factory=dict)
    uncollected: dict[str, Outcome] = field(default_factory=dict)
    #: Every test in the listed files, whether listed or not.
    found: list[str] = field(default_factory=list)
    #: Collected, and not yet torn down, in order.
    unfinished: dict[str, None] = field(default_factory=dict)
    #: The last event of a run that reached its end.
    finished: dict[str, Any] | None = None

    @property
    def complete(self) -> bool:
        return self.finished is not None and not self.unfinished


def read_events(file: Path) -> Events:
    events, torn_down = Events(), set()
    # What follows the last newline is a line that a killed process left half written.
    for event in map(json.loads, file.read_bytes().split(b"\n")[:-1]):
        match event["event"]:
            case "found":
                events.found = event["ids"]
            case "collected":
                events.unfinished |= dict.fromkeys(event["ids"])
            case "uncollected":
                events.uncollected[event["id"]] = _failure(event | {"broken": True})
            case "finished":
                events.finished = event
            case _:
                if outcome := _after_phase(events.tests.get(event["id"]), event):
                    events.tests[event["id"]] = outcome
                if event["when"] == "teardown":
                    torn_down.add(event["id"])
    events.unfinished = {test: None for test in events.unfinished if test not in torn_down}
    return events


def _failure(event: dict[str, Any]) -> Outcome:
    return Outcome("failed", event["error"] or event["output"], event["output"], event["broken"])


def _after_phase(so_far: Outcome | None, event: dict[str, Any]) -> Outcome | None:
    if so_far and so_far.status == "failed":
        if event["status"] != "failed":
            return so_far
        # The first failure says whether a check was reached; a later one may only follow from it.
        also = _failure(event)
        output = f"{so_far.output}\n{also.output}"
        return Outcome("failed", so_far.error + also.error, output, so_far.broken)
    if event["status"] == "failed":
        return _failure(event)
    if event["status"] == "skipped":
        return Outcome("skipped")
    return Outcome("passed") if event["status"] == "passed" and event["when"] == "call" else so_far
