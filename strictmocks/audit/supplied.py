"""Leaving out what a mock supplied, since its value in production is unknown."""

import re
from typing import Any

from strictmocks.audit.mocks import is_mock

# Such as <MagicMock name='row.id' id='1402'>, in any case and with anything for its spaces.
_REPR = re.compile(r"<\w*mock[\W_][^<>]*id=\W?\d+\W?>", re.IGNORECASE)
# What slicing, stripping or quoting leaves of one: its class, its address, its start or its end.
_REMNANT = re.compile(
    r"(magic|async|callable)mock|mock.*id[\W_].*\d{12}|<(mag|mock|asy|non)[^>]*$|\d'>",
    re.IGNORECASE,
)


def real_options(options: Any) -> dict[Any, Any]:
    """The text around a mock's is kept, unless the code has cut into it: more may be missing."""
    if options is None or is_mock(options):
        return {}
    real = {key: value for key, value in options.items() if not _holds_a_mock(value)}
    texts = {key: _REPR.sub("x", value) for key, value in real.items() if isinstance(value, str)}
    cut = {key for key, text in texts.items() if _REMNANT.search(text)}
    return {key: value for key, value in (real | texts).items() if key not in cut}


def _holds_a_mock(value: object) -> bool:
    return any(map(_holds_a_mock, value.values())) if type(value) is dict else is_mock(value)
