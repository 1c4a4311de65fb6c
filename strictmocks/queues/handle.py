"""What a test can ask of a queue of any library."""

from typing import Any

from strictmocks.queues.adapter import Address, JobRecord, Library
from strictmocks.queues.journal import Fault, Journal
from strictmocks.queues.matching import ANYTHING, Pattern, explain_count, explain_elsewhere

__tracebackhide__ = True


class QueueHandle:
    @property
    def enqueued(self) -> list[JobRecord]:
        """Every add that was stored, in order, whatever has become of the job since."""
        return self._own(self._journal().stored)

    @property
    def dropped(self) -> list[JobRecord]:
        """Every add that was dropped as a duplicate, in order. Each has a `reason`."""
        return self._own(self._journal().dropped)

    def assert_enqueued(
        self, name: Any = ANYTHING, data: Any = ANYTHING, *, times: int | None = None, **opts: Any
    ) -> JobRecord:
        """Return the first stored job that matches: there must be one, or exactly `times`.

        Dicts match partially, at any depth. For RQ and arq, `data` is the job's keyword arguments,
        or a tuple of its positional ones.
        """
        pattern, found = self._find(name, data, opts)
        if len(found) != times if times is not None else not found:
            wanted = "at least 1" if times is None else f"exactly {times}"
            others = (job for job in self._journal().stored if not self._covers(job.address))
            text = explain_count(pattern, wanted, self.enqueued, self.dropped)
            raise AssertionError("\n".join([text, *explain_elsewhere(pattern, others)]))
        return found[0] if found else None  # type: ignore[return-value]  # only for times=0

    def assert_not_enqueued(self, name: Any = ANYTHING, data: Any = ANYTHING, **opts: Any) -> None:
        """No stored job matches. With no arguments, nothing at all was enqueued."""
        pattern, found = self._find(name, data, opts)
        if found:
            raise AssertionError(explain_count(pattern, "no", self.enqueued, ()))

    def fail_next_add(self, error: Exception | type[Exception] | None = None) -> None:
        """The next add raises `error`, or redis.ConnectionError, and stores nothing."""
        self._journal().arm("fail_next_add", Fault("before add", self._covers, error))

    def lose_next_reply(self, error: Exception | type[Exception] | None = None) -> None:
        """The next add is stored, and then raises `error`, or redis.ConnectionError."""
        self._journal().arm("lose_next_reply", Fault("after add", self._covers, error))

    def stall_next_job(self) -> None:
        """The next job runs, its worker stalls before it can report, and the queue recovers it."""
        self._journal().arm("stall_next_job", Fault("job", self._covers))

    def _find(self, name: Any, data: Any, opts: dict[str, Any]) -> tuple[Pattern, list[JobRecord]]:
        pattern = Pattern(name, data, opts)
        if opts:
            pattern.check_options({key for lib in self._libraries() for key in lib.option_names})
        return pattern, [job for job in self.enqueued if pattern.matches(job)]

    def _own(self, jobs: list[JobRecord]) -> list[JobRecord]:
        return [job for job in jobs if self._covers(job.address)]

    def _journal(self) -> Journal:
        raise NotImplementedError

    def _covers(self, address: Address) -> bool:
        raise NotImplementedError

    def _libraries(self) -> list[Library]:
        raise NotImplementedError
