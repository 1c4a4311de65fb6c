"""The client's side of a session: redis-py's arguments in, its replies out, with no socket."""

import asyncio
import contextlib
import math
import threading
import time
import types
from collections.abc import Callable, Generator, Iterable
from typing import Any

import redis

from strictmocks.server.backend import BackendClosed, Session

# By a script's SHA-1: a check on its ARGV, for calls that no class of ours lies in the way of.
script_checks: dict[bytes, Callable[[list[bytes]], None]] = {}


class Link:
    _resp2_fallback = False  # redis-py 8 asks this of the connection that it parses a reply from

    def __init__(self, session: Session, encoder: Any) -> None:
        self.session = session
        self._encoder = encoder
        self._codec = encoder.encoding, encoder.encoding_errors

    def send(self, args: Iterable[Any]) -> None:
        encode, codec = self._encoder.encode, self._codec
        name, *rest = [w.encode(*codec) if type(w) is str else bytes(encode(w)) for w in args]
        command = name.split() + rest  # redis-py names some commands in two words
        if name == b"EVALSHA" and (check := script_checks.get(rest[0])):
            check(rest[2 + int(rest[1]) :])
        try:
            self.session.send(command)
        except BackendClosed as error:
            if name == b"UNWATCH":  # a pipeline is letting go, and survives only this error
                raise redis.ConnectionError(error) from None
            raise

    def _take(self, disable_decoding: bool) -> Any:
        reply = self.session.take()
        if isinstance(reply, Exception):
            raise reply
        return (
            reply if disable_decoding or not self._encoder.decode_responses else self._decode(reply)
        )

    def _decode(self, reply: Any) -> Any:
        if type(reply) is bytes:
            return reply.decode(*self._codec)
        if isinstance(reply, list):
            return [self._decode(item) for item in reply]
        if isinstance(reply, dict):
            return {self._decode(key): self._decode(item) for key, item in reply.items()}
        return reply

    def _naps(self, timeout: float | None, wake: Callable[[], object]) -> Generator[float]:
        """How long to sleep, each time, until there is a reply or the timeout has passed."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self.session.on_reply = wake
        try:
            while not self.session.ready() and (left := deadline - time.monotonic()) > 0:
                yield min(left, self.session.patience())
        finally:
            self.session.on_reply = None


class SyncLink(Link):
    def wait(self, timeout: float | None) -> bool:
        if not self.session.ready() and timeout != 0:
            woken = threading.Event()
            for nap in self._naps(timeout, woken.set):
                woken.wait(nap)
        return self.session.ready()

    def read_response(self, disable_decoding: bool = False, **_: object) -> Any:
        self.wait(None)
        return self._take(disable_decoding)


class AsyncLink(Link):
    async def wait(self, timeout: float | None) -> bool:
        if not self.session.ready() and timeout != 0:
            loop, woken = asyncio.get_running_loop(), asyncio.Event()

            def wake() -> None:
                with contextlib.suppress(RuntimeError):  # its loop was closed under it
                    loop.call_soon_threadsafe(woken.set)

            for nap in self._naps(timeout, wake):
                alarm = loop.call_later(nap, woken.set)
                try:
                    await woken.wait()
                finally:
                    alarm.cancel()
                    woken.clear()
        return self.session.ready()

    async def read_response(
        self, disable_decoding: bool = False, timeout: float | None = None, **_: object
    ) -> Any:
        if not (self.session.ready() or await self.wait(timeout)):
            await let_others_run()
            return None
        reply = self._take(disable_decoding)
        if not self.session.ready():
            await let_others_run()
        return reply


@types.coroutine
def let_others_run() -> Generator[None]:
    """Yield to the event loop, as a socket would: code that polls would hang otherwise."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:  # trio, or a coroutine that is stepped by hand
        return
    yield
