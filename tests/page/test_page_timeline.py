"""What an engineer does in the timeline."""

import re
import shlex

import pytest
from playwright.sync_api import expect

import aiowhy
from aiowhy.page import Scope, render
from support import Project

TIMES = "\N{MULTIPLICATION SIGN}"
SHOP = """
    import asyncio, time

    async def pack(number):
        await asyncio.sleep(0)
        if number == 17:
            time.sleep(0.3)
            print("parcel jammed")

    async def order(number):
        await asyncio.create_task(pack(number))

    async def main():
        await asyncio.gather(*map(order, range(30)))

    asyncio.run(main())
"""
CROWD = """
    import asyncio

    async def worker():
        for _ in range({turns}):
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*[worker() for _ in range({tasks})])

    asyncio.run(main())
"""


@pytest.fixture(scope="module")
def shop_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shop"))
    project.record(SHOP, "-o", "shop.aiowhy")
    project.aiowhy("view", "shop.aiowhy")
    return project


@pytest.fixture
def shop(visit, shop_project):
    return visit(shop_project.folder / "shop.html")


def picture(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.locator("canvas").evaluate("canvas => canvas.toDataURL()")


def point(page, label, share):
    """The spot in a task's row, at this share of the timeline's width."""
    row, canvas = (
        page.get_by_role("treeitem", name=label).bounding_box(),
        page.locator("canvas").bounding_box(),
    )
    return canvas["x"] + canvas["width"] * share, row["y"] + row["height"] / 2


def test_lanes_nest_under_their_creators(breakfast):
    expect(breakfast.locator('.label[aria-level="1"] .who')).to_have_text(["main"])
    expect(breakfast.locator('.label[aria-level="2"] .who')).to_have_text(["prepare #1", "prepare #2"])


def test_pointing_at_a_step_and_clicking_it_explains_it(breakfast):
    spot = point(breakfast, "prepare #1", 3.5 / 6)
    breakfast.mouse.move(*spot)
    expect(breakfast.locator(".tip")).to_contain_text("step 4")
    breakfast.mouse.click(*spot)
    expect(breakfast.locator(".why")).to_contain_text("prepare #1 runs because its 100 ms timer fired")


def test_real_time_gives_a_long_step_its_share_of_the_width(shop):
    shop.get_by_role("button", name="Real time").click()
    shop.mouse.click(*point(shop, "pack", 0.5))
    expect(shop.locator(".why")).to_contain_text("parcel jammed")


def test_zoom_pan_and_fit(shop):
    whole = picture(shop)
    shop.mouse.move(*point(shop, "main", 0.5))
    shop.keyboard.down("Control")
    shop.mouse.wheel(0, -200)
    shop.keyboard.up("Control")
    shop.keyboard.press("+")
    zoomed = picture(shop)
    shop.mouse.down()
    shop.mouse.move(*point(shop, "main", 0.4))
    shop.mouse.up()
    assert len({whole, zoomed, picture(shop)}) == 3
    shop.keyboard.press("0")
    assert picture(shop) == whole


def test_many_tasks_of_one_coroutine_are_folded_until_opened(shop):
    expect(shop.get_by_role("treeitem")).to_have_text(["main", f"▸order{TIMES}30", f"▸pack{TIMES}30"])
    shop.get_by_role("treeitem", name="order").click()
    expect(shop.locator(".label .who").nth(2)).to_have_text("pack #1")
    shop.keyboard.press("f")
    expect(shop.get_by_role("treeitem")).to_have_count(3)


def test_the_keyboard_chooses_and_unfolds_rows(shop):
    shop.get_by_role("tree").focus()
    for key in ("ArrowDown", "Enter", "ArrowDown"):
        shop.keyboard.press(key)
    expect(shop.get_by_role("treeitem", selected=True)).to_have_text("pack #1")
    expect(shop.locator(".why")).to_contain_text("It was created by order #1 at line 10")


def test_search_finds_output_and_tasks(shop):
    shop.keyboard.press("/")
    shop.keyboard.type("JAMMED")
    expect(shop.locator(".label .who")).to_have_text(["main", "order #18", "pack #18"])
    shop.keyboard.press("Enter")
    expect(shop.locator(".sentence .who")).to_have_text("pack #18")
    shop.get_by_role("searchbox").fill("order #30")
    expect(shop.locator(".matches")).to_have_text("2 steps")
    shop.get_by_role("searchbox").fill("(nothing")
    expect(shop.get_by_role("treeitem")).to_have_count(0)
    shop.keyboard.press("Escape")
    expect(shop.get_by_role("treeitem")).to_have_count(3)


def test_a_finding_leads_to_its_line_and_step(shop):
    shop.get_by_role("tab", name="Findings").click()
    shop.locator(".item.finding", has_text="blocked-loop").first.click()
    expect(shop.locator(".code .faulty")).to_contain_text("time.sleep(0.3)")
    expect(shop.locator(".chip.now")).to_contain_text("pack #18")


def test_a_rule_that_the_project_ignores_stays_off_the_page(project, shop_project, visit):
    project.write('[tool.aiowhy]\nignore = ["blocked-loop"]', "pyproject.toml")
    project.aiowhy("view", shop_project.folder / "shop.aiowhy", "-o", "page.html")
    page = visit(project.folder / "page.html")
    page.get_by_role("tab", name="Findings").click()
    expect(page.locator(".list")).to_have_text("No findings.")


def test_the_slowest_tasks_are_one_click_away(shop):
    shop.get_by_role("tab", name="Slowest").click()
    first = shop.locator(".item.slow").first
    name = first.locator(".who").inner_text()
    first.click()
    expect(shop.get_by_role("treeitem", selected=True)).to_contain_text(name)
    expect(shop.locator(".why")).to_contain_text(re.compile("running.*delayed.*waiting"))


def test_a_run_past_the_limit_gets_a_window_on_its_finding(visit, shop_project):
    model = aiowhy.load(shop_project.folder / "shop.aiowhy").model
    path = shop_project.folder / "part.html"
    path.write_text(render(model, Scope(most_steps=20)), encoding="utf-8")
    page = visit(path)
    expect(page.locator(".notices")).to_contain_text(
        re.compile(r"holds 20 of 122 steps.*\d+ earlier and \d+ later")
    )
    page.keyboard.press("End")
    page.get_by_role("tab", name="Output").click()
    expect(page.locator(".printed .text")).to_have_text(["parcel jammed"])
    expect(page.locator(".lists .waiting .who").first).to_have_text("main")


def test_the_overview_gives_a_command_for_the_same_trace(project, visit):
    project.record(SHOP, "-o", "the shop.aiowhy")
    project.record("print('a later run')")
    project.aiowhy("view", "the shop.aiowhy", "--since", "200ms")
    page = visit(project.folder / "the shop.html")
    bars = page.locator(".bars").bounding_box()
    page.mouse.click(bars["x"] + 0.5, bars["y"] + 5)
    expect(page.locator(".command")).to_contain_text("--since")
    _, *command = shlex.split(page.locator(".command").inner_text())
    assert project.aiowhy(*command).stdout.startswith("Wrote the shop.html")


def test_a_short_task_that_is_chosen_fills_the_real_time_axis(view):
    page = view("""
        import asyncio

        async def blink():
            print("blink")

        async def main():
            asyncio.create_task(blink())
            await asyncio.sleep(1)

        asyncio.run(main())
    """)
    page.keyboard.press("t")
    page.keyboard.press("s")
    page.locator(".item.slow", has_text="blink").click()
    picture(page)
    row, canvas = (page.locator(part).last.bounding_box() for part in (".label", "canvas"))
    page.mouse.click(canvas["x"] + canvas["width"] / 2, row["y"] + row["height"] / 2)
    expect(page.locator(".why .sentence")).to_contain_text("blink runs because")


def test_long_names_and_lists_leave_every_list_in_sight(view):
    page = view("""
        import asyncio

        async def main():
            tasks = [asyncio.create_task(asyncio.sleep(0.01), name="x" * 400) for _ in range(30)]
            await asyncio.gather(*tasks)

        asyncio.run(main())
    """)
    for _ in range(9):
        page.keyboard.press("ArrowRight")
    assert page.locator(".queued").first.bounding_box()["height"] < 30
    expect(page.locator(".timers h3")).to_be_in_viewport(ratio=0.9)


def test_ten_thousand_tasks_are_all_there_but_few_are_drawn(view):
    # With no gather(), whose callbacks are steps on the page if the machine holds one up.
    page = view("""
        import asyncio

        async def worker():
            await asyncio.sleep(0)

        async def main():
            await [asyncio.create_task(worker()) for _ in range(10_000)][-1]

        asyncio.run(main())
    """)
    expect(page.locator(".notices")).to_be_hidden()
    expect(page.locator(".ready .count")).to_have_text("10,000")
    page.keyboard.press("f")
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("treeitem", selected=True)).to_have_text("worker #10000")
    assert page.locator("*").count() < 2000


