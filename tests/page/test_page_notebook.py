"""A recording in Jupyter, through a real kernel."""

import pytest
from jupyter_client.manager import run_kernel
from playwright.sync_api import expect

CELL = """
import asyncio, aiowhy

async def brew(drink):
    await asyncio.sleep(0.01)
    print(drink, "&lt;ready>")

with aiowhy.record() as recording:
    await asyncio.gather(brew("tea"), brew('"coffee"'))
recording
"""


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """What the cell's result looks like, by media type."""
    messages = []
    with run_kernel(cwd=tmp_path_factory.mktemp("notebook"), startup_timeout=200) as client:
        reply = client.execute_interactive(CELL, output_hook=messages.append, timeout=200)
    assert reply["content"]["status"] == "ok", reply["content"]
    [result] = [message for message in messages if message["msg_type"] == "execute_result"]
    return result["content"]["data"]


def test_a_recording_shows_as_the_page(shown, visit, tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f'<meta charset="utf-8"><p>a cell</p>{shown["text/html"] * 2}', encoding="utf-8")
    page = visit(notebook)
    first, second = (page.locator("iframe").nth(index).content_frame for index in range(2))
    expect(first.locator(".code")).to_contain_text("async def brew(drink):")
    first.get_by_role("button", name="Last step").click()
    expect(first.locator(".printed .text")).to_have_text(["tea &lt;ready>", '"coffee" &lt;ready>'])
    expect(first.get_by_role("tree")).to_contain_text("brew #2")
    expect(second.locator(".printed")).to_have_count(0)
