"""One line for each bug, then the diff and the cause for each one not caught, then a tally."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from strictmocks.mutate.edits import Plan
from strictmocks.mutate.reports import summary as words
from strictmocks.mutate.reports.summary import Summary, printable
from strictmocks.mutate.trials import Result

DIFF_STYLES = {"header": "dim", "added": "green", "removed": "red", "context": ""}
OUTPUT_LINES = 25


class Terminal:
    def __init__(self) -> None:
        self._console = Console(soft_wrap=True)

    def say(self, *parts: str | tuple[str, str]) -> None:
        """Print plain or (text, style) parts. None of it is read as markup."""
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        encoding = sys.stdout.encoding or "utf-8"
        line = Text()
        for text, style in styled:
            line.append(
                printable(text).encode(encoding, "backslashreplace").decode(encoding), style
            )
        line.rstrip()
        self._console.print(line)

    @contextmanager
    def progress(self, plans: Sequence[Plan]) -> Iterator[Callable[[Result], None]]:
        """Gives the function to call with each result."""
        width = max((len(plan.bug.id) for plan in plans), default=0)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        hidden = not self._console.is_terminal
        with Progress(*columns, console=self._console, transient=True, disable=hidden) as bar:
            task = bar.add_task("", total=len(plans))

            def show(result: Result) -> None:
                verdict = (
                    f"{result.judgement.verdict:<13}",
                    "green" if result.caught else "bold red",
                )
                self.say(verdict, f"{result.plan.bug.id:<{width}}  ", words.red_count(result))
                bar.advance(task)

            yield show

    def explain(self, result: Result) -> None:
        bug, judgement = result.plan.bug, result.judgement
        self.say()
        self.say((f"{judgement.verdict}: ", "bold red"), (bug.id, "bold"), f": {bug.title}")
        self.diff(result.diff)
        for line in judgement.output.splitlines()[-OUTPUT_LINES:]:
            self.say((f"  | {line}", "dim"))
        for line in words.explanation(result).split("\n"):
            self.say(f"  {line}")

    def diff(self, diff: str) -> None:
        for line in diff.split("\n") if diff else ():
            self.say((f"  {line}", DIFF_STYLES[words.diff_line_kind(line)]))

    def conclude(self, summary: Summary) -> None:
        for result in summary.missed:
            self.explain(result)
        if summary.unproven is not None:
            self.say()
            self.say(
                (f"{words.plural(len(summary.unproven), 'test')} that no bug turns red", "bold")
            )
            for test in summary.unproven:
                self.say(f"  {test}")
        self.say()
        self.say((summary.tally, "bold red" if summary.missed else "bold green"))
