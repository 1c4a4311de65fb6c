"""Reports for programs: JSON and JUnit XML."""

import json
from xml.etree import ElementTree

from strictmocks.mutate.reports.summary import Summary, explanation, place, printable
from strictmocks.mutate.trials import Result


def as_json(summary: Summary) -> str:
    report = {"version": 1, "bugs": [_bug(result) for result in summary.results]}
    if summary.unproven is not None:
        report["unproven"] = summary.unproven
    return json.dumps(report, indent=2) + "\n"


def _bug(result: Result) -> dict[str, object]:
    file, line = place(result)
    return {
        "id": result.plan.bug.id,
        "verdict": result.judgement.verdict,
        "red": result.red,
        "title": result.plan.bug.title,
        "tests": result.tests,
        "cause": result.judgement.cause,
        "output": result.judgement.output,
        "file": file,
        "line": line,
        "diff": result.diff,
        "seconds": round(result.seconds, 3),
    }


def as_junit(summary: Summary) -> str:
    root = ElementTree.Element("testsuites")
    suite = _element(
        root,
        "testsuite",
        name="known bugs",
        tests=str(len(summary.results)),
        failures=str(len(summary.missed)),
        errors="0",
        skipped="0",
        time=f"{summary.seconds:.3f}",
    )
    for result in summary.results:
        bug, judgement = result.plan.bug, result.judgement
        seconds = f"{result.seconds:.3f}"
        case = _element(suite, "testcase", classname="mutation", name=bug.id, time=seconds)
        if not result.caught:
            message = f"{judgement.verdict}: {bug.title}"
            failure = _element(case, "failure", type=judgement.verdict, message=message)
            parts = [explanation(result), result.diff, judgement.output]
            failure.text = printable("\n\n".join(filter(None, parts)))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _element(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    safe = {name: printable(str(value)) for name, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, safe)
