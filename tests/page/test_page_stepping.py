"""What a learner sees and does."""

import re

import pytest
from playwright.sync_api import expect

from support import CASES, EXAMPLES, needs_eager


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def source_line(page, code):
    return page.locator(".code .line", has_text=code)


def test_the_first_step_shows_everything_together(breakfast):
    expect(breakfast.locator(".why")).to_contain_text("main runs because asyncio.run() started it")
    expect(breakfast.locator(".lists .ready .who")).to_have_text(["prepare #1", "prepare #2"])
    expect(breakfast.locator(".lists .waiting li")).to_have_text(["mainfor prepare #2"])
    expect(breakfast.locator(".printed .text")).to_have_text(["both ordered"])
    expect(source_line(breakfast, "await toast")).to_contain_text("main pauses")
    expect(source_line(breakfast, "def prepare").locator(".chip")).to_have_text(
        ["prepare #1 ready", "prepare #2 ready"]
    )


def test_the_second_step_explains_the_surprise(breakfast):
    breakfast.get_by_role("button", name="Next step").click()
    expect(breakfast.locator(".why")).to_contain_text("awaiting a task does not move it up the queue")
    expect(breakfast.locator(".lists .ready .who")).to_have_text(["prepare #2"])
    expect(breakfast.locator(".timers .who")).to_have_text(["prepare #1"])
    expect(source_line(breakfast, "await toast")).to_contain_text("main waiting")


def test_keys_step_both_ways_and_stop_at_the_ends(breakfast):
    position = breakfast.locator(".position b")
    for keys, step in [
        (["ArrowLeft"], 1),
        (["ArrowRight"] * 3, 4),
        (["ArrowLeft"], 3),
        (["End", "ArrowRight"], 6),
        (["c"], 5),
        (["["], 3),
        (["]"], 5),
        (["Home"], 1),
    ]:
        press(breakfast, *keys)
        expect(position).to_have_text(f"Step {step}")


def test_output_is_what_had_been_printed_by_then(breakfast):
    press(breakfast, "End")
    expect(breakfast.locator(".printed")).to_have_count(7)
    breakfast.locator(".printed", has_text="toast started").click()
    expect(breakfast.locator(".sentence .who")).to_have_text("prepare #2")
    expect(breakfast.locator(".printed .text")).to_have_text(["both ordered", "tea started", "toast started"])
    breakfast.get_by_text("Show 4 later lines").click()
    breakfast.locator(".printed", has_text="tea served").click()
    expect(breakfast.locator(".position b")).to_have_text("Step 6")


def test_play_runs_to_the_end_and_can_be_stopped(breakfast):
    breakfast.clock.install(time=0)
    breakfast.clock.pause_at(3600)
    press(breakfast, "Space")
    breakfast.clock.run_for(3000)
    press(breakfast, "Space")
    breakfast.clock.run_for(3000)
    expect(breakfast.locator(".position b")).to_have_text("Step 3")
    breakfast.get_by_role("button", name="Play").click()
    breakfast.clock.run_for(20_000)
    expect(breakfast.locator(".position b")).to_have_text("Step 6")
    expect(breakfast.get_by_role("button", name="Play")).to_be_visible()


def test_every_control_has_a_name_and_is_reached_by_tab(breakfast):
    controls = breakfast.locator("button:visible, input:visible")
    nameless = controls.evaluate_all(
        "all => all.filter((each) => !(each.ariaLabel || each.textContent)).length"
    )
    assert nameless == 0
    for _ in range(controls.count() + 10):
        press(breakfast, "Tab")
        breakfast.evaluate("document.activeElement.dataset.reached = 'yes'")
    expect(controls.and_(breakfast.locator(":not([data-reached])"))).to_have_count(0)
    press(breakfast, "Escape", "?")
    expect(breakfast.get_by_role("dialog")).to_contain_text("Step back, forward")


def test_the_theme_follows_the_system_and_can_be_switched(visit, breakfast_file):
    page = visit(breakfast_file, color_scheme="dark")
    dark = "rgb(15, 18, 24)"
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="light and dark").click()
    expect(page.locator("body")).not_to_have_css("background-color", dark)


@pytest.mark.parametrize(("width", "height"), [(1280, 600), (800, 720)])
def test_all_panels_fit_a_small_window(visit, breakfast_file, width, height):
    page = visit(breakfast_file, viewport={"width": width, "height": height})
    for panel in page.locator(".panel").all():
        expect(panel).to_be_in_viewport(ratio=0.99)


