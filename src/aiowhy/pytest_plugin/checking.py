"""`--aiowhy`: each test is recorded from its setup to its teardown, and fails on a finding."""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from threading import get_ident
from typing import TYPE_CHECKING, Any

import pytest

from aiowhy import rules
from aiowhy.errors import AiowhyError
from aiowhy.pytest_plugin import MARKER, reports
from aiowhy.pytest_plugin.leftovers import Leftovers, Owner, are_left
from aiowhy.pytest_plugin.marker import ignored_names, is_exempt
from aiowhy.pytest_plugin.tape import Tape, clock_origin
from aiowhy_probe import clock, recorder
from aiowhy_probe.hooks import hangs, patching, wakers

if TYPE_CHECKING:
    from aiowhy.model import Model

_ALL_RULES = frozenset(rules.RULES)


@dataclass
class _Test:
    owner: Owner
    tape: Tape
    thread: int = field(default_factory=get_ident)
    # Those that have not been logged yet, by phase, each with the time at which its phase ended.
    reports: dict[str, tuple[pytest.TestReport, float]] = field(default_factory=dict)
    # What was found while the test hung.
    deadlock: str = ""


def _is_set_aside(report: pytest.TestReport) -> bool:
    """Skipped, or expected to fail. pytest counts no failure of a report that is marked as expected."""
    return report.skipped or hasattr(report, "wasxfail")


class Checking:
    def __init__(self, config: pytest.Config) -> None:
        try:
            self._settings = rules.load_settings(config.rootpath)
        except AiowhyError as error:
            raise pytest.UsageError(f"aiowhy: {error}") from None
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(reports.Receiver(config), "aiowhy-reports")
        self._is_holding = self._is_last = False
        self._leftovers: Leftovers | None = None
        self._test: _Test | None = None

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        reports.run_with_reports_held(item, nextitem, self)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self._is_last = False
        ignored = _ALL_RULES if is_exempt(item) else ignored_names(item) | self._settings.ignore
        self._begin(Owner(item, _ALL_RULES - ignored))
        yield
        try:
            rules.known_rules(ignored_names(item) - {"explore"}, f"@pytest.mark.{MARKER}")
        except AiowhyError as error:
            raise pytest.fail.Exception(f"aiowhy: {error}", pytrace=False) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        test, leftovers = self._test, self._leftovers
        # A fixture can set up another, whose end is not the end of its own.
        if test is None or leftovers is None or fixturedef.scope == "function" or leftovers.in_wider_fixture:
            return (yield)
        leftovers.note_turn(test.owner, in_wider_fixture=True)
        try:
            return (yield)
        finally:
            leftovers.note_turn(test.owner)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        self._is_last = nextitem is None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (test := self._test) is not None:
            test.reports[report.when] = report, clock.now()
            if report.when == "teardown":
                self._test = None
                test.tape.stop()
                self._judge_safely(test, report)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Another plugin may run the test and log each report at once. Then only a later one can fail."""
        if self._test is not None and self._test.reports.get(report.when, [None])[0] is report:
            del self._test.reports[report.when]

    def pytest_enter_pdb(self) -> None:
        if self._test is not None:
            self._test.owner.rules -= {"blocked-loop", "deadlock"}

    def pytest_sessionfinish(self) -> None:
        self._stop()

    def _begin(self, owner: Owner) -> None:
        # A fault in the probe takes its hooks out.
        if self._test is not None or not patching.undo:
            self._stop()
        if not self._is_holding:
            recorder.hold()
            self._is_holding, hangs.on_alert = True, self._end_deadlock
        self._leftovers = self._leftovers or Leftovers()
        self._leftovers.note_turn(owner)
        self._test = _Test(owner, Tape())

    def _stop(self) -> None:
        for recording in filter(None, [self._test, self._leftovers]):
            recording.tape.stop()
        if self._is_holding:
            recorder.release()
        self._is_holding = False
        self._test = self._leftovers = hangs.on_alert = None

    def _judge_safely(self, test: _Test, teardown: pytest.TestReport) -> None:
        """A fault of aiowhy's own must neither end the session nor pass for a clean test."""
        try:
            self._judge(test, teardown)
        except Exception as error:
            reports.remark(teardown, f"a fault in aiowhy ({type(error).__name__}: {error})")

    def _judge(self, test: _Test, teardown: pytest.TestReport) -> None:
        leftovers = self._leftovers
        assert leftovers is not None
        goes_on = leftovers.are_inherited
        if test.tape.saw_asyncio:
            model = test.tape.read()
            goes_on = are_left(model)
            if model.missing:
                reports.remark(teardown, " ".join(model.missing))
            if not is_exempt(test.owner.item):
                found = self._find(model, test.owner.rules)
                self._report(test, model, [each for each in found if not leftovers.can_wait(model, each)])
        if any(report.failed or _is_set_aside(report) for report, _ in test.reports.values()):
            test.owner.rules = frozenset()
        if goes_on and not self._is_last:
            leftovers.are_inherited = True
            return
        self._leftovers = None
        leftovers.tape.stop()
        if leftovers.are_inherited:
            self._report_leftovers(test, leftovers, teardown)

    def _find(self, model: Model, chosen: frozenset[str]) -> list[rules.Finding]:
        return rules.find(model, replace(self._settings, ignore=_ALL_RULES - chosen))

    def _report(self, test: _Test, model: Model, findings: list[rules.Finding]) -> None:
        held = test.reports
        if any(_is_set_aside(report) for report, _ in held.values()):
            return
        failed = [each for each in held.values() if each[0].failed]
        if not (findings or failed or test.deadlock):
            return
        from aiowhy.pytest_plugin import texts

        report, ended = failed[0] if failed else held.get("call", held["teardown"])
        if test.deadlock:
            # Its own traceback only says that the loop was stopped, and the rest follows from that.
            report.outcome, report.longrepr = "failed", test.deadlock
        elif findings:
            reports.fail(report, texts.findings_text(model, findings))
        if story := texts.end_of_story(model, ended - clock_origin(model)):
            report.sections.append(("aiowhy: the end of the story", story))

    def _report_leftovers(self, test: _Test, leftovers: Leftovers, teardown: pytest.TestReport) -> None:
        model = leftovers.tape.read()
        for owner, findings in leftovers.findings(model, self._settings):
            from aiowhy.pytest_plugin.texts import findings_text

            if owner is test.owner:
                reports.fail(teardown, findings_text(model, findings))
            else:
                remark = f"Its loop outlived it, so this was known only after {test.owner.item.nodeid}."
                reports.fail_earlier_test(teardown, owner.item, findings_text(model, findings, remark))

    def _end_deadlock(self) -> None:
        """The probe's thread calls this when a wait does not move. Stopping its loop ends the test."""
        test = self._test
        if test is None or "deadlock" not in test.owner.rules:
            return
        recorder.flush()
        model = test.tape.read()
        if findings := self._find(model, frozenset({"deadlock"})):
            from aiowhy.pytest_plugin.texts import findings_text

            test.deadlock = test.deadlock or findings_text(model, findings)
            if running := wakers.running.get(test.thread):
                running.stop()
