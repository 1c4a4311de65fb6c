"""The one file that touches fakeredis's private names.

It relies on `FakeSocket` having a method for each entry of `SUPPORTED_COMMANDS`, on its
`_process_command`, `_run_command`, `put_response` and `_blocking` hooks, on `Database` keeping
its items in `_dict`, and on the Lua sandbox. Every data structure and command is fakeredis's own.
"""

import functools
import hashlib
import itertools
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from lupa import lua51

from strictmocks.contract.errors import MissingDependency
from strictmocks.server.lua import Failure, LuaHost, Status

try:
    from fakeredis import FakeServer, _msgs
    from fakeredis._commands import SUPPORTED_COMMANDS, Key
    from fakeredis._core._database import CommandItem, Database
    from fakeredis._helpers import NoResponse, SimpleError, SimpleString
    from fakeredis._socket._fakesocket import FakeSocket
    from fakeredis._socket._resp import convert_to_resp2, extract_command
    from fakeredis.commands_mixins._lua_libraries import lua_libraries
    from fakeredis.commands_mixins._lua_sandbox import create_lua_runtime
    from fakeredis.model import ClientInfo
    from fakeredis.model._command_info import is_write_command
except ImportError as error:
    raise MissingDependency(
        f"this version of fakeredis is not supported ({error}): pip install 'fakeredis==2.42.*'"
    ) from None

import redis

# Attempts a blocked command again; given True, times it out. None means that it still waits.
Retry = Callable[[bool], Any]

_PLAIN = (int, bytes, type(None))
_stream_options: dict[tuple[bytes, ...], Any] = {}
_preloaded: dict[bytes, bytes] = {}


def preload(script: bytes) -> bytes:
    """Have every new server know this script, and give its SHA-1."""
    _preloaded[_sha(script)] = script
    return _sha(script)


class _Database(Database):
    """The hot lookups, without raising KeyError or waking threads that never wait here."""

    def get(self, key: bytes, default: Any = None) -> Any:
        item = self._dict.get(key, default)
        return item if item is default or item.expireat is None else super().get(key, default)

    def setdefault(self, key: bytes, default: Any = None) -> Any:
        return self.get(key) or self._dict.setdefault(key, default)

    def notify_watch(self, key: bytes) -> None:
        if self._watches:
            super().notify_watch(key)

    def wake_all(self) -> None:
        """Blocked commands are retried by their backend."""


class _Databases(dict[int, Database]):
    def __init__(self, server: FakeServer) -> None:
        self._server = server

    def __missing__(self, number: int) -> Database:
        announce = functools.partial(self._server.publish_key_event, number, b"expired")
        return self.setdefault(number, _Database(None, on_expired=announce))


class Server(FakeServer):
    def __init__(self) -> None:
        super().__init__(version=(7, 4))
        self.dbs = _Databases(self)
        self.script_cache = dict(_preloaded)

    def keep_alive(self, db: int, key: bytes, until: float) -> None:
        item = self.dbs[db]._dict.get(key)
        if item is not None and item.expireat is not None:
            item.expireat = max(item.expireat, until)


