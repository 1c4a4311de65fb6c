"""Recognising a BullMQ, RQ or arq enqueue in Python source.

`add` and `enqueue` are everyday names, so a call needs the right shape and some evidence: an
import, the receiver's name or type, or an option that only that library has.
"""

import ast
import re
from typing import Literal, NamedTuple

Library = Literal["bullmq", "rq", "arq"]
# What an argument holds: the id, one job's options, a list of jobs, or a flow's root job.
Holds = Literal["id", "options", "jobs", "flow"]

# Options whose spelling gives the library away. These are not the lists of valid options.
BULLMQ_TELLTALES = frozenset(
    {"jobId", "removeOnComplete", "removeOnFail", "deduplication", "failParentOnFailure"}
)
RQ_TELLTALES = frozenset({"job_timeout", "result_ttl", "failure_ttl", "at_front"})
ARQ_TELLTALES = frozenset({"_job_id", "_queue_name", "_defer_until", "_defer_by", "_expires"})

# Each of RQ's methods that takes `job_id`, and the position of the job's function in it.
RQ_METHODS = {"enqueue": 0, "enqueue_call": 0, "prepare_data": 0, "enqueue_at": 1, "enqueue_in": 1}

PACKAGES: dict[str, Library] = {"bullmq": "bullmq", "rq": "rq", "django_rq": "rq", "arq": "arq"}
_QUEUE_CLASSES = frozenset({"Queue", "FlowProducer", "get_queue"})
_QUEUE_LIKE = re.compile(r"(?i:queues?|(^|_)q|(^|_)rq|flow_?producer)$|[a-z]Q$")
_LEAVES = frozenset({ast.Name, ast.Constant, ast.Load, ast.Store})
_POOL_LIKE = re.compile(r"redis|pool|arq|^ctx$", re.IGNORECASE)


class Enqueue(NamedTuple):
    """One call that adds jobs."""

    library: Library
    call: ast.Call
    holds: Holds
    argument: ast.expr | None  # None if the call leaves it out

    @property
    def job_id(self) -> ast.expr | None:
        """The id of a single job, if the call itself spells it out."""
        if self.holds == "options":
            return _entries(self.argument).get("jobId")
        return self.argument if self.holds == "id" else None


def find_enqueues(tree: ast.AST) -> list[Enqueue]:
    """The calls in a module that are enqueues by both shape and evidence, in source order."""
    evidence = _Evidence(tree)
    shaped = filter(None, map(shape_of, evidence.calls))
    found = [enqueue for enqueue in shaped if evidence.confirms(enqueue)]
    return sorted(found, key=lambda enqueue: (enqueue.call.lineno, enqueue.call.col_offset))


def shape_of(call: ast.Call) -> Enqueue | None:
    """The enqueue that this call would be, going by its method and arguments alone."""
    if not isinstance(call.func, ast.Attribute):
        return None
    method = call.func.attr
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if method == "add":
        given = _bind(call, "name", "data", "opts")
        if given.keys() >= {"name", "data"} and "queueName" not in _entries(given["name"]):
            return Enqueue("bullmq", call, "options", given.get("opts"))
        if flow := _bind(call, "flow", "opts").get("flow"):
            return Enqueue("bullmq", call, "flow", flow)
    elif method == "addBulk":
        if jobs := _bind(call, "jobs").get("jobs") or _bind(call, "flows").get("flows"):
            return Enqueue("bullmq", call, "jobs", jobs)
    elif method == "enqueue_job":
        if call.args or "function" in keywords:
            return Enqueue("arq", call, "id", keywords.get("_job_id"))
    elif method in RQ_METHODS and (
        len(call.args) > RQ_METHODS[method] or keywords.keys() & {"f", "func"}
    ):
        return Enqueue("rq", call, "id", keywords.get("job_id"))
    return None


def is_queue_like(name: str) -> bool:
    """Whether a variable, attribute or getter of this name sounds as if it gives a queue."""
    return bool(_QUEUE_LIKE.search(name))