def test_a_busy_server_has_a_lane_for_each_handler(view):
    page = view("""
        import asyncio, httpx, uvicorn
        from fastapi import FastAPI

        api = FastAPI()

        @api.get("/")
        async def menu():
            await asyncio.sleep(0.001)

        async def main():
            server = uvicorn.Server(uvicorn.Config(api, port=0, log_level="warning"))
            serving = asyncio.create_task(server.serve())
            while not server.started:
                await asyncio.sleep(0.01)
            port = server.servers[0].sockets[0].getsockname()[1]
            async with httpx.AsyncClient(timeout=None, trust_env=False) as client:
                await asyncio.gather(*(client.get(f"http://127.0.0.1:{port}") for _ in range(20)))
            server.should_exit = True
            await serving

        asyncio.run(main())
    """)
    page.get_by_role("searchbox").fill("menu")
    expect(page.get_by_role("treeitem").last).to_have_text(f"▸menu{TIMES}20")
    page.keyboard.press("Enter")
    expect(page.locator(".sentence .who")).to_have_text("menu #1")


def test_a_long_chain_of_creators_stays_shallow(view):
    page = view("""
        import asyncio

        async def tick(left, done):
            if left:
                done.task = asyncio.create_task(tick(left - 1, done))
            else:
                done.set()

        async def main():
            await tick(3000, done := asyncio.Event())
            await done.wait()

        asyncio.run(main())
    """)
    expect(page.get_by_role("treeitem").last).to_have_text(f"▸tick{TIMES}2,997")
