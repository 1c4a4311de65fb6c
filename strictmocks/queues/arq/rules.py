"""What arq asks of an enqueue. Any text is a legal id, colons and digits included."""

from collections.abc import Iterable, Iterator

from strictmocks.contract.violations import Breach

OPTIONS = ("_job_id", "_queue_name", "_defer_until", "_defer_by", "_expires", "_job_try")


def check_job_id(job_id: object) -> Iterator[Breach]:
    # arq replaces a falsy id with a random one, and concatenates any other.
    if job_id and not isinstance(job_id, str):
        yield Breach(
            "id-type",
            f'can only concatenate str (not "{type(job_id).__name__}") to str',
            f"The job id is {job_id!r}. arq raises TypeError, so nothing is queued.",
            'pass job_id("label", value).',
        )


def check_keywords(names: Iterable[str]) -> Iterator[Breach]:
    """Options that lack their underscore. Pass only names that the job's function does not take."""
    for name in names:
        if f"_{name}" in OPTIONS:
            yield Breach(
                "unknown-option",
                f"Unknown option {name!r}. Did you mean '_{name}'?",
                "arq passes it to the job's function as an argument, which fails the job.",
                f"write _{name}=.",
            )
