"""What strictmocks needs to know about a queue library. Everything else is shared."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from strictmocks.contract.callsite import CallSite
from strictmocks.server.patches import Diversion

UNNAMED = "unnamed-"  # and a number, for a queue that shares its jobs with none

ADAPTERS: dict[str, "Library"] = {}


class Address(NamedTuple):
    kind: str  # the library's name
    name: str
    prefix: str = ""
    db: int = 0

    @property
    def library(self) -> "Library":
        return ADAPTERS[self.kind]


@dataclass(slots=True, eq=False)
class JobRecord:
    """One job as it was added. Any other attribute is that of the library's own job."""

    id: str | None
    name: str
    data: Any
    opts: dict[str, Any]
    address: Address
    site: CallSite
    reason: str = ""  # why it was dropped
    delivered: Any = None  # the job as a worker last had it, for when it has been removed

    def __repr__(self) -> str:
        return f"<{self.name!r} id={self.id!r} data={self.data!r} opts={self.opts!r}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.address.library.job_of(self), name)


class Batch(ABC):
    """One enqueue call that has passed the rules."""

    jobs: list[JobRecord]
    runs_jobs = False  # the call runs the user's code, so it must not hold the lock

    @abstractmethod
    async def store(self, send: Callable[..., Awaitable[Any]]) -> Any:
        """Make the real call through `send`, and tell the journal what became of each job."""


class Method(NamedTuple):
    """A method of the library's queue, which a spy stands in front of."""

    library: "Library"
    name: str
    real: Callable[..., Any]
    plan: Callable[..., Batch] | None = None  # given (site, queue, *args, **kwargs); may raise


class Attempt(NamedTuple):
    """One delivery of one job."""

    job: Any
    outcome: Literal["completed", "failed", "retried"]
    error: BaseException | None = None


class Runner(ABC):
    """The library's real worker, made to take one job at a time."""

    address: Address

    async def start(self) -> None:  # noqa: B027 - optional
        pass

    async def stop(self) -> None:  # noqa: B027 - optional
        pass

    @abstractmethod
    async def run_next(self) -> Attempt | None:
        """Deliver the next job that is ready, if there is one."""

    @abstractmethod
    async def finish(self, job_id: str, result: object, error: Exception | None) -> Attempt:
        """Deliver this job now, with this outcome and no retry."""

    @abstractmethod
    def next_due(self) -> float | None:
        """In how many seconds another job will be ready, if any will."""


class Library(ABC):
    name: str
    is_async: bool
    queue_class: type
    methods: Mapping[str, Method]
    id_option: str
    option_names: Collection[str]  # those that `assert_enqueued` can match
    dedupe_errors: tuple[type[Exception], ...] = ()  # raised for the caller to catch

    @abstractmethod
    def is_internal(self, module: str) -> bool:
        """Whether a call from this module is the library's own, and not the application's."""

    @abstractmethod
    def address(self, queue: Any) -> Address: ...

    @abstractmethod
    def open(self, address: Address) -> Any:
        """A strict queue at this address."""

    @abstractmethod
    def job_of(self, record: JobRecord) -> Any: ...

    @abstractmethod
    def runner(self, queue: Any, processor: Any, opts: Mapping[str, Any]) -> Runner: ...

    @abstractmethod
    def diversions(self) -> list[Diversion]:
        """What a Broker patches besides the queue's methods: constructors and workers."""

    def twin(self, queue: Any) -> Any:
        """A strict queue that does what this one of the application's would."""
        return self.open(self.address(queue))

    def is_in_process(self, queue: Any) -> bool:
        """Whether this plain queue was built on the client of a strict one."""
        return False

    def settings_of(self, queue: Any) -> dict[str, Any]:
        """What another object needs to read this queue's jobs, such as its serializer."""
        return {}

    def is_named(self, job: JobRecord, name: Any) -> bool:
        """Whether `name`, as a test gives it, is this job's."""
        return bool(name == job.name)
