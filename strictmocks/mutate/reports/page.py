"""One self-contained HTML page: the bug-by-test matrix, and each bug's diff."""

import html
from collections.abc import Sequence
from pathlib import Path

from strictmocks.mutate.reports import summary as words
from strictmocks.mutate.reports.summary import Summary
from strictmocks.mutate.trials import Result

CELLS = {
    "failed": '<td class="red" title="red">●</td>',
    "passed": '<td class="green" title="green">○</td>',
    "skipped": '<td title="skipped">-</td>',
}
#: A matrix grows with bugs times tests, so a large one is cut into blocks of this many bugs.
COLUMNS = 30


def escape(text: str) -> str:
    return html.escape(words.printable(text))


def as_html(summary: Summary) -> str:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    results = sorted(summary.results, key=lambda result: result.caught)
    starts = range(0, len(results), COLUMNS)
    matrices = "".join(_matrix(results[start : start + COLUMNS], start) for start in starts)
    bugs = "".join(
        f'<section id="bug-{index}">{details(result)}</section>\n'
        for index, result in enumerate(results)
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Known bugs: {summary.tally}</title>
<style>{style}</style>
<h1>Known bugs</h1>
<p class="tally {"missed" if summary.missed else "caught"}">{summary.tally}</p>
<h2>Bugs by test</h2>
<p class="key"><span class="red">●</span> went red with the bug in
<span class="green">○</span> stayed green. An empty cell was not run.</p>
{matrices}
<h2>Bugs</h2>
{bugs}{tests_list(summary)}
</html>
"""


def details(result: Result) -> str:
    bug, judgement = result.plan.bug, result.judgement
    heading = (
        f'<b class="{_kind(result)}">{judgement.verdict}</b> <code>{escape(bug.id)}</code>'
        f" {escape(bug.title)} <small>{words.red_count(result)}</small>"
    )
    diff = "\n".join(
        f'<span class="{words.diff_line_kind(line)}">{escape(line)}</span>'
        for line in result.diff.split("\n")
        if line
    )
    cause = "" if result.caught else escape(words.explanation(result))
    blocks = {"cause": cause, "diff": diff, "output": escape(judgement.output)}
    body = "".join(f'<pre class="{kind}">{text}</pre>' for kind, text in blocks.items() if text)
    return (
        f"<details{'' if result.caught else ' open'}><summary>{heading}</summary>{body}</details>"
    )


def tests_list(summary: Summary) -> str:
    if summary.unproven is None:
        return ""
    items = "".join(f"<li><code>{escape(test)}</code></li>" for test in summary.unproven)
    count = words.plural(len(summary.unproven), "test")
    return f"<h2>{count} that no bug turns red</h2><ul>{items}</ul>"


def _kind(result: Result) -> str:
    return "caught" if result.caught else "missed"


def _matrix(results: Sequence[Result], first: int) -> str:
    heads = "".join(
        f'<th scope="col"><a class="{_kind(result)}" href="#bug-{index}">'
        f"{escape(result.plan.bug.id)}</a></th>"
        for index, result in enumerate(results, first)
    )
    rows = "".join(
        f'<tr><th scope="row">{escape(test)}</th>'
        + "".join(CELLS.get(result.tests.get(test, ""), "<td></td>") for result in results)
        + "</tr>\n"
        for test in sorted({test for result in results for test in result.tests})
    )
    table = f"<table><thead><tr><td></td>{heads}</tr></thead><tbody>{rows}</tbody></table>"
    return f'<div class="matrix">{table}</div>'