class Commands(FakeSocket):
    """One connection's commands. Replies are left in `replies`, and nothing here ever waits."""

    def __init__(self, server: Server, db: int, protocol: int) -> None:
        # A copy of a blank one, since fakeredis's own constructor costs as much as an add.
        blank, containers = _blank_state()
        vars(self).update(blank, **{name: blank[name].copy() for name in containers})
        self._client_info = ClientInfo(resp=protocol, db=db, name="", addr="127.0.0.1:0")
        self._client_info["id"] = server.get_next_client_id()
        server.sockets.append(self)
        self.point_at(server, db)
        self.replies: deque[Any] = deque()
        self.blocked: tuple[float | None, Retry] | None = None  # its timeout, and the way on
        self.on_reply: Callable[[], object] | None = None

    def execute(self, command: list[bytes]) -> None:
        name, count = command[0], len(command) - 1
        bracket = None if count else _TRANSACTION_BRACKETS.get(name)
        plan = _evalsha if name == b"EVALSHA" and count > 1 else bracket or _plan(name, count)
        if plan is None or self._is_observed():
            self._process_command(command)
        elif self._transaction is not None and not bracket:
            self._transaction.append((plan, None, command))
            self.put_response(b"QUEUED")
        else:
            self._db.time = time.time()
            result = self._run_command(plan, None, command, False)
            if not isinstance(result, NoResponse):  # else it blocked
                self.put_response(result if type(result) in _PLAIN else self._decode_result(result))

    def _run_command(self, func: Any, sig: Any, args: list[Any], from_script: bool) -> Any:
        if sig is not None:
            return super()._run_command(func, sig, args, from_script)
        try:
            result = func(self, args)
        except SimpleError as error:
            return error
        return (
            result
            if type(result) in _PLAIN or self._resp_version == 3
            else convert_to_resp2(result)
        )

    def resume_blocked(self, *, timed_out: bool) -> None:
        assert self.blocked is not None
        try:
            result = self.blocked[1](timed_out)
        except SimpleError as error:
            result = error
        if result is not None or timed_out:
            self.blocked = None
            if self._resp_version == 2:
                result = convert_to_resp2(result)
            self.put_response(self._decode_result(result))

    def point_at(self, server: Server, db: int) -> None:
        self._server, self._db_num, self._db = server, db, server.dbs[db]

    def put_response(self, msg: Any) -> None:
        self.replies.append(msg)
        if self.on_reply:
            self.on_reply()

    def add_subkey_event(self, event: bytes, key: bytes, subkeys: object) -> None:
        """Redis 7.4 publishes none, and a planned command would let them pile up."""

    def _blocking(self, timeout: float | None, func: Any, shape: Any = None) -> Any:
        def retry(timed_out: bool) -> Any:
            result = None if timed_out else func(False)
            return shape(result) if shape and (timed_out or result is not None) else result

        result = func(True)
        if result is None and not self._in_transaction and self._script_resp is None:
            self.blocked = timeout, retry
            return NoResponse()
        return shape(result) if shape else result

    def _info_fields(self, name: bytes) -> dict[str, Any]:
        # bullmq warns unless it finds this.
        policy = {"maxmemory_policy": "noeviction"} if name == b"server" else {}
        return {**super()._info_fields(name), **policy}

    def _zrangebyscore(
        self, key: Any, low: Any, high: Any, reverse: bool, scores: bool, offset: int, count: int
    ) -> list[Any]:
        # fakeredis lists every match before it applies LIMIT, which makes delayed jobs quadratic.
        if reverse:
            low, high = high, low
        matches = key.value.irange_score(low.lower_bound, high.upper_bound, reverse=reverse)
        stop = None if count < 0 else offset + count
        items = list(itertools.islice(matches, offset, stop)) if offset >= 0 else []
        return self._apply_withscores(items, scores)

    def _parse_add_trim_args(self, args: tuple[bytes, ...], xadd: bool) -> Any:
        # Every add writes two events, whose options are always the same.
        options = args[: args.index(b"*") + 1] if xadd and b"*" in (args[:1] + args[3:4]) else None
        if options is None:
            return super()._parse_add_trim_args(args, xadd)
        if options not in _stream_options:
            _stream_options[options] = super()._parse_add_trim_args(args, xadd)
        return _stream_options[options]

    def eval(self, script: bytes, numkeys: int, *words: bytes) -> Any:
        self._check_numkeys(numkeys, words)
        self._server.script_cache[_sha(script)] = script
        self._script_resp = 2
        self._may_plan = not (self._script_read_only or self._is_observed())
        try:
            reply = _lua().run(script, words[:numkeys], words[numkeys:], self._call_from_script)
        finally:
            self._script_resp = None
        return _to_fakeredis(reply)

    def _call_from_script(self, command: list[bytes]) -> object:
        plan = command and self._may_plan and _plan(command[0], len(command) - 1)
        try:
            result = plan(self, command) if plan else self._call_generally(command)
        except SimpleError as error:
            result = error
        if type(result) in _PLAIN:
            return result
        if type(result) is SimpleString:
            return Status(result.value)
        return (
            Failure(result.value) if isinstance(result, SimpleError) else convert_to_resp2(result)
        )

    def _is_observed(self) -> bool:
        return bool(self._server.subscribers or self._server.psubscribers)

    def _call_generally(self, command: list[bytes]) -> Any:
        name, args = extract_command(command or [b""])
        func, signature = self._name_to_func(name)
        if self._script_read_only and self._is_refused_read_only(name):
            raise SimpleError(_msgs.SCRIPT_READ_ONLY_WRITE_MSG)
        return self._run_command(func, signature, args, True)


