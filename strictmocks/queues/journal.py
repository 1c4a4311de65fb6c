"""What became of every add on one backend, and the faults that wait for the next ones."""

import textwrap
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from strictmocks.contract import scopes
from strictmocks.contract.callsite import call_site
from strictmocks.contract.enforce import check_at_end, report
from strictmocks.contract.violations import Breach
from strictmocks.queues.adapter import Address, JobRecord
from strictmocks.server.backend import LOCK, Backend
from strictmocks.server.current import current_backend

Moment = Literal["before add", "after add", "job"]

_MOST_LISTED = 10


class Fault(NamedTuple):
    moment: Moment
    covers: Callable[[Address], bool]
    error: Exception | type[Exception] | None = None


class Holder(NamedTuple):
    """The job that already has an id."""

    state: str  # "completed", "failed", or the library's word for an unfinished one
    name: str
    data: object
    same_payload: bool
    kept_by: str = ""  # the option that keeps it once it has finished
    ways_out: str = ""

    @classmethod
    def of(cls, earlier: JobRecord, job: JobRecord, state: str) -> "Holder":
        """A job of the same bulk or pipeline."""
        old, new = ((each.name, each.data, each.opts.get("args")) for each in (earlier, job))
        return cls(state, earlier.name, earlier.opts.get("args") or earlier.data, old == new)


class Journal:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.test = scopes.running_test()
        self.stored: list[JobRecord] = []
        self.dropped: list[JobRecord] = []
        self.known: dict[Address, dict[str, Any]] = {}  # the queues met, and their settings
        self.used: set[Address] = set()  # those of them that were added to
        self.faults: list[Fault] = []
        self._by_id: dict[str | None, list[JobRecord]] = {}  # filled only as far as it is asked
        self._indexed = 0
        self._remarks: dict[str, list[Callable[[], str]]] = {}
        self._remarks_for: scopes.Scope | None = None

    def reset(self) -> None:
        if not self.backend.closed:
            self.backend.reset()
            self.stored, self.dropped, self._by_id, self._indexed = [], [], {}, 0

    def meet(self, address: Address, queue: object) -> None:
        if address not in self.known:
            self.known[address] = address.library.settings_of(queue)

    def is_over_but(self, test: scopes.Scope | None) -> bool:
        """Whether the backend has closed while the test that opened it still runs."""
        return self.backend.closed and test in (self.test, None)

    def arm(self, label: str, fault: Fault) -> None:
        def check() -> None:
            if any(armed is fault for armed in self.faults):
                self.faults.remove(fault)
                detail = "No job reached this queue afterwards, so the test met no fault."
                fix = "arm it before the call, on the queue that the application uses."
                report(Breach("unused-fault", f"{label}() never took effect", detail, fix), site)

        site = call_site()
        self.faults.append(fault)
        check_at_end(check)

    def latest(self, job_id: str | None, address: Address | None = None) -> JobRecord | None:
        """The last add that was stored under this id, in this queue or in any."""
        with LOCK:
            for job in self.stored[self._indexed :]:
                self._by_id.setdefault(job.id, []).append(job)
                self._indexed += 1
        jobs = reversed(self._by_id.get(job_id, ()))
        return next((job for job in jobs if address in (None, job.address)), None)

    def take_fault(self, moment: Moment, address: Address) -> Fault | None:
        with LOCK:
            for fault in self.faults:
                if fault.moment == moment and fault.covers(address):
                    self.faults.remove(fault)
                    return fault
        return None

    def drop(self, job: JobRecord, reason: str) -> None:
        job.reason = reason
        self.dropped.append(job)
        self.remark("Adds dropped as duplicates", lambda: f"{job!r} at {job.site}: {job.reason}")

    def remark(self, heading: str, entry: Callable[[], str]) -> None:
        """For the report of the running test, should it fail."""
        if (test := scopes.running_test()) is not self._remarks_for:
            self._remarks_for, self._remarks = test, {}
        if test and heading not in self._remarks:
            entries = self._remarks[heading] = []
            test.remarks.append(lambda: _listing(heading, entries))
        self._remarks.get(heading, []).append(entry)

    def drop_duplicate(self, job: JobRecord, holder: Holder) -> None:
        """The `retained-id` rule: a finished job that swallows new work is no dedupe."""
        holding = f"the id {job.id!r} is held by the {holder.state} job {holder.name!r}"
        self.drop(job, holding)
        if holder.state in ("completed", "failed"):
            job.reason += f", which is kept because {holder.kept_by}. Ways out: {holder.ways_out}"
        if holder.state == "failed" or (holder.state == "completed" and not holder.same_payload):
            detail = (
                f"That job had the data {holder.data!r}, and is kept because {holder.kept_by}.\n"
                f"The add raised nothing, and its data {job.data!r} will never run."
            )
            message = f"An add to {job.address.name!r} was dropped: {holding}"
            report(Breach("retained-id", message, detail, holder.ways_out), job.site)

    def overwrite(self, job: JobRecord, holder: Holder) -> None:
        """The `overwritten-job` rule."""
        if not holder.same_payload:
            message = f"The {holder.state} job {job.id!r} in {job.address.name!r} was overwritten"
            detail = (
                f"It was {holder.name!r} with the data {holder.data!r}, which will never run.\n"
                f"It is now {job.name!r} with the data {job.data!r}, which may run twice."
            )
            report(Breach("overwritten-job", message, detail, holder.ways_out), job.site)


def current_journal() -> Journal:
    return current_backend().companion(Journal)


def _listing(heading: str, entries: list[Callable[[], str]]) -> str:
    lines = [textwrap.indent(entry(), "  ") for entry in entries[:_MOST_LISTED]]
    return "\n".join([f"{heading} ({len(entries)}):", *lines])
