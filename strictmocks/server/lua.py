"""The Lua host: each script is compiled once, and sees the libraries that Redis gives it."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any, NamedTuple

import msgpack
from lupa.lua51 import LuaError, lua_type

_NULL = object()  # cjson.null


class Status(NamedTuple):
    """A status reply, such as OK."""

    text: bytes


class Failure(NamedTuple):
    """An error reply."""

    text: str


class LuaHost:
    """Not thread-safe: hold the backend lock around `run`."""

    def __init__(self, runtime: Any, bit_library: object) -> None:
        self._table = runtime.table_from
        self._run_command: Callable[[list[bytes]], object]
        host = {
            b"call": self._call,
            b"null": _NULL,
            b"decode_json": lambda text: self._from_json(json.loads(text)),
            b"pack": lambda *values: b"".join(_pack(value) for value in values),
            b"unpack": self._unpack,
            b"sha1hex": lambda text: hashlib.sha1(text).hexdigest().encode(),
        }
        prelude = resources.files(__package__).joinpath("prelude.lua").read_bytes()
        compile_script = runtime.execute(prelude, self._table(host), bit_library)
        self._compile = functools.lru_cache(maxsize=512)(compile_script)

    def run(
        self,
        source: bytes,
        keys: Sequence[bytes],
        args: Sequence[bytes],
        run_command: Callable[[list[bytes]], object],
    ) -> object:
        """Run a script and give its reply. `run_command` serves `redis.call`, in RESP2 terms."""
        self._run_command = run_command
        try:
            return _to_reply(self._compile(source)(self._table(keys), self._table(args)))
        except (LuaError, ValueError, TypeError) as error:  # the last two come from the codecs
            text = str(error).partition("\nstack traceback")[0]
            code = "" if text.partition(" ")[0].isupper() else "ERR "
            return Failure(f"{code}{text} script: {hashlib.sha1(source).hexdigest()}")
        finally:
            del self._run_command

    def _call(self, *words: Any) -> object:
        try:
            command = [word if type(word) is bytes else _number_to_bytes(word) for word in words]
        except TypeError:
            return b"ERR Lua redis lib command arguments must be strings or integers", b"err"
        reply = self._run_command(command)
        if type(reply) is int or type(reply) is bytes:
            return reply
        if type(reply) is Status:
            return reply.text, b"ok"
        if type(reply) is Failure:
            return reply.text.encode(), b"err"
        return self._from_reply(reply)

    def _from_reply(self, reply: object) -> object:
        if type(reply) is list:
            return self._table([r if type(r) is bytes else self._from_reply(r) for r in reply])
        return False if reply is None else reply

    def _unpack(self, packed: bytes) -> object:
        try:
            return self._from_msgpack(msgpack.unpackb(packed, raw=True, strict_map_key=False))
        except msgpack.ExtraData as more:
            rest = self._unpack(more.extra)
            return self._from_msgpack(more.unpacked), *(rest if type(rest) is tuple else (rest,))

    def _from_msgpack(self, value: object) -> object:
        return self._table(value, recursive=True) if isinstance(value, list | dict) else value

    def _from_json(self, value: object) -> object:
        if isinstance(value, dict):
            return self._table({key.encode(): self._from_json(item) for key, item in value.items()})
        if isinstance(value, list):
            return self._table([self._from_json(item) for item in value])
        return value.encode() if isinstance(value, str) else _NULL if value is None else value


def _number_to_bytes(value: Any) -> bytes:
    if type(value) is bool:
        raise TypeError
    return b"%.17g" % value


def _to_reply(value: Any) -> object:
    if type(value) is bytes:
        return value
    if isinstance(value, int | float):
        return None if value is False else int(value)
    if lua_type(value) != "table":
        return None
    if type(text := value[b"err"]) is bytes:
        return Failure(text.decode(errors="replace"))
    if type(text := value[b"ok"]) is bytes:
        return Status(text)
    items: list[object] = []
    while (item := value[len(items) + 1]) is not None:
        items.append(item if type(item) is bytes else _to_reply(item))
    return items


def _pack(value: object) -> bytes:
    return bytes(msgpack.packb(_to_python(value), use_bin_type=False))


def _to_python(value: Any) -> object:
    if lua_type(value) != "table":
        return None if value is _NULL else value
    items = {key: _to_python(item) for key, item in value.items()}
    indexes = range(1, len(items) + 1)
    return [items[index] for index in indexes] if items.keys() == set(indexes) else items
