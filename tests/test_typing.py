"""The public names pass mypy --strict in a user's code, and a mistake does not."""

import subprocess
import sys
from pathlib import Path

import strictmocks

USER_CODE = """
import strictmocks
from strictmocks import Broker, StrictArqRedis, StrictQueue, StrictRQQueue, job_id, strategies
from strictmocks import {everything}

async def test(queue: StrictQueue, rq: StrictRQQueue, arq: StrictArqRedis) -> None:
    await queue.add("job", {{}}, {{"jobId": job_id("job", 1)}})
    queue.add.assert_awaited_once_with("job", {{}})
    queue.add.side_effect = OSError
    name: str = queue.assert_enqueued("job", times=1, jobId="job-1").name
    count: int = len((await queue.work(print, skip_delays=True)).completed) + len(rq.work().failed)
    rq.enqueue.assert_called_once()
    arq.enqueue_job.assert_not_awaited()
    with Broker() as broker, strictmocks.expect("colon-id"), strictmocks.scope(allow=["id-type"]):
        broker.advance(minutes=1)
        broker.queue("mail").assert_not_enqueued()
    await strictmocks.assert_retryable(lambda: None, queue)
    strategies.valid_job_ids().map(str.upper)
    claims = strictmocks.Store().table("claims", columns=["key"], unique=[("key",)])
    changed: int = claims.update({{"key": "a"}}, key="b")

    job_id("job", None)  # mistake
    strictmocks.StrictQeue()  # mistake
    queue.assert_enqueued(times="1")  # mistake
"""


def test_a_users_code(tmp_path):
    code = USER_CODE.format(everything=", ".join(dir(strictmocks)))
    (tmp_path / "user.py").write_text(code)
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        tmp_path / "user.py",
    ]
    report = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True
    ).stdout
    errors = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    mistakes = {n for n, line in enumerate(code.splitlines(), 1) if line.endswith("# mistake")}
    assert errors == mistakes, report
