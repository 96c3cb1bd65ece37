"""`--aiowhy-explore` and its marker: each run of the search is the test's own setup, call and teardown."""

import inspect
import os
import shlex
from collections.abc import Generator
from dataclasses import replace
from io import StringIO
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from aiowhy.analysis import words
from aiowhy.errors import AiowhyError
from aiowhy.pytest_plugin import EXPLORE_MARKER, MARKER
from aiowhy.pytest_plugin.marker import is_exempt
from aiowhy.search import notes, tokens
from aiowhy.search.in_process import InProcessRunner
from aiowhy.search.replaying import replay_in
from aiowhy.search.report import DEFAULT_RUNS, Report, Settings
from aiowhy.search.searching import search
from aiowhy.search.trial import NotRepeatableError
from aiowhy_probe.timing.plan import FAST_FORWARD, REAL, Plan

# What a test's report carries to the summary. It is plain data, so it also comes back from xdist's workers.
_SUMMARY = "aiowhy_explored"
_PAIR_WIDTH = 140


class Exploring:
    def __init__(self, config: pytest.Config) -> None:
        self._option = option = config.option
        try:
            Settings(runs=option.aiowhy_explore or DEFAULT_RUNS, seed=option.aiowhy_seed)
            self._token = tokens.decode(option.aiowhy_replay) if option.aiowhy_replay else None
        except AiowhyError as error:
            raise pytest.UsageError(f"aiowhy: {error}") from None
        self._attempts: _Attempts | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        is_asked = self._option.aiowhy_explore or self._token or item.get_closest_marker(EXPLORE_MARKER)
        if not is_asked or not isinstance(item, pytest.Function) or is_exempt(item, "explore"):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        attempts = self._attempts = _Attempts(item)
        # A search fails many times over. Only a replay is for the debugger.
        debugging = None if self._token else item.config.pluginmanager.get_plugin("pdbinvoke")
        if debugging:
            item.config.pluginmanager.unregister(debugging)
        try:
            reports = self._explore(item, attempts)
        finally:
            self._attempts = None
            if debugging:
                item.config.pluginmanager.register(debugging, "pdbinvoke")
        for report in _with_wider_teardown(item, nextitem, reports):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if self._attempts is not None and call.excinfo is not None:
            self._attempts.error = self._attempts.error or call.excinfo.value
        return (yield)

    def _explore(self, item: pytest.Function, attempts: _Attempts) -> list[pytest.TestReport]:
        way_out = None if self._option.aiowhy_allow_network else "--aiowhy-allow-network lifts that"
        try:
            settings = self._settings(item)
            with InProcessRunner(attempts.run, way_out) as runner:
                if not _warm_up(item, runner, attempts, settings):
                    return attempts.reports
                usual = attempts.reports
                found = self._search(item, runner, settings)
        except AiowhyError as error:
            return _failed(item, attempts.reports, f"aiowhy: {error}")
        passed_at_first = all(report.passed for report in usual)
        if found.failure and found.failure.undisturbed and passed_at_first and not self._token:
            found.gave_up = str(NotRepeatableError(found.failure.problem))
        elif found.failure:
            return _failed(item, attempts.failing or usual, _told(item, found))
        elif notes.REAL_CLOCK in found.notes:
            usual = attempts.reports
        remarks = [found.gave_up] if found.gave_up else found.details(with_hints=False)
        vars(usual[-1])[_SUMMARY] = {"runs": 0 if found.gave_up else found.runs, "remarks": remarks}
        return usual

    def _search(self, item: pytest.Item, runner: InProcessRunner, settings: Settings) -> Report:
        # `--aiowhy` has judged the first run. In these it would take each delay for a blocked loop.
        item.add_marker(MARKER)
        try:
            return replay_in(runner, self._token, settings) if self._token else search(runner, settings)
        finally:
            item.own_markers.pop()

    def _settings(self, item: pytest.Item) -> Settings:
        """What the marker says goes before the command line."""
        option, marker = self._option, item.get_closest_marker(EXPLORE_MARKER)
        usual = Settings(
            option.aiowhy_explore or DEFAULT_RUNS, option.aiowhy_seed, sleep_as_io=option.aiowhy_sleep_as_io
        )
        if option.aiowhy_max_delay is not None:
            usual = replace(usual, max_delay=option.aiowhy_max_delay)
        if marker is None:
            return usual
        try:
            return replace(
                usual, **dict(zip(["runs"], marker.args, strict=bool(marker.args))), **marker.kwargs
            )
        except TypeError, ValueError:
            raise AiowhyError(
                f"{EXPLORE_MARKER} takes runs, seed, max_delay, sleep_as_io and timeout"
            ) from None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        reports = [report for group in terminalreporter.stats.values() for report in group]
        told = [(report.nodeid, getattr(report, _SUMMARY)) for report in reports if hasattr(report, _SUMMARY)]
        if not told:
            return
        terminalreporter.section("aiowhy explore")
        runs = [summary["runs"] for _, summary in told if summary["runs"]]
        terminalreporter.line(
            f"{words.count(len(runs), 'test')} passed every timing tried, "
            f"in {words.count(sum(runs), 'run')}. That is no proof: other timings exist."
        )
        for name, summary in told:
            for remark in summary["remarks"]:
                terminalreporter.line(f"{name}: {remark}")


