"""Scripts see what Redis gives them. The conformance run repeats this on a real Redis."""

import msgpack
import pytest
import redis

from strictmocks.server.clients import sync_client


def run(script, *args):
    return sync_client().eval(script, 3, "k", "z", "h", *args)


@pytest.mark.parametrize(
    ("expression", "reply"),
    [
        ("{1, 2.9, 'a', true, false, {3}, nil, 4}", [1, 2, b"a", 1, None, [3]]),
        ("redis.status_reply('FINE')", b"FINE"),
        ("redis.call('SET', 'k', 0.1)['ok']", b"OK"),
        ("{redis.call('SET', 'k', 2^53), redis.call('GET', 'k')}", [b"OK", b"9007199254740992"]),
        ("redis.call('GET', 'none') == false", 1),
        ("redis.call('HMGET', 'none', 'a')[1] == false", 1),
        ("redis.call('ZADD', 'z', 1.5, 'm') and redis.call('ZSCORE', 'z', 'm')", b"1.5"),
        ("redis.call('HSET', 'h', 'a', 1) and redis.call('HGETALL', 'h')", [b"a", b"1"]),
        ("redis.call('SET', 'k', 1) and redis.pcall('LLEN', 'k').err:sub(1, 9)", b"WRONGTYPE"),
        ("redis.call('SET', 'k', 1, 'PX', 5000) and redis.call('PTTL', 'k') > 0", 1),
        ("type(redis.pcall('NOPE').err)", b"string"),
        ("redis.sha1hex('')", b"da39a3ee5e6b4b0d3255bfef95601890afd80709"),
        ("bit.band(6, 3)", 2),
        ("cjson.encode({})", b"{}"),
        ("cjson.encode({1, nil, 'a/\\n\\1\"é'})", '[1,null,"a\\/\\n\\u0001\\"é"]'.encode()),
        ("cjson.encode({a = {[1.5] = false}})", b'{"a":{"1.5":false}}'),
        ("cjson.encode({123456789012345, 0.1})", b"[1.2345678901234e+14,0.1]"),
        ('cjson.decode(\'{"a": [null, "é"]}\').a[1] == cjson.null', 1),
        ("cjson.encode(cjson.decode('[null,[],\"é\"]'))", '[null,{},"é"]'.encode()),
        ("cmsgpack.pack({1, 'a', {k = true}}, {})", b"\x93\x01\xa1a\x81\xa1k\xc3\x90"),
        ("{cmsgpack.unpack(cmsgpack.pack(1, 2, 3))}", [1, 2, 3]),
    ],
)
def test_replies(expression, reply):
    assert run(f"return {expression}") == reply


def test_unpacked_nils_keep_their_places():
    packed = msgpack.packb(["a", None, {"k": None, "é": [1]}])
    script = "local v = cmsgpack.unpack(ARGV[1]); return {v[2] == nil, cjson.encode(v[3])}"
    assert run(script, packed) == [1, '{"é":[1]}'.encode()]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("return 1 +", "Error compiling script"),
        ("return nope", "nonexistent global variable 'nope'"),
        ("leak = 1", "Attempt to modify a readonly table"),
        ("\nreturn 1 < nil", "user_script:2: attempt to compare number with nil"),
        ("return redis.error_reply('MINE no')", "MINE no"),
        ("return redis.call('SET', 'k', true)", "arguments must be strings or integers"),
        ("return redis.call('SET', 'k', nil)", "arguments must be strings or integers"),
        ("return redis.call('INCRBY', 'k', 1.5)", "value is not an integer"),
        ("redis.call('SET', 'k', 1) return redis.call('LLEN', 'k')", "^WRONGTYPE"),
        ("return redis.call('GET')", "(?i)wrong number"),
        ("return cjson.encode({[100] = 1})", "excessively sparse array"),
        ("return cjson.encode(0/0)", "must not be NaN or Inf"),
        ("return cjson.decode('{')", "script"),
    ],
)
def test_errors(script, message):
    with pytest.raises(redis.ResponseError, match=message):
        run(script)


def test_a_read_only_script_cannot_write():
    with pytest.raises(redis.ResponseError, match="not allowed from read-only scripts"):
        sync_client().execute_command("EVAL_RO", "return redis.call('SET', 'k', 1)", 0)


@pytest.mark.parametrize(
    ("limit", "members"), [((1, 2), b"bc"), ((0, -1), b"abcd"), ((3, 5), b"d"), ((-1, 2), b"")]
)
def test_range_by_score_with_a_limit(limit, members):
    client = sync_client()
    client.zadd("z", {"a": 1, "b": 2, "c": 3, "d": 4, "e": 9})
    assert b"".join(client.zrangebyscore("z", 0, 5, *limit)) == members
    assert client.zrevrangebyscore("z", 5, 0, 0, 1) == [b"d"]
