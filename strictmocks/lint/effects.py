"""Telling what merely logs an error from what does something about it."""

import re

from strictmocks.lint import model as m

_LOGGING = re.compile(
    r"(^|[._])(log|logs|logging|console|\w*logger|pino|winston|warnings|traceback)\b.*\."
    r"(debug|verbose|trace|info|log|warn|warning|error|exception|critical|fatal|print_exc"
    r"|bind|child|opt)$",
    re.IGNORECASE,
)
_PRINTS = frozenset({"print", "log", "debug", "sys.stderr.write", "process.stderr.write"})
_HARMLESS = frozenset({"str", "repr", "type", "isinstance", "String", "JSON.stringify"})


def is_logging(callee: m.Expr) -> bool:
    name = m.spelling(callee)
    return name in _PRINTS or bool(_LOGGING.search(name))


def is_harmless(callee: m.Expr) -> bool:
    return m.spelling(callee) in _HARMLESS or m.last_name(callee) in ("getLogger", "get_logger")


def has_error_status(result: m.Expr) -> bool:
    """As in `return body, 503`, which tells the client, as raising would."""
    parts = [entry.value for entry in result.entries] if isinstance(result, m.Record) else []
    parts += result.items if isinstance(result, m.Items) else []
    return any(isinstance(part, m.Literal) and part.value in range(400, 600) for part in parts)