class _Evidence:
    """What a module shows about its calls."""

    def __init__(self, tree: ast.AST) -> None:
        self.calls: list[ast.Call] = []
        self.awaited: set[ast.expr] = set()
        self.imported: set[Library | None] = set()
        self.queues: set[str] = set()  # names that are given a queue, or annotated as one
        aliases: list[tuple[str, str]] = []  # as in `self._push = push`
        for node in _inner_nodes(tree):
            match node:
                case ast.Call():
                    self.calls.append(node)
                case ast.Await(value):
                    self.awaited.add(value)
                case ast.Import(names):
                    self.imported.update(_library_of(alias.name) for alias in names)
                case ast.ImportFrom(str(module), _, 0):
                    self.imported.add(_library_of(module))
                case ast.Assign([ast.Attribute(_, alias)], ast.Name(name)):
                    aliases.append((alias, name))
                case ast.Assign([target, *_], kind) | ast.AnnAssign(target, kind):
                    self._note(_last_name(target), kind)
                case ast.arg(name, ast.expr() as kind):
                    self._note(name, kind)
        self.queues |= {alias for alias, name in aliases if name in self.queues}

    def confirms(self, enqueue: Enqueue) -> bool:
        call = enqueue.call
        assert isinstance(call.func, ast.Attribute)
        imported, awaited = enqueue.library in self.imported, call in self.awaited
        receiver = _last_name(call.func.value)
        on_queue = is_queue_like(receiver) or (imported and receiver in self.queues)
        keywords = {keyword.arg for keyword in call.keywords}
        if enqueue.library == "arq":
            # Applications often wrap it under the same name, with `job_id` for `_job_id`.
            on_pool = bool(_POOL_LIKE.search(receiver))
            return bool(keywords & ARQ_TELLTALES) or (awaited and (imported or on_pool))
        if enqueue.library == "rq":
            told = bool(keywords & RQ_TELLTALES) or (on_queue and imported)
            return not awaited and (told or (on_queue and _passes_a_function(call)))
        if enqueue.holds == "jobs":
            return awaited or imported or on_queue
        if enqueue.holds == "flow":
            return "queueName" in _entries(enqueue.argument) or (
                imported and on_queue and "flow" in receiver.lower()
            )
        if _entries(enqueue.argument).keys() & BULLMQ_TELLTALES:
            return True
        return on_queue and (imported or (awaited and _names_a_job(enqueue)))

    def _note(self, name: str, kind: ast.expr) -> None:
        if isinstance(kind, ast.BinOp):  # Queue | None
            kind = kind.left
        if _last_name(kind) in _QUEUE_CLASSES:
            self.queues.add(name)


def _inner_nodes(tree: ast.AST) -> list[ast.AST]:
    """`ast.walk` without the names and constants, at a third of its cost."""
    nodes = [tree]
    for node in nodes:
        for value in vars(node).values():
            for child in value if type(value) is list else (value,):
                if isinstance(child, ast.AST) and type(child) not in _LEAVES:
                    nodes.append(child)
    return nodes


def _library_of(module: str) -> Library | None:
    return PACKAGES.get(module.partition(".")[0])


def _bind(call: ast.Call, *parameters: str) -> dict[str | None, ast.expr]:
    """The call's arguments by parameter, or nothing if it does not fit these parameters."""
    given: dict[str | None, ast.expr] = dict(zip(parameters, call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords}
    fits = len(given) == len(call.args) + len(call.keywords) and given.keys() <= set(parameters)
    return given if fits and not any(isinstance(a, ast.Starred) for a in call.args) else {}


def _entries(node: ast.expr | None) -> dict[object, ast.expr]:
    """The entries that a dict display, `dict(...)` or `JobOptions(...)` spells out."""
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}
    if isinstance(node, ast.Call) and _last_name(node) in ("dict", "JobOptions"):
        return {keyword.arg: keyword.value for keyword in node.keywords}
    return {}


def _last_name(node: ast.expr) -> str:
    """`queues` for `self.queues["mail"]`, and `get_queue` for `(await get_queue())`."""
    while isinstance(node, ast.Call | ast.Subscript | ast.Await):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _names_a_job(enqueue: Enqueue) -> bool:
    """Tells `add("welcome", data)` from a home-made queue's `add(item, priority)`."""
    name = _bind(enqueue.call, "name", "data", "opts")["name"]
    literal = isinstance(name, ast.Constant) and isinstance(name.value, str)
    return literal or _last_name(name).isupper() or isinstance(enqueue.argument, ast.Dict)


def _passes_a_function(call: ast.Call) -> bool:
    """Tells `enqueue(send, job_id=...)` from a home-made queue's `enqueue(item)`."""
    has_id = any(keyword.arg == "job_id" for keyword in call.keywords)
    match call.args:
        case [ast.Constant(str(path)), *_]:
            return has_id and "." in path
        case [ast.Dict(), *_]:
            return False
    return has_id
