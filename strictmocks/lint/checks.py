"""Asking the queues' own rule functions about each value that reaches an enqueue."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from strictmocks.contract.violations import Breach
from strictmocks.lint import model as m
from strictmocks.lint import values as v
from strictmocks.lint.callers import Callers
from strictmocks.lint.evaluate import Evaluator
from strictmocks.lint.findings import Finding
from strictmocks.lint.index import Index
from strictmocks.lint.marks import is_marked_on_success
from strictmocks.lint.project import Project
from strictmocks.queues.arq import rules as arq_rules
from strictmocks.queues.bullmq import id_rules, options
from strictmocks.queues.calls import BULLMQ_TELLTALES
from strictmocks.queues.rq import rules as rq_rules

Check = Callable[[v.Text], Iterable[Breach]]

_TAKES_A_NAME = re.compile(
    r"bullmq\.(\w+\.)?(Queue|Worker|QueueEvents)|@nestjs/bullmq\.(InjectQueue|Processor)"
    r"|@nestjs/bullmq\.BullModule\.registerQueue(Async)?"
)
# Bull, which BullMQ replaced, has the same `add` and allows any id.
_BULL = {"bull", "@nestjs/bull"}
_PRO = "@taskforcesh/bullmq-pro"
_BULLMQ = {"bullmq", "@nestjs/bullmq", _PRO}
_QUEUE_PACKAGES = _BULL | _BULLMQ
_DEEPEST_FLOW = 8
_SWALLOWED = Breach(
    "swallowed-enqueue",
    "This handler hides a failed enqueue",
    "The job is lost, and the caller carries on.",
    "raise again, count a metric or send an alert.",
)


class Checks:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._index = Index(project)
        self._callers = Callers(project, self._index)
        self._in_manifest = cache(self._read_manifest)
        self._parameters_of = cache(self._job_parameters)

    def findings(self, module: m.Module) -> Iterator[Finding]:
        for sink in module.sinks:
            yield from self._enqueue(sink)
        if "bullmq" in module.text:
            for name, value in [*module.names.items()]:
                if "bullmq" in m.imported_name(value):
                    module.lower_uses_of(name)
            for call in [call for calls in module.calls.values() for call in calls]:
                if _TAKES_A_NAME.fullmatch(m.imported_name(call.callee)):
                    yield from self._callers.in_each_context(partial(_constructor, call))

    def _enqueue(self, sink: m.Sink) -> Iterator[Finding]:
        view = Evaluator(self._project, {})
        callees = view.values(sink.call.callee, view.top)
        packages = {x.name.partition(".")[0] for x in callees if isinstance(x, v.Foreign)}
        is_certain = sink.library in packages or "django_rq" in packages
        # The project's own method of that name is a helper, and is followed as one.
        is_own = any(isinstance(callee, v.Bound) for callee in callees)
        declared = _QUEUE_PACKAGES & packages or self._declared(sink.call.place.module)
        if (is_own and not is_certain) or (declared & _BULL and not declared & _BULLMQ):
            return
        confirmed = is_certain or sink.likely
        # BullMQ Pro, or a look-alike of BullMQ, has options of its own.
        knows_options = declared and _PRO not in declared

        def judge(view: Evaluator) -> Iterator[Finding]:
            nonlocal confirmed
            given = view.values(sink.argument, view.top)
            if confirmed or _gives_bullmq_away(view, sink, given):
                confirmed = True
                for finding in self._arguments(view, sink, given):
                    if knows_options or finding.breach.rule != "unknown-option":
                        yield finding

        if confirmed or (sink.library == "bullmq" and sink.argument is not m.UNKNOWN):
            yield from self._callers.in_each_context(judge)
        if confirmed and sink.handler and sink.handler.swallows and not is_marked_on_success(sink):
            yield Finding(_SWALLOWED, sink.handler.place, sink.call.place)

    def _arguments(self, view: Evaluator, sink: m.Sink, given: v.Values) -> Iterator[Finding]:
        call = sink.call
        if sink.library == "rq":
            yield from _texts(view.members(given, "job_id"), _typed(rq_rules.check_job_id), call)
        elif sink.library == "arq":
            yield from _texts(view.members(given, "_job_id"), _typed(arq_rules.check_job_id), call)
            yield from self._arq_keywords(view, call, given)
        elif sink.holds == "options":
            in_flow = "parent" in view.keys(given)
            yield from _options(view, given, call, id_rules.check_job_id, in_flow=in_flow)
        else:
            for job in view.elements(given) if sink.holds == "jobs" else given:
                yield from _job(view, job, call)

    def _arq_keywords(self, view: Evaluator, call: m.Call, given: v.Values) -> Iterator[Finding]:
        """`job_id=` is legal if the job takes it, so it is judged only if the job is found."""
        names = view.values(call.args[0], view.top) if call.args else ()
        functions = [name.sample for name in names if isinstance(name, v.Text) and name.is_literal]
        for keyword, place in view.keys(given).items():
            for breach in arq_rules.check_keywords([keyword]):
                signatures = [taken for name in functions for taken in self._parameters_of(name)]
                if signatures and not any({keyword, "**"} & taken for taken in signatures):
                    yield Finding(breach, place, call.place)

    def _job_parameters(self, name: str) -> list[set[str]]:
        """The parameter names of each function in the project that could be this arq job."""
        modules = filter(None, map(self._project.module, self._index.definers(name)))
        view = Evaluator(self._project, {})
        found = (x.expr for x in view.members(modules, name) if isinstance(x, v.Bound))
        return [
            {"**" if p.gathers and p.position is None else p.name for p in function.parameters}
            for function in found
            if isinstance(function, m.Function)
        ]

    def _declared(self, module: m.Module) -> set[str]:
        """Which queue packages a script imports, or failing that, its package.json names."""
        if module.is_python:
            return {"bullmq"}
        return _QUEUE_PACKAGES & module.packages or self._in_manifest(module.path.parent)

    def _read_manifest(self, folder: Path) -> set[str]:
        try:
            manifest = (folder / "package.json").read_bytes()
        except OSError:  # with no manifest at all, BullMQ is taken for granted
            return {"bullmq"} if folder == folder.parent else self._in_manifest(folder.parent)
        return {name for name in _QUEUE_PACKAGES if f'"{name}"'.encode() in manifest}


def _gives_bullmq_away(view: Evaluator, sink: m.Sink, given: v.Values) -> bool:
    if sink.holds == "options":
        return bool(view.keys(given).keys() & BULLMQ_TELLTALES)
    jobs = tuple(view.elements(given)) if sink.holds == "jobs" else given
    keys = view.keys((*jobs, *view.members(jobs, "opts"))).keys()
    return "queueName" in keys or bool(keys & BULLMQ_TELLTALES)


def _constructor(call: m.Call, view: Evaluator) -> Iterator[Finding]:
    is_variadic = m.last_name(call.callee).startswith("registerQueue")
    for argument in call.args[: None if is_variadic else 1] or [call.keywords]:
        values = view.values(argument, view.top)
        records = [value for value in values if isinstance(value, v.Bound)]
        yield from _queue_names(view.members(records, "name") if records else values, call)


def _queue_names(names: v.Values, call: m.Call) -> Iterator[Finding]:
    return _texts(names, lambda text: id_rules.check_queue_name(text.sample), call)


def _job(view: Evaluator, job: v.Value, call: m.Call, depth: int = 0) -> Iterator[Finding]:
    """One job of a bulk, or a flow's node and those below it."""
    children = [*view.elements(view.members([job], "children"))]
    children = [child for child in children if isinstance(child, v.Bound)]
    given = view.members([job], "opts")
    in_flow = bool(depth or children) or "parent" in view.keys(given)
    yield from _queue_names(view.members([job], "queueName"), call)
    yield from _options(view, given, call, id_rules.check_custom_id, in_flow=in_flow)
    for child in children if depth < _DEEPEST_FLOW else ():
        yield from _job(view, child, call, depth + 1)


