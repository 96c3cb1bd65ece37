import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import EXAMPLES, Project

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# Only a broken test waits this long.
PATIENCE_MS = 60_000


# Playwright keeps an event loop running in this thread, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        reason = f"no browser on PATH: looked for {', '.join(BROWSERS)}"
        if os.environ.get("AIOWHY_TEST_BROWSER") == "required":
            pytest.fail(reason)
        pytest.skip(reason)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails on a console error, a dialog, or a request for anything else."""
    troubles, tabs = [], []

    def open_file(path, **options):
        tab = browser.new_page(**{"viewport": {"width": 1366, "height": 700}, "offline": True, **options})
        tabs.append(tab)
        tab.set_default_timeout(PATIENCE_MS)
        address = path.as_uri()
        tab.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        tab.on("pageerror", lambda error: troubles.append(error.stack))
        tab.on("request", lambda request: request.url != address and troubles.append(request.url))
        tab.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        tab.goto(address)
        return tab

    yield open_file
    for tab in tabs:
        # The timeline is drawn a frame later, and may fail only then.
        tab.screenshot()
        tab.close()
    assert troubles == []


def write_page(project, program, *options, run_options=()):
    project.record(program, *run_options)
    result = project.aiowhy("view", "-o", "page.html", *options)
    assert result.returncode == 0, result.stderr
    return project.folder / "page.html"


@pytest.fixture
def view(project, visit):
    """Records a program, and opens its page."""
    return lambda *arguments, **options: visit(write_page(project, *arguments, **options))


@pytest.fixture(scope="module")
def breakfast_file(tmp_path_factory):
    return write_page(Project(tmp_path_factory.mktemp("breakfast")), EXAMPLES / "await_order.py")


@pytest.fixture
def breakfast(visit, breakfast_file):
    """The page of examples/await_order.py."""
    return visit(breakfast_file)
