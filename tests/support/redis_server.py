"""A redis-server of our own, on a free loopback port."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
import time


@contextlib.contextmanager
def redis_server():
    """Yields its URL, without a database number."""
    program = shutil.which("redis-server")
    assert program, (
        "redis-server is not on PATH: install it, as with `apt-get install redis-server`"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server,
    ):
        try:
            _wait_for(server, port)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


def _wait_for(server, port):
    for _ in range(1000):
        assert server.poll() is None, "redis-server exited at once"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.01)
    raise AssertionError("redis-server did not start in ten seconds")