def _options(
    view: Evaluator,
    given: v.Values,
    call: m.Call,
    check_id: Callable[[str], Iterable[Breach]],
    *,
    in_flow: bool,
) -> Iterator[Finding]:
    def check(text: v.Text) -> Iterator[Breach]:
        yield from check_id(text.sample)
        yield from id_rules.check_reserved(text.sample, in_flow=in_flow)

    is_python, keys = call.place.module.is_python, view.keys(given)
    known = options.python_job_options() if is_python else options.NODE_JOB_OPTIONS
    for key, place in keys.items():
        for breach in options.check_option_names([key], known):
            yield Finding(breach, place, call.place)
    if is_python or "repeat" not in keys:  # with `repeat`, Node makes it a scheduler's id
        yield from _texts(view.members(given, "jobId"), check, call)


def _typed(check: Callable[[object], Iterable[Breach]]) -> Check:
    return lambda text: check(int(text.sample) if text.is_number else text.sample)


def _texts(values: Iterable[v.Value], check: Check, call: m.Call) -> Iterator[Finding]:
    """Judge a sample of each text, and word the verdict with the text as it is written."""
    candidates = [*values]
    for text in candidates:
        if isinstance(text, v.Text) and not text.is_murky:
            # An empty default, as in `process.env.QUEUE || ""`, is replaced at run time.
            if not text.sample and (len(candidates) > 1 or not _is_written_at(text, call)):
                continue
            for breach in check(text):
                sample, shown = repr(text.sample), repr(text.shown)
                detail = breach.detail.replace(f"is {text.sample}.", f"is {sample}.")  # a number
                worded = breach._replace(
                    message=breach.message.replace(sample, shown),
                    detail=detail.replace(sample, shown),
                )
                yield Finding(worded, _culprit(text, check) or call.place, call.place)


def _is_written_at(text: v.Text, call: m.Call) -> bool:
    places = (piece.place for piece in text.pieces if piece.place)
    return all((at.module, at.line) == (call.place.module, call.place.line) for at in places)


def _culprit(text: v.Text, check: Check) -> m.Place | None:
    """Where the first colon is written, or else the first part that is bad by itself."""

    def innocence(piece: v.Piece) -> tuple[bool, bool]:
        return ":" not in piece.sample, not (piece.sample and any(check(v.Text((piece,)))))

    placed = [piece for piece in text.pieces if piece.place]
    return min(placed, key=innocence).place if placed else None
