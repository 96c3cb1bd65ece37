"""Users' text shows as it was written, and does nothing."""

from playwright.sync_api import expect

TEXTS = [
    "</script><script>alert(1)</script>",
    '<img src="missing.png" onerror="alert(2)"> &amp; <!-- <script>',
    "[red]x[/red] $data ${script} `${alert(3)}`",
    "नमस्ते 👩‍🔬  two  spaces",
]
PROGRAM = f"""
    import asyncio

    async def speak(text):
        print(text)
        raise ValueError(text)  # </script><b>bold</b> नमस्ते

    async def main():
        for text in {TEXTS!r}:
            task = asyncio.create_task(speak(text), name=text)
            await asyncio.sleep(0)
        print("\\x1b[31mred\\x00\\u202e")

    asyncio.run(main())
"""


def test_names_output_source_and_messages_stay_text(project, view):
    page = view(project.write(PROGRAM, "a &lt; नाम.py"))
    assert page.title().startswith("a &lt; नाम.py")
    expect(page.locator(".code")).to_contain_text("# </script><b>bold</b> नमस्ते")
    page.get_by_role("tab", name="Findings").click()
    expect(page.locator(".item.finding").first).to_contain_text(TEXTS[0])
    page.keyboard.press("End")
    page.get_by_role("tab", name="Output").click()
    printed = page.locator(".printed .text").all_inner_texts()
    assert {*TEXTS, r"\x1b[31mred\x00\u202e"} <= set(printed)
    for text in TEXTS:
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator(".label .who").last).to_have_text(text)
        page.locator(".label").last.click()
        assert page.locator(".sentence .who").inner_text() == text
        expect(page.locator(".why")).to_contain_text(f"ValueError: {text}")
    for name in ("Steps", "Slowest"):
        page.get_by_role("tab", name=name).click()
        expect(page.locator(".list")).to_contain_text(TEXTS[1])
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_code_in_findings_and_chains_shows_as_code(view):
    page = view("""
        import asyncio, time

        async def stubborn():
            try:
                await asyncio.sleep(100)
            except asyncio.CancelledError:
                pass
            await asyncio.sleep(0)
            print("carried on")

        async def main():
            task = asyncio.create_task(stubborn(), name="my `own` name")
            await asyncio.sleep(0)
            task.cancel()
            time.sleep(0.05)
            await task

        asyncio.run(main())
    """)
    page.get_by_role("tab", name="Findings").click()
    page.locator(".item.finding", has_text="swallowed-cancel").click()
    expect(page.locator(".why")).to_contain_text("my `own` name was cancelled, but except asyncio.Cancel")
    expect(page.locator(".item.finding code")).to_have_text("except asyncio.CancelledError")
    page.get_by_role("tab", name="Slowest").click()
    page.locator(".item.slow", has_text="my `own` name").click()
    expect(page.locator(".why .events")).to_contain_text("my `own` name, ")
    expect(page.locator(".why .events code").first).to_have_text("main")


def test_a_lone_surrogate_in_a_name_is_spelled_out(view):
    page = view("""
        import asyncio

        async def main():
            await asyncio.create_task(asyncio.sleep(0), name="odd \\udc80")

        asyncio.run(main())
    """)
    expect(page.locator(".label .who").last).to_have_text(r"odd \udc80")


def test_source_saved_as_latin_1_with_crlf_keeps_its_lines(project, view):
    lines = [
        "# coding: latin-1",
        "import asyncio",
        "async def main():",
        '\tprint("""café',
        '\tnoir""")',
        "asyncio.run(main())",
    ]
    path = project.folder / "app.py"
    path.write_bytes("\r\n".join(lines).encode("latin-1"))
    shown = view(path).locator(".code .line .text").all_inner_texts()
    assert shown == [line.expandtabs(4) for line in lines[2:]]


def test_a_flood_of_output_is_cut_and_says_so(view):
    page = view("""
        import asyncio

        async def main():
            print("\\n".join(map(str, range(6000))))

        asyncio.run(main())
    """)
    expect(page.locator(".printed .text").last).to_have_text("5999")
    page.get_by_role("searchbox").fill("leaves out 1,001 lines")
    expect(page.locator(".matches")).to_have_text("1 step")
