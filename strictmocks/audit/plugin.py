"""The pytest plugin behind `--strictmocks-audit`. It is imported only when that is given."""

from collections import Counter
from contextlib import ExitStack
from typing import Any

import pytest

from strictmocks.audit.fakes import Fakes
from strictmocks.audit.mocks import watch_mocks
from strictmocks.audit.observed import Observed
from strictmocks.audit.verdicts import judge
from strictmocks.contract import enforce, scopes
from strictmocks.contract.callsite import call_site

# A call from one of these passes on a call that has been seen, or that a strict fake checks.
_RELAYS = ("unittest.mock", "mock.mock", "strictmocks.")


class Audit:
    def __init__(self, config: pytest.Config, *, fails_tests: bool) -> None:
        self._fails_tests = fails_tests
        self._fakes = Fakes(config.rootpath, self._observe)
        self._cleanups = ExitStack()
        config.add_cleanup(self._cleanups.close)
        # What this process has seen since its last report. Reports carry it to xdist's controller.
        self._checked = 0
        self._found: list[tuple[str, str, str]] = []
        self._total_checked = 0
        self._times: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], str] = {}

    def pytest_collection_finish(self) -> None:
        watch_mocks(self._observe, self._cleanups)
        self._fakes.watch(self._cleanups)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        fields: dict[str, Any] = vars(report)
        if self._checked or self._found:
            fields["strictmocks_audit"] = self._checked, self._found
            self._checked, self._found = 0, []
        checked, found = fields.get("strictmocks_audit", (0, ()))
        self._total_checked += checked
        for site, rule, explanation in found:
            self._times[site, rule] += 1
            self._examples.setdefault((site, rule), f"{explanation}\n  Seen in {report.nodeid}")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("strictmocks audit")
        for (site, rule), times in sorted(self._times.items()):
            repeats = f" ({times} times in all)" if times > 1 else ""
            terminalreporter.line(f"{site}: {rule} {self._examples[site, rule]}{repeats}")
        checked, found = self._total_checked, len(self._times)
        terminalreporter.line(
            f"Checked {checked} enqueue{'s' * (checked != 1)}, "
            f"and found {found} problem{'s' * (found != 1)}."
        )
        if not checked:
            terminalreporter.line(
                "No mock or fake class received an enqueue, so this says nothing about the code."
                " The tests may replace a layer above the queue: try `strictmocks lint`."
            )

    def _observe(self, call: Observed) -> None:
        caller = call.caller
        if caller.f_code in self._fakes.codes or scopes.innermost() is None:
            return
        if caller.f_globals.get("__name__", "").startswith(_RELAYS):
            return
        try:
            verdict = judge(call)
        except Exception:
            return  # too malformed to judge, and the audit must not change the call's result
        if verdict is None:
            return
        self._checked += verdict.enqueues
        for breach in dict.fromkeys(verdict.breaches):
            if not scopes.is_allowed(breach.rule):
                site = call_site(caller)
                explanation = f"{breach.message}\n  {breach.detail}\n  Fix: {breach.fix}"
                self._found.append((str(site), breach.rule, explanation))
                if self._fails_tests:
                    enforce.report(breach, site)
