"""The commands `why` and `show`, and their options."""

import pytest

KITCHEN = """
import asyncio
async def cook(dish, seconds):
    print("lighting")
    await asyncio.sleep(seconds)
    print(f"{dish} is Done")
async def main():
    soup = asyncio.create_task(cook("soup", 0.01), name="soup pot")
    await asyncio.gather(soup, cook("rice", 0.3))
    print("step 1")
asyncio.run(main())
"""
BUSY = """
import asyncio
def tick():
    pass
async def spin():
    for _ in range(100):
        asyncio.get_running_loop().call_soon(tick)
        await asyncio.sleep(0)
        print("turn")
async def main():
    await asyncio.gather(*[spin() for _ in range(10)])
asyncio.run(main())
"""


@pytest.fixture
def kitchen(project):
    project.record(KITCHEN)
    return project


def why(project, *words):
    result = project.aiowhy("why", *words)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_one_match(kitchen):
    for question in ("rice is Done", "rice is", "RICE IS DONE"):
        assert why(kitchen, question).startswith("cook printed “rice is Done” at line 5, in step 5.")
    assert why(kitchen, "soup pot").startswith("main created soup pot at line 7, which queued it")
    assert why(kitchen, "step 4").startswith("In step 4, soup pot ran.")
    assert why(kitchen, "step 1").startswith("main printed “step 1”")


def test_ways_to_write_a_line(kitchen):
    for place in (
        "app.py:9",
        "./app.py:9",
        f"{kitchen.folder}/app.py:9",
        f"../{kitchen.folder.name}/app.py:9",
        "line 9",
    ):
        assert why(kitchen, place).startswith("main printed “step 1” at line 9")


def test_several_matches(kitchen):
    first, second = why(kitchen, "lighting"), why(kitchen, "lighting", "--match", "2")
    assert first.startswith("2 matches:")
    assert "soup pot printed “lighting” at line 3, in step 2" in first
    assert "cook printed “lighting” at line 3, in step 3" in second
    assert [match["step"] for match in kitchen.json("why", "app.py:4")["matches"]] == [2, 3]


def test_no_match_offers_the_nearest(kitchen):
    assert why(kitchen, "rise was done").split("Nearest:")[1].split("\n")[1] == "  rice is Done"
    assert kitchen.json("why", "app.py:99")["nearest"][0] == "app.py:10"
    assert kitchen.json("why", "soup pan")["total"] == 0
    assert "soup pot" in kitchen.json("why", "soup pan")["nearest"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["why", " "], "say what to explain"),
        (["why", "lighting", "--match", "3"], "has 2 matches"),
        (["show", "--task", "cok"], "no task is called cok; nearest: cook"),
        (["show", "--since", "soon"], "soon is not a time"),
        (["show", "--since", "2", "--until", "1"], "--since is later than --until"),
    ],
)
def test_bad_questions(kitchen, words, said):
    result = kitchen.aiowhy(*words)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert said in result.stderr


def test_filters(kitchen):
    def steps(*options):
        return [step["id"] for step in kitchen.json("show", *options)["steps"]]

    assert steps("--task", "soup pot") == steps("--task", "2") == [2, 4]
    assert steps("--task", "cook") == [2, 3, 4, 5]
    assert steps("--task", "main", "--task", "soup pot") == [1, 2, 4, 6]
    assert steps("--since", "290ms")[-2:] == [5, 6]
    assert steps("--until", "0") == [1]
    assert "rice" not in kitchen.aiowhy("show", "--task", "soup pot").stdout
    assert kitchen.aiowhy("show", "--since", "999").stdout == "No step matches.\n"


def test_a_long_run_is_summarised_but_never_in_json(project):
    project.write(BUSY)
    report = project.aiowhy("run", "app.py").stderr
    assert "11 tasks and 2,012 steps" in report
    assert [line.split()[:3] for line in report.splitlines() if line.startswith("spin")] == [
        ["spin", "10", "1,010"]
    ]
    assert "callback tick" in report
    shown = project.aiowhy("show").stdout
    assert shown.startswith("11 tasks")
    assert "1,812 more steps" in shown
    assert project.aiowhy("show", "--all").stdout.count("> turn") == 1000
    assert len(project.json("show")["steps"]) == 2012
    assert "and 988 more" in why(project, "turn")
    assert "spin #10 printed" in project.json("why", "turn", "--match", "1000")["explanation"]


def test_nothing_recorded(project):
    project.record("import asyncio")
    for words in (["show"], ["why", "anything"]):
        assert "no asyncio event loop ran" in project.aiowhy(*words).stdout
    assert (project.json("show")["tasks"], project.json("show")["steps"]) == ([], [])


def test_a_call_over_several_lines_is_quoted_whole(tell_main):
    told = tell_main("""
        async def main():
            await asyncio.gather(
                asyncio.sleep(0),
                return_exceptions=True,
            )
    """)
    assert ": await asyncio.gather(asyncio.sleep(0), return_exceptions=True)\n" in told.story


def test_why_knows_a_line_that_raised_and_an_await_that_paused_further_in(project):
    project.record("""
        import asyncio
        async def convert():
            await asyncio.sleep(0.01)
        async def main():
            await convert()
            int("many")
        asyncio.run(main())
    """)
    assert "raised ValueError" in project.aiowhy("why", "app.py:6").stdout
    assert "main paused at app.py:3" in project.aiowhy("why", "app.py:5").stdout
