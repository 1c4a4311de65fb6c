"""What RQ asks of a job id. It raises these itself, so only lint and the audit use them."""

import re
from collections.abc import Iterator

from strictmocks.contract.violations import Breach

_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]+")


def check_job_id(job_id: object) -> Iterator[Breach]:
    detail = f"The job id is {job_id!r}. RQ refuses this, so nothing is queued."
    fix = 'build it with hyphens, as job_id("label", value) does.'
    if job_id is None:
        return
    if not isinstance(job_id, str):
        yield Breach("id-type", f"Job ID must be a string, not {type(job_id)}", detail, fix)
    elif not _LEGAL_ID.fullmatch(job_id):
        message = "Job ID must only contain letters, numbers, underscores and dashes"
        yield Breach("colon-id" if ":" in job_id else "bad-option", message, detail, fix)
