"""Deciding whether a call on a double is an enqueue, and asking its library's rules."""

import inspect
import sys
from collections.abc import Iterator
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from strictmocks.audit.mocks import is_mock
from strictmocks.audit.observed import CONSTRUCTORS, Observed, written
from strictmocks.audit.supplied import real_options
from strictmocks.contract.violations import Breach
from strictmocks.queues import calls
from strictmocks.queues.arq import rules as arq_rules
from strictmocks.queues.bullmq import id_rules, job_rules
from strictmocks.queues.rq import rules as rq_rules


class Verdict(NamedTuple):
    enqueues: int  # how many jobs the call adds
    breaches: list[Breach]


def judge(call: Observed) -> Verdict | None:
    """None if the call is not one of a queue's.

    Any argument may be a mock, which records even a test of its truth, so types are asked first.
    """
    if call.method in CONSTRUCTORS:
        name = call.args[0] if call.args else call.kwargs.get("name")
        is_checkable = isinstance(name, str) and written(call.caller).library == "bullmq"
        return Verdict(0, [*id_rules.check_queue_name(name)]) if is_checkable else None
    if call.method in calls.RQ_METHODS:
        return _rq(call)
    if call.method == "enqueue_job":
        return _arq(call)
    return _bulk(call) if call.method == "addBulk" else _add(call)


def _add(call: Observed) -> Verdict | None:
    if _is_flow(flow := _arguments(call, "flow", "opts").get("flow")):
        return _flows([flow]) if _is_awaitable(call) else None
    given = _arguments(call, "name", "data", "opts")
    name, opts = given.get("name"), given.get("opts")
    opts = {} if opts is None else opts
    if "data" not in given or not isinstance(name, str) or type(opts) is not dict:
        return None
    kind = call.kind.__name__ if call.kind else ""
    told = not calls.BULLMQ_TELLTALES.isdisjoint(opts) or calls.is_queue_like(kind)
    if _is_awaitable(call) and (told or _is_shown_to_be("bullmq", call)):
        # The worker, and so any custom backoff strategy, is out of sight.
        return Verdict(
            1, [*job_rules.check_add(name, given["data"], real_options(opts), has_strategy=True)]
        )
    return None


def _bulk(call: Observed) -> Verdict | None:
    jobs: Any = _arguments(call, "jobs").get("jobs", call.kwargs.get("flows"))
    if type(jobs) not in (list, tuple) or not _is_awaitable(call):
        return None
    if all(map(_is_flow, jobs)):
        return _flows(jobs)
    if all(type(job) is dict and "name" in job for job in jobs):
        real = [{**job, "opts": real_options(job.get("opts"))} for job in jobs]
        return Verdict(len(jobs), [*job_rules.check_bulk(real, has_strategy=True)])
    return None


def _flows(roots: Any) -> Verdict:
    nodes = [*_nodes(roots, {})]
    return Verdict(len(nodes), [b for node in nodes for b in job_rules.check_flow_node(*node)])


def _nodes(nodes: Any, inherited: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    for node in nodes:
        known = {key: value for key, value in node.items() if not is_mock(value)}
        yield known, {**real_options(known.get("opts")), **inherited}
        parent = {"id": "parent", "queue": "bull:parent"}
        yield from _nodes(known.get("children") or (), {"parent": parent})


def _rq(call: Observed) -> Verdict | None:
    named = call.kwargs.get("f", call.kwargs.get("func"))
    function = [*call.args[calls.RQ_METHODS[call.method] :], named][0]
    if call.is_async or not (callable(function) or isinstance(function, str)):
        return None
    told = not calls.RQ_TELLTALES.isdisjoint(call.kwargs)
    is_likely = callable(function) and "job_id" in call.kwargs and "rq" in sys.modules
    # A bare `enqueue(...)` is more often the application's helper, which may repair the id.
    if told or (is_likely and written(call.caller).method) or _is_shown_to_be("rq", call):
        return Verdict(1, [*rq_rules.check_job_id(real_options(call.kwargs).get("job_id"))])
    return None


def _arq(call: Observed) -> Verdict | None:
    function = call.args[0] if call.args else call.kwargs.get("function")
    told = not calls.ARQ_TELLTALES.isdisjoint(call.kwargs)
    if not isinstance(function, str) or not (told or _is_shown_to_be("arq", call)):
        return None
    breaches = [*arq_rules.check_job_id(real_options(call.kwargs).get("_job_id"))]
    for keyword in call.kwargs:
        breaches += (b for b in arq_rules.check_keywords([keyword]) if _lacks(function, keyword))
    return Verdict(1, breaches)


@cache
def _lacks(job: str, keyword: str) -> bool:
    """Whether the job's function is among the imported modules, and cannot take this keyword."""
    modules = [module for module in [*sys.modules.values()] if type(module) is ModuleType]
    found = [f for module in modules if type(f := vars(module).get(job)) is FunctionType]
    signatures = [inspect.signature(f).parameters for f in found if inspect.iscoroutinefunction(f)]
    return bool(signatures) and not any(
        p.name == keyword or p.kind is p.VAR_KEYWORD for taken in signatures for p in taken.values()
    )


def _arguments(call: Observed, *parameters: str) -> dict[str, Any]:
    given = dict(zip(parameters, call.args, strict=False), **call.kwargs)
    fits = len(given) == len(call.args) + len(call.kwargs) and given.keys() <= set(parameters)
    return given if fits else {}


def _is_flow(node: object) -> bool:
    return type(node) is dict and "queueName" in node


def _is_awaitable(call: Observed) -> bool:
    """A sync `db.add(id, {...})` looks like BullMQ's, which is always awaited."""
    return call.is_async or written(call.caller).is_awaited


def _is_shown_to_be(library: str, call: Observed) -> bool:
    bases = call.kind.__mro__ if call.kind else ()
    imitates = any(base.__module__.partition(".")[0] == library for base in bases)
    return imitates or written(call.caller).library == library