class _Attempts:
    """Runs one test again and again. Fixtures of a wider scope than the function's stay up meanwhile."""

    def __init__(self, item: pytest.Function) -> None:
        self._item = item
        self._properties = list(item.user_properties)
        # Of the latest run, and of the latest one that failed.
        self.reports: list[pytest.TestReport] = []
        self.failing: list[pytest.TestReport] = []
        self.error: BaseException | None = None

    def run(self) -> None:
        item = self._item
        item._report_sections.clear()
        item.user_properties[:] = self._properties
        if self.reports and vars(item).pop("_instance", None) is not None:
            # A method gets a new instance of its class.
            item._obj = None
        self.error = None
        self.reports = runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
        error, self.error = self.error, None
        if any(report.failed for report in self.reports):
            self.failing = self.reports
            raise error or AssertionError(
                next(report.longreprtext for report in self.reports if report.failed)
            )


def _warm_up(item: pytest.Function, runner: InProcessRunner, attempts: _Attempts, settings: Settings) -> bool:
    """Run once, which sets up the wider fixtures, and say whether there is something to explore.

    A plain function may or may not start a loop. Until that is known, it runs as it would without aiowhy.
    """
    is_async = inspect.iscoroutinefunction(inspect.unwrap(item.obj)) or inspect.iscoroutinefunction(item.obj)
    runner.guards_from_start = is_async
    plan = Plan(clock=FAST_FORWARD, real_limit=settings.timeout) if is_async else Plan(clock=REAL)
    outcome = runner.run(plan)
    runner.guards_from_start = True
    is_set_aside = any(report.skipped or hasattr(report, "wasxfail") for report in attempts.reports)
    return bool(outcome.polls) and not is_set_aside and attempts.reports[0].passed


def _told(item: pytest.Item, found: Report) -> str:
    from rich.console import Console

    from aiowhy.terminal.pair import columns_of, print_pair, print_verdict

    assert found.failure is not None
    text = StringIO()
    console = Console(file=text, width=_PAIR_WIDTH, color_system=None, force_jupyter=False)
    name = "::".join(
        [os.path.relpath(item.path, item.config.invocation_params.dir), item.nodeid.partition("::")[2]]
    )
    command = ["pytest", f"--aiowhy-replay={found.failure.token}", name]
    recording = ["aiowhy", "replay", found.failure.token, "pytest", name]
    ways = [f"Replay it: {shlex.join(command)}", f"To keep a trace for why and view: {shlex.join(recording)}"]
    print_verdict(console, found.headline, [*found.details(), *ways], True)
    if columns := columns_of(found.failure):
        print_pair(console, *columns)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _failed(item: pytest.Item, reports: list[pytest.TestReport], text: str) -> list[pytest.TestReport]:
    """The test's own traceback where it has one, with `text` beside it."""
    own = next((report for report in reports if report.failed), None)
    if own is not None and "aiowhy.search.in_process.Stopped" not in own.longreprtext:
        own.sections.insert(0, ("aiowhy explore", text))
        return reports
    failed = _report(item, "call", lambda: pytest.fail(text, pytrace=False))
    failed.sections = reports[-1].sections if reports else []
    return [_report(item, "setup", lambda: None), failed, _report(item, "teardown", lambda: None)]


def _report(item: pytest.Item, when: Any, action: Any) -> pytest.TestReport:
    return pytest.TestReport.from_item_and_call(item, pytest.CallInfo.from_call(action, when))


def _with_wider_teardown(
    item: pytest.Item, nextitem: pytest.Item | None, reports: list[pytest.TestReport]
) -> list[pytest.TestReport]:
    """Take down the fixtures that the next test does not share."""
    teardown = _report(item, "teardown", lambda: item.session._setupstate.teardown_exact(nextitem))
    return [*reports[:-1], teardown] if teardown.failed else reports