@needs_eager
def test_an_eager_start_interrupts_its_creator(view):
    page = view(EXAMPLES / "eager_start.py")
    press(page, "ArrowRight")
    expect(page.locator(".printed .text")).to_have_text(["tea started"])
    expect(page.locator(".lists .waiting li").first).to_have_text("mainfor the eager start of prepare #1")
    expect(source_line(page, "tea = ")).to_contain_text("main waiting")
    press(page, "ArrowRight")
    expect(page.locator(".position b")).to_have_text("Step 1")
    expect(page.locator(".lists .waiting li").first).to_have_text("mainfor the eager start of prepare #2")


def test_a_deadlock_shows_who_holds_what(view):
    page = view(CASES / "shared_kitchen" / "bug.py", run_options=("--timeout", "5"))
    page.get_by_role("button", name="deadlock").click()
    expect(page.locator(".why")).to_contain_text("Fix:")
    expect(page.locator(".code .faulty")).to_contain_text("async with")
    expect(page.locator(".lists .waiting")).to_contain_text(
        re.compile("bread.*held by meringue.*meringue.*held by bread")
    )


def test_a_lock_changes_hands_in_the_step_that_releases_it(view):
    page = view("""
        import asyncio

        async def use(lock):
            async with lock:
                await asyncio.sleep(0)

        async def main():
            lock = asyncio.Lock()
            await asyncio.gather(use(lock), use(lock), use(lock))

        asyncio.run(main())
    """)
    last = page.locator(".lists .waiting li").last
    press(page, *["ArrowRight"] * 3)
    expect(last).to_have_text("use #3for a lock, held by use #1")
    press(page, "ArrowRight")
    expect(last).to_have_text("use #3for a lock, held by use #2")


def test_a_cancelled_timer_leaves_the_list(view):
    page = view("""
        import asyncio

        async def main():
            timer = asyncio.get_running_loop().call_later(500, print)
            forever = asyncio.create_task(asyncio.sleep(float("inf")))
            await asyncio.sleep(0)
            timer.cancel()
            await asyncio.sleep(0)
            forever.cancel()

        asyncio.run(main())
    """)
    press(page, "ArrowRight")
    expect(page.locator(".timers li")).to_contain_text(["500 s timer at line 4", "never"])
    press(page, "ArrowRight")
    expect(page.locator(".timers .who")).to_have_text(["sleep"])


def test_the_source_follows_a_task_into_another_file(project, view):
    project.write("import asyncio\n\nasync def brew():\n    await asyncio.sleep(0)\n", "kettle.py")
    page = view("""
        import asyncio, kettle

        async def main():
            await asyncio.create_task(kettle.brew())

        asyncio.run(main())
    """)
    expect(page.locator(".code")).to_contain_text("async def main")
    press(page, "ArrowRight")
    expect(page.locator(".code")).to_contain_text("async def brew")
    page.get_by_label("File").select_option("app.py")
    expect(source_line(page, "create_task")).to_contain_text("main waiting")


def test_each_loop_has_a_queue_of_its_own(view):
    page = view("""
        import asyncio, threading

        async def inner():
            print("inner")

        async def main():
            queued = asyncio.create_task(asyncio.sleep(0))
            thread = threading.Thread(target=asyncio.run, args=[inner()], name="side")
            thread.start()
            thread.join()
            await queued

        asyncio.run(main())
    """)
    expect(page.locator(".lists .ready .who")).to_have_text(["sleep"])
    press(page, "ArrowRight")
    expect(page.locator(".state .loop")).to_have_text("side")
    expect(page.locator(".lists .ready .who")).to_have_count(0)


def test_a_run_without_a_loop_says_so(view):
    expect(view("import asyncio").locator("main")).to_contain_text("Nothing was recorded")


def test_a_run_with_output_but_no_steps_opens(view):
    expect(view("import asyncio; print('hello')").locator("main")).to_contain_text("Nothing was recorded")


def test_a_killed_run_says_what_is_missing(view):
    page = view(
        "import asyncio\nasyncio.run(asyncio.sleep(0))\nimport time\ntime.sleep(600)",
        run_options=("--timeout", "4"),
    )
    expect(page.locator(".notices")).to_contain_text("no end")
