"""The bugs of an enqueue call, each only where the call's own library makes it a bug."""

import ast
import copy
import re
from collections.abc import Iterator

from strictmocks.mutate.auto.module import Module, Mutation, Splice, called_name
from strictmocks.queues.calls import Enqueue, find_enqueues

ID_KEYWORD = {"rq": "job_id", "arq": "_job_id"}
ID_BUGS = {
    "bullmq": ["colon-id", "integer-id", "fixed-id"],
    "rq": ["colon-id", "fixed-id"],
    "arq": ["fixed-id"],
}
# Each keeps different jobs apart, as the id did, so that it is one bug and not two.
BAD_IDS = {
    "colon-id": '"job:" + str({}).replace(":", "-")',
    "integer-id": 'str(__import__("zlib").crc32(str({}).encode()))',
    "fixed-id": '"fixed-id"',
}
RANDOM_ID = '__import__("uuid").uuid4()'
# Stands in for the job, or the caller would crash on it and any test would seem to catch the bug.
NO_JOB = '__import__("types").SimpleNamespace(id="1", job_id="1")'


def enqueue_mutations(module: Module) -> Iterator[Mutation]:
    for enqueue in find_enqueues(module.tree):
        splices = list(_id_bugs(module, enqueue))
        if called_name(enqueue.call) != "prepare_data":  # which enqueues nothing by itself
            splices += _call_bugs(module, enqueue)
        yield from (Mutation(kind, enqueue.call, splice) for kind, splice in splices)


def _id_bugs(module: Module, enqueue: Enqueue) -> Iterator[tuple[str, Splice]]:
    kinds, ids = ID_BUGS[enqueue.library], _ids(enqueue)
    for node in ids:
        written = ast.unparse(node)
        is_fixed = written != "None" and (isinstance(node, ast.Constant) or written.isupper())
        for kind in kinds:
            if not (kind == "fixed-id" and is_fixed):
                yield kind, module.replace(node, BAD_IDS[kind].format(module.source(node)))
        # A random id does no more than the library's own.
        if not re.search(r"^None$|uuid[147]\(|token_(hex|urlsafe)\(", written):
            yield "dropped-id", _without_id(module, node)
    if not ids:
        for kind in kinds:
            if splice := _with_id(module, enqueue, BAD_IDS[kind].format(RANDOM_ID)):
                yield kind, splice


def _ids(enqueue: Enqueue) -> list[ast.expr]:
    if enqueue.holds in ("id", "options") or enqueue.argument is None:
        return [enqueue.job_id] if enqueue.job_id else []
    return [
        value
        for node in ast.walk(enqueue.argument)
        if isinstance(node, ast.Dict)
        for key, value in zip(node.keys, node.values, strict=True)
        if isinstance(key, ast.Constant) and key.value == "jobId"
    ]


def _without_id(module: Module, job_id: ast.expr) -> Splice:
    holder = next(one for one in module.ancestors(job_id) if isinstance(one, ast.Dict | ast.Call))
    if isinstance(holder, ast.Dict):
        kept = [pair for pair in zip(holder.keys, holder.values, strict=True) if pair[1] != job_id]
        rest: ast.expr = ast.Dict([key for key, _ in kept], [value for _, value in kept])
    else:
        keywords = [keyword for keyword in holder.keywords if keyword.value != job_id]
        rest = ast.Call(holder.func, holder.args, keywords)
    return module.replace(holder, ast.unparse(rest))


def _with_id(module: Module, enqueue: Enqueue, job_id: str) -> Splice | None:
    """Give an id to a call that shows none, unless it may be hiding one in `**keywords`."""
    call = copy.copy(enqueue.call)
    if enqueue.holds in ("jobs", "flow") or any(keyword.arg is None for keyword in call.keywords):
        return None
    if options := enqueue.argument:
        source = module.source(options)
        spread = source if isinstance(options, ast.Dict) else f"(({source}) or {{}})"
        return module.replace(options, f'{{**{spread}, "jobId": {job_id}}}')
    text = f'{{"jobId": {job_id}}}' if enqueue.library == "bullmq" else job_id
    value = ast.parse(text, mode="eval").body
    if enqueue.library == "bullmq" and not call.keywords:
        call.args = [*call.args, value]
    else:
        call.keywords = [
            *call.keywords,
            ast.keyword(ID_KEYWORD.get(enqueue.library, "opts"), value),
        ]
    return module.replace(enqueue.call, ast.unparse(call))


def _call_bugs(module: Module, enqueue: Enqueue) -> Iterator[tuple[str, Splice]]:
    parent = module.parents[enqueue.call]
    whole = parent if isinstance(parent, ast.Await) else enqueue.call
    # Such as a call handed to gather(), or returned: it fails elsewhere, when it is awaited.
    deferred = enqueue.library != "rq" and whole is enqueue.call
    nothing = f"[{NO_JOB}]" if enqueue.holds == "jobs" else NO_JOB
    if isinstance(module.parents[whole], ast.Expr):
        nothing = "pass"
    elif deferred:
        nothing = f'__import__("asyncio").sleep(0, {nothing})'
    if not deferred and (splice := _swallowed(module, whole)):
        yield "swallowed-enqueue", splice
    yield "removed-enqueue", module.replace(whole, nothing)
    if whole is not enqueue.call:
        yield "missing-await", module.replace(whole, module.source(enqueue.call))


def _swallowed(module: Module, node: ast.expr) -> Splice | None:
    statement = next(one for one in module.ancestors(node) if isinstance(one, ast.stmt))
    indent = module.lines[statement.lineno - 1][: statement.col_offset]
    match statement:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            instead = f"{ast.unparse(target)} = {NO_JOB}"
        case ast.Expr() | ast.Return():
            instead = "pass"
        case _:
            return None
    if indent.strip():  # it shares its line
        return None
    lines = ["try:", f"    {ast.unparse(statement)}", "except Exception:", f"    {instead}"]
    return module.replace(statement, f"\n{indent}".join(lines))
