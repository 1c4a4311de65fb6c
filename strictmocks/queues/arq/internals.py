"""The one file that imports arq, and says what strictmocks relies on beyond its public API.

A Worker takes jobs with `start_jobs`, keeps each in `tasks`, and looks its function up in
`functions`. Jobs, results and claims live under the key prefixes of `arq.constants`.
"""

from strictmocks.contract.extras import require

require("arq", extra="arq")

from arq import connections  # noqa: E402
from arq.connections import ArqRedis  # noqa: E402
from arq.constants import (  # noqa: E402
    default_queue_name,
    in_progress_key_prefix,
    job_key_prefix,
    result_key_prefix,
)
from arq.jobs import (  # noqa: E402
    DeserializationError,
    Job,
    JobResult,
    deserialize_job,
    deserialize_result,
    serialize_job,
)
from arq.worker import RetryJob, Worker, func, get_kwargs  # noqa: E402

__all__ = [
    "ArqRedis",
    "DeserializationError",
    "Job",
    "JobResult",
    "RetryJob",
    "Worker",
    "connections",
    "default_queue_name",
    "deserialize_job",
    "deserialize_result",
    "func",
    "get_kwargs",
    "in_progress_key_prefix",
    "job_key_prefix",
    "result_key_prefix",
    "serialize_job",
]
