"""Making a test's reports fail for what is known only after the test has run."""

import pytest
from _pytest import runner

# What a report carries to the process that prints. It is plain data, so it also comes from xdist's workers.
_LATE = "aiowhy_late"
_REMARK = "aiowhy_remark"


def run_with_reports_held(item: pytest.Item, nextitem: pytest.Item | None, plugin: object) -> None:
    """Run a test as pytest does, but report it after its teardown, which is when its loop shuts down."""
    manager = item.config.pluginmanager
    calls = manager.hook.pytest_runtest_protocol.get_hookimpls()
    # Plugins that run tests in their own way keep their turn. Hooks are called last to first.
    waiting = calls[: [call.plugin for call in calls].index(plugin)]
    done = [call.plugin for call in calls if call not in waiting or call.plugin is runner]
    if len(done) < len(calls) and manager.subset_hook_caller("pytest_runtest_protocol", done)(
        item=item, nextitem=nextitem
    ):
        return
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in runner.runtestprotocol(item, log=False, nextitem=nextitem):
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def fail(report: pytest.TestReport, text: str) -> None:
    """A report that has failed already keeps its own traceback."""
    if report.failed:
        report.sections.append(("aiowhy findings", text))
    else:
        report.outcome, report.longrepr = "failed", text


def fail_earlier_test(carrier: pytest.TestReport, item: pytest.Item, text: str) -> None:
    """xdist lets a worker report only on the test that it is running, so this travels with that report."""
    vars(carrier).setdefault(_LATE, []).append([item.nodeid, list(item.location), text])


def remark(carrier: pytest.TestReport, text: str) -> None:
    vars(carrier)[_REMARK] = text


class Receiver:
    """Acts on what reports carry, in the process that prints them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._remarks: list[str] = []

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, _REMARK):
            self._remarks.append(f"{report.nodeid}: {getattr(report, _REMARK)}")
        for nodeid, location, text in getattr(report, _LATE, ()):
            if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
                passed = terminal.stats.get("passed", [])
                passed[:] = [each for each in passed if each.nodeid != nodeid]
            late = pytest.TestReport(nodeid, tuple(location), {}, "failed", text, "call")
            self._config.hook.pytest_runtest_logreport(report=late)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._remarks:
            terminalreporter.section("aiowhy could not check these tests", yellow=True)
            for line in self._remarks:
                terminalreporter.line(line)
