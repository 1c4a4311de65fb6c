"""Statements that may write though they are no INSERT, UPDATE, DELETE or MERGE.

The text cannot show what a function does, so any that is not known to be harmless counts.
"""

import re
from collections.abc import Container

from strictmocks.stores.conditions import NAME

_QUERIES = "SELECT|WITH|VALUES|TABLE|CALL|EXPLAIN|DECLARE"
_SESSION_COMMANDS = (
    "BEGIN|START|SAVEPOINT|RELEASE|ROLLBACK|SET|RESET|SHOW|DESCRIBE|PRAGMA|LOCK|FETCH|MOVE|CLOSE"
    "|COMMIT|END|ABORT|PREPARE|LISTEN|UNLISTEN|DISCARD|DEALLOCATE"
)
_COMMAND = re.compile(r"(?:^|;)[\s(]*(\w+)([^;]*)")
# After AS, `::` or RECURSIVE comes a type or an alias, whose brackets are no call.
_CALL = re.compile(rf"(\bAS\s+|::\s*|\bRECURSIVE\s+)?(?:({NAME})\.)?({NAME})\s*\(", re.IGNORECASE)
_HARMLESS = re.compile(
    r"""all|and|any|array|as|between|by|case|cast|distinct|else|except|exists|filter|from|group
    |having|i?like|in|intersect|join|lateral|limit|materialized|not|offset|on|or|over|row|select
    |some|then|union|using|values|when|where
    |avg|bool_(and|or)|count|every|max|min|sum|(array|string|jsonb?(_object)?)_agg
    |(dense_)?rank|row_number|lag|lead
    |coalesce|greatest|least|nullif|abs|ceil|floor|mod|round|trunc|random|gen_random_uuid
    |concat(_ws)?|format|hashtext(extended)?|left|length|lower|md5|position|replace|right
    |split_part|substr(ing)?|[blr]?trim|upper|cardinality|generate_series|unnest
    |array_(length|position|to_string)|jsonb?_(array|build|each|extract|object|path|typeof)\w*
    |age|date|date_(part|trunc)|extract|now|timezone|(clock|statement|transaction)_timestamp
    |to_(char|date|jsonb?|timestamp)|current_(database|schema|setting)|set_config|version
    |pg_(try_)?advisory_\w+|pg_\w+_is_visible|pg_get_\w+|pg_backend_pid|pg_sleep""",
    re.IGNORECASE | re.VERBOSE,
)


def called_names(sql: str) -> set[str]:
    return {name.lower() for _, _, name in _CALL.findall(sql)}


def without_calls_to(built_ins: Container[str], sql: str) -> str:
    def drop(call: re.Match[str]) -> str:
        declared, schema, name = call.groups("")
        is_known = not declared and schema in ("", "pg_catalog") and name.lower() in built_ins
        return "(" if is_known else call[0]

    return _CALL.sub(drop, sql)


def possible_write(sql: str) -> str:
    """A label, such as "charge.call" or "truncate", or "" for what only reads.

    The SQL must have no comments or strings.
    """
    commands: list[tuple[str, str]] = _COMMAND.findall(sql)
    for command, rest in commands:
        if re.fullmatch(_SESSION_COMMANDS, command, re.IGNORECASE):
            continue
        if not re.fullmatch(_QUERIES, command, re.IGNORECASE):
            return command.lower()
        is_call = command.upper() == "CALL"
        for declared, schema, name in _CALL.findall(rest):
            built_in = schema in ("", "pg_catalog") and _HARMLESS.fullmatch(name)
            if is_call or not (declared or built_in):
                return "{}.call".format(name.strip('"'))
        if is_call or re.search(r"\bINTO\b", rest, re.IGNORECASE):
            return command.lower()
    return ""
