"""CPython's own tests of asyncio pass while they are recorded."""

import re

import pytest

MODULES = "tasks taskgroups locks queues timeouts waitfor futures runners eager_task_factory".split()  # noqa: SIM905


@pytest.mark.parametrize("name", MODULES)
def test_module_passes(project, name):
    module = f"test.test_asyncio.test_{name}"
    if project.python("-c", f"import {module}").returncode:
        pytest.skip(f"this Python does not ship {module}")
    result = project.aiowhy("run", "-q", "-m", "unittest", module)
    assert result.returncode == 0, result.stderr[-6000:]
    assert re.search(r"^Ran [1-9]\d* tests", result.stderr, re.MULTILINE)
    # A fault in the probe would have ended the recording early, and left the rest of the tests unwatched.
    assert project.json("show")["missing"] == []