@functools.cache
def _blank_state() -> tuple[dict[str, Any], list[str]]:
    state = vars(FakeSocket(Server(), 0, client_class=redis.Redis))
    return state, [name for name, value in state.items() if type(value) in (dict, list, set)]


@functools.lru_cache(maxsize=1024)
def _plan(name: bytes, count: int) -> Callable[[Commands, list[bytes]], Any] | None:
    """A command with its signature worked out once. None leaves it to fakeredis."""
    signature = SUPPORTED_COMMANDS.get(name.decode("latin-1").lower())
    if signature is None or signature.flags - {_msgs.FLAG_LEAVE_EMPTY_VAL} or count > 64:
        return None
    try:
        signature.check_arity(range(count))
    except SimpleError:
        return None
    kinds: list[Any] = [*signature.fixed, *signature.repeat * count][:count]
    keys = [(at, kind) for at, kind in enumerate(kinds) if isinstance(kind, Key)]
    decoders = [
        (at, k.decode) for at, k in enumerate(kinds) if k is not bytes and type(k) is not Key
    ]
    if not keys:  # these may block, or change the connection
        return None
    method = getattr(Commands, signature.func_name)
    remove_empty = not signature.flags

    def call(commands: Commands, command: list[bytes]) -> Any:
        db, items = commands._db, []
        args: list[Any] = command[1:]
        for at, decode in decoders:
            args[at] = decode(args[at])
        for at, key in keys:
            item, default = db.get(args[at]), None
            if item is None:
                if key.missing_return is not Key.UNSPECIFIED:
                    return key.missing_return
                default = None if key.type_ in (None, bytes) else key.type_()
            elif key.type_ is not None and type(item.value) is not key.type_:
                return commands._call_generally(command)
            args[at] = CommandItem(args[at], db, item, default)
            items.append((args[at], item))
        try:
            return method(commands, *args)
        finally:
            for view, item in items:
                if view._modified and not _changed_in_place(view, item):
                    view.writeback(remove_empty)

    return call


def _changed_in_place(view: Any, item: Any) -> bool:
    """Whether writing back would do nothing: a live container gained or lost an element."""
    is_same = item is not None and view._value is item.value and not view._expireat_modified
    return is_same and bool(view._value) and not view.db._watches


def _evalsha(commands: Commands, command: list[bytes]) -> Any:
    return commands.evalsha(*command[1:])


_TRANSACTION_BRACKETS: dict[bytes, Callable[[Commands, list[bytes]], Any]] = {
    b"MULTI": lambda commands, _: commands.multi(),
    b"EXEC": lambda commands, _: commands.exec_(),
}


@functools.cache
def _lua() -> LuaHost:
    runtime, remove_unsafe_globals = create_lua_runtime(lua51)
    remove_unsafe_globals()
    return LuaHost(runtime, lua_libraries(lua51, runtime, lambda function: function)[b"bit"])


@functools.lru_cache(maxsize=512)
def _sha(script: bytes) -> bytes:
    return hashlib.sha1(script).hexdigest().encode()


def _to_fakeredis(reply: object) -> object:
    if type(reply) is list:
        return [item if type(item) is bytes else _to_fakeredis(item) for item in reply]
    if type(reply) is Status:
        return SimpleString(reply.text)
    return SimpleError(reply.text) if type(reply) is Failure else reply


def written_keys(command: list[bytes]) -> list[bytes]:
    """The keys that a command may write, by fakeredis's tables."""
    name, args = extract_command(command)
    if name in ("sort", "georadius", "georadiusbymember"):
        return [key for word, key in itertools.pairwise(args) if word.upper().startswith(b"STORE")]
    writes = name in ("eval", "evalsha") or is_write_command(name.encode())
    return SUPPORTED_COMMANDS[name].keys(args) if writes and name in SUPPORTED_COMMANDS else []
