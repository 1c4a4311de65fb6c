"""The catalogue of rules. The checks themselves live with the feature that they guard."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from strictmocks.contract.errors import UsageError

__tracebackhide__ = True


class Rule(NamedTuple):
    name: str
    timing: str
    fires_when: str
    why: str


RAISES, AT_THE_END, LINT = "raises", "at the end", "lint only"

_CATALOGUE = (
    Rule(
        "colon-id",
        RAISES,
        "A job id has a colon and not exactly three parts.",
        "Node's BullMQ refuses it, though the Python client does not: every add fails once a Node"
        " service builds the same id. RQ refuses any colon.",
    ),
    Rule(
        "integer-id",
        RAISES,
        "A job id reads as an integer in JavaScript.",
        "Node's BullMQ refuses it. The Python client accepts it, and it then collides with the"
        " queue's automatic ids.",
    ),
    Rule(
        "queue-name",
        RAISES,
        "A queue's name is empty or has a colon.",
        "Node's BullMQ refuses it, so no Node worker or dashboard can open the queue.",
    ),
    Rule(
        "node-option",
        RAISES,
        "Node's BullMQ refuses an option's value.",
        "The Python client does not check it, so the same job works or fails by who adds it.",
    ),
    Rule(
        "id-type",
        RAISES,
        "A job id is neither a string nor None.",
        "Node's BullMQ refuses it. With the Python client, a long integer id loses its payload.",
    ),
    Rule(
        "reserved-id",
        RAISES,
        "A job id collides with BullMQ's own keys or markers, or has a colon inside a flow.",
        "A job is stored under the key PREFIX:QUEUE:ID, so such an id loses the job or breaks the"
        " queue for other jobs.",
    ),
    Rule(
        "bad-option",
        RAISES,
        "An option's value breaks the worker or loses the job.",
        "The add succeeds, and the damage shows later, in another process.",
    ),
    Rule(
        "unknown-option",
        RAISES,
        "The installed client would ignore an option.",
        "A misspelt option raises nothing and does nothing.",
    ),
    Rule(
        "swallowed-error",
        AT_THE_END,
        "A real constructor or add raised, and the code under test hid it.",
        "In production the same call fails every time, and nobody is told.",
    ),
    Rule(
        "retained-id",
        AT_THE_END,
        "An add was dropped by a job that has failed, or has completed with another payload.",
        "A finished job keeps its id until it is removed, so a retry succeeds and never runs.",
    ),
    Rule(
        "overwritten-job",
        AT_THE_END,
        "One job replaced another's payload.",
        "The first payload never runs, and the second may run twice.",
    ),
    Rule(
        "not-awaited",
        AT_THE_END,
        "A queue call or an async check was never awaited.",
        "Calling a coroutine function does nothing until the result is awaited.",
    ),
    Rule(
        "unused-fault",
        AT_THE_END,
        "A fault that the test asked for never took effect.",
        "The test passed without meeting the failure that it was written for.",
    ),
    Rule(
        "key-mismatch",
        AT_THE_END,
        "A lookup could never see the row that a unique index guards.",
        "The lookup says that the row is new, the index says that it is not, and the code acts on"
        " the wrong answer.",
    ),
    Rule(
        "lost-transaction",
        AT_THE_END,
        "A commit discarded earlier writes, because a violation was swallowed.",
        "PostgreSQL turns the commit of a failed transaction into a rollback, with no error.",
    ),
    Rule(
        "swallowed-enqueue",
        LINT,
        "A handler around an enqueue only logs, passes or returns.",
        "When the enqueue fails, the job is lost and the caller carries on.",
    ),
)

RULES = {rule.name: rule for rule in _CATALOGUE}
GROUPS = {"node-only": ("colon-id", "integer-id", "queue-name", "node-option")}


def expand(names: Iterable[str]) -> frozenset[str]:
    """The rules that these rule and group names stand for."""
    if isinstance(names, str):
        raise UsageError(f"give rule names as a list, as in [{names!r}]")
    rules: set[str] = set()
    for name in names:
        if name not in RULES and name not in GROUPS:
            hint = did_you_mean(str(name), [*RULES, *GROUPS]) or " `strictmocks rules` lists them."
            raise UsageError(f"unknown rule {name!r}.{hint}")
        rules.update(GROUPS.get(name, (name,)))
    return frozenset(rules)


def closest(word: str, choices: Collection[str], *, cutoff: float = 0.7) -> str | None:
    """The choice that `word` most likely misspells, whatever its case and separators."""
    import difflib  # not at the top: every pytest run imports this module

    spellings = {_squash(choice): choice for choice in choices}
    matches = difflib.get_close_matches(_squash(word), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def did_you_mean(word: str, choices: Collection[str]) -> str:
    """A sentence to append to a message, or nothing."""
    match = closest(word, choices)
    return "" if match is None else f" Did you mean {match!r}?"


def _squash(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")
