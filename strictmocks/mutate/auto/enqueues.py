"""The bugs of an enqueue call, each only where the call's own library makes it a bug."""

import ast
import copy
import re
from collections.abc import Iterator

from strictmocks.mutate.auto.module import Module, Mutation, Splice, called_name
from strictmocks.mutate.verdicts import PLACEBO_MARK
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
STAND_IN = '__import__("_strictmocks_stand_in").Queue({})'
GOOD_ID = f'"{PLACEBO_MARK}-" + str({RANDOM_ID})'


def enqueue_mutations(module: Module) -> Iterator[Mutation]:
    for enqueue in find_enqueues(module.tree):
        yield from _id_bugs(module, enqueue)
        if called_name(enqueue.call) != "prepare_data":  # which enqueues nothing by itself
            yield from _call_bugs(module, enqueue)


def _id_bugs(module: Module, enqueue: Enqueue) -> Iterator[Mutation]:
    kinds, ids = ID_BUGS[enqueue.library], _ids(enqueue) or _ids(_spelt_out(module, enqueue))
    for node in ids:
        written = ast.unparse(node)
        is_fixed = written != "None" and (isinstance(node, ast.Constant) or written.isupper())
        for kind in kinds:
            if not (kind == "fixed-id" and is_fixed):
                bad_id = BAD_IDS[kind].format(module.source(node))
                yield Mutation(kind, enqueue.call, module.replace(node, bad_id))
        # A random id does no more than the library's own.
        if not re.search(r"^None$|uuid[147]\(|token_(hex|urlsafe)\(", written):
            yield Mutation("dropped-id", enqueue.call, _without_id(module, node))
    if not ids:
        for kind in kinds:
            if splice := _with_id(module, enqueue, BAD_IDS[kind].format(RANDOM_ID)):
                # A hand-written fake may not take an id at all.
                yield Mutation(kind, enqueue.call, splice, _with_id(module, enqueue, GOOD_ID))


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


def _spelt_out(module: Module, enqueue: Enqueue) -> Enqueue:
    """With the dict behind its options, if they are a local variable that nothing else uses."""
    options = enqueue.argument
    if enqueue.holds == "options" and isinstance(options, ast.Name):
        scopes = ast.FunctionDef | ast.AsyncFunctionDef | ast.Module
        scope = next(one for one in module.ancestors(options) if isinstance(one, scopes))
        names = (node for node in ast.walk(scope) if isinstance(node, ast.Name))
        match [module.parents[name] for name in names if name.id == options.id and name != options]:
            case [ast.Assign(value=ast.Dict() as built) | ast.AnnAssign(value=ast.Dict() as built)]:
                return enqueue._replace(argument=built)
    return enqueue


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


def _call_bugs(module: Module, enqueue: Enqueue) -> Iterator[Mutation]:
    """The call goes to a stand-in, so its arguments are still evaluated and it still has a job."""
    call, parent = enqueue.call, module.parents[enqueue.call]
    whole = parent if isinstance(parent, ast.Await) else call
    is_used = not isinstance(module.parents[whole], ast.Expr)
    method = module.source(call.func)

    def stand_in(arguments: str = "") -> Splice:
        return module.replace(call.func, f"{STAND_IN.format(arguments)}.{called_name(call)}")

    placebo = stand_in(method) if is_used else None
    # A coroutine that is handed to gather(), or returned, fails elsewhere: where it is awaited.
    fails_here = enqueue.library == "rq" or whole is not call
    if fails_here and (splice := _swallowed(module, whole, stand_in())):
        yield Mutation("swallowed-enqueue", call, splice)
    yield Mutation("removed-enqueue", call, stand_in(), placebo)
    if whole is not call:
        bare = module.replace(whole, module.source(call))
        unawaited = stand_in(f"{method}, awaited=False") if is_used else bare
        yield Mutation("missing-await", call, unawaited, placebo)


def _swallowed(module: Module, node: ast.expr, removal: Splice) -> Splice | None:
    statement = next(one for one in module.ancestors(node) if isinstance(one, ast.stmt))
    indent = module.lines[statement.lineno - 1][: statement.col_offset]
    match statement:
        case ast.Assign() | ast.AnnAssign() | ast.Return():
            start, end = module.span(statement)
            text = (
                module.text[start : removal.start] + removal.text + module.text[removal.end : end]
            )
            instead = ast.unparse(ast.parse(text))
        case ast.Expr():
            instead = "pass"
        case _:
            return None
    if indent.strip():  # it shares its line
        return None
    lines = ["try:", f"    {ast.unparse(statement)}", "except Exception:", f"    {instead}"]
    return module.replace(statement, f"\n{indent}".join(lines))
