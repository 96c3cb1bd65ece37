"""The two-run page of compare and explore."""

from playwright.sync_api import expect

from support import CASES, EXAMPLES, needs_eager


@needs_eager
def test_compare_shows_both_starts_from_their_first_difference(project, visit):
    result = project.aiowhy("compare", "--html", "pair.html", EXAMPLES / "await_order.py")
    assert result.returncode == 1, result.stderr
    page = visit(project.folder / "pair.html")
    lazy, eager = (page.get_by_role("article", name=name) for name in ("lazy", "eager"))
    expect(page.locator("#verdict")).to_contain_text("output differs")
    expect(page.locator(".why .tag")).to_have_text(["first difference"] * 2)
    assert lazy.bounding_box()["y"] == eager.bounding_box()["y"]
    expect(eager.locator(".timeline")).to_be_in_viewport(ratio=0.99)

    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    expect(lazy.locator(".printed .text")).to_have_text(["both ordered", "tea started"])
    expect(eager.locator(".printed .text")).to_have_text(["tea started"])

    page.get_by_label("Step both runs").uncheck()
    eager.get_by_role("button", name="Last step").click()
    expect(page.locator(".position b")).to_have_text(["Step 2", "Step 6"])
    page.get_by_role("button", name="Go to first difference").click()
    expect(page.locator(".why .tag")).to_have_count(2)


@needs_eager
def test_the_verdict_shows_names_as_code_and_output_as_it_was_printed(project, visit):
    program = project.write("""
        import asyncio

        async def greet():
            print("run `<i>make</i>` now")

        async def main():
            task = asyncio.create_task(greet(), name="<b>greeter</b>")
            print('say " `hello`')
            await task

        asyncio.run(main())
    """)
    assert project.aiowhy("compare", "--html", "pair.html", program).returncode == 1
    verdict = visit(project.folder / "pair.html").locator("#verdict")
    expect(verdict.locator("h2")).to_contain_text(
        '"say " `hello`" where eager start prints "run `<i>make</i>` now"'
    )
    expect(verdict.locator("code")).to_contain_text(["<b>greeter</b>", "create_task"])
    expect(verdict.locator("p")).not_to_contain_text("`")
    expect(verdict.locator("b, i")).to_have_count(0)


def test_explore_shows_the_passing_and_the_failing_run(project, visit):
    result = project.aiowhy(
        "explore", "--jobs", "1", "--html", "pair.html", CASES / "coffee_stamps" / "bug.py"
    )
    assert result.returncode == 1, result.stderr
    page = visit(project.folder / "pair.html")
    expect(page.locator(".run-title")).to_contain_text(["pass", "fail"])
    expect(page.locator(".why .tag", has_text="first difference")).to_have_count(2)
