"""What is kept of printed text, and `--no-output`."""

import ast
import asyncio
import sys

from hypothesis import given
from hypothesis import strategies as st

import aiowhy
from aiowhy.model import load_model
from aiowhy.trace.reader import read_trace
from aiowhy_probe.hooks.output import LONGEST_WRITE

SENSITIVE = '''
    import asyncio, logging, sys, warnings
    logging.basicConfig(filename="log")

    async def fail():
        raise ValueError("hush" + " raised")

    async def main():
        print("hush printed", f"hush {1 + 1}", file=sys.stderr)  # it's a comment
        print("""hush, over
        hush two lines""", 'hush \\' escaped', "hush \\
        hush continued")
        logging.error("hush logged")
        warnings.warn("hush warned")
        asyncio.create_task(fail())
        asyncio.get_running_loop().create_future().set_exception(KeyError("hush future"))
        asyncio.get_running_loop().call_soon(int, "hush callback")
        sleeper = asyncio.create_task(asyncio.sleep(9))
        await asyncio.sleep(0.01)
        sleeper.cancel("hush cancelled")
        await asyncio.sleep(0)

    asyncio.run(main())
'''


def test_no_output_keeps_all_text_out(project):
    def recorded_text(*options):
        result = project.record(SENSITIVE, "-o", "t", *options)
        assert "hush continued" in result.stdout
        (record,) = read_trace(project.folder / "t").records
        return repr([record.notes, record.values]), record

    assert "hush raised" in recorded_text()[0]
    text, record = recorded_text("--no-output")
    assert "hush" not in text
    assert "ValueError" in text
    lines = {
        int(number): line
        for note in record.notes["sites"]
        for file in note["source"].values()
        for number, line in file.items()
    }
    assert len(ast.parse("\n".join(lines[number] for number in range(7, 21))).body[0].body) == 11
    assert "lost-exception" in [finding["rule"] for finding in project.json("check")["findings"]]
    assert project.json("show")["complete"]


def test_long_and_odd_writes(project):
    project.record(
        f"""
        import asyncio, enum, json, sys
        class Colour(enum.StrEnum):
            RED = "red"
        async def main():
            print("é" * 100_000)
            json.dump(list(range(2000)), sys.stdout)
            print()
            sys.stdout.write(Colour.RED)
            sys.stdout.writelines([Colour.RED, "\\n"])
            print("\\ud800", file=sys.stderr)
            print("x" * {LONGEST_WRITE + 5})
        asyncio.run(main())
        """
    )
    shown = project.json("show")
    expected = ["é" * 100_000, str(list(range(2000))), "redred", "\ud800", "x" * LONGEST_WRITE + "…"]
    assert shown["steps"][0]["output"] == expected
    assert shown["missing"] == ["5 characters printed by the program were left out."]


def test_text_printed_long_before_any_loop_is_counted(project):
    project.record(
        """
        import asyncio
        for _ in range(30):
            print("x" * 99_999)
        asyncio.run(asyncio.sleep(0))
    """,
        "-o",
        "t",
    )
    model = load_model(project.folder / "t")
    dropped = sum(note["characters"] for note in model.trace.records[0].notes["clipped"])
    assert dropped + sum(map(len, model.output.writes.values)) == 3_000_000
    assert not model.complete


def test_threads_that_print_during_flushes_lose_nothing(project):
    result = project.record(
        """
        import asyncio, sys
        sys.setswitchinterval(1e-5)
        def chatter(letter):
            for _ in range(20_000):
                print(letter, letter, file=sys.stderr)
        async def main():
            await asyncio.gather(*(asyncio.to_thread(chatter, letter) for letter in "abc"))
        asyncio.run(main())
    """,
        "-o",
        "t",
    )
    text = "".join(load_model(project.folder / "t").output.writes.values)
    assert result.returncode == 0
    assert [text.count(character) for character in "abc\n"] == [40_000] * 3 + [60_000]


@given(st.lists(st.lists(st.text("ab\n", max_size=4), max_size=6), min_size=1, max_size=4))
def test_each_step_keeps_exactly_its_own_writes(steps):

    async def main():
        for writes in steps:
            for text in writes:
                sys.stdout.write(text)
            await asyncio.sleep(0)

    with aiowhy.record() as recording:
        asyncio.run(main())
    assert recording.model.missing == []
    assert [step["output"] for step in recording.steps[:-1]] == [
        "".join(writes).splitlines() for writes in steps
    ]


def test_a_file_that_served_as_stdout_is_closed_when_dropped(project):
    result = project.record("""
        import asyncio, sys
        async def main():
            print("to the file")
        sys.stdout = open("out", "w")
        asyncio.run(main())
        sys.stdout = sys.__stdout__
        print(open("out").read(), end="")
    """)
    assert result.stdout == "to the file\n"


def test_a_log_line_is_kept_once_with_the_users_line(project):
    source = """
        import asyncio, logging
        logging.basicConfig(format="%(message)s")
        logging.root.addHandler(logging.FileHandler("all"))
        quiet = logging.getLogger("quiet")
        quiet.propagate = False
        quiet.addHandler(logging.FileHandler("one"))
        quiet.addHandler(logging.FileHandler("two"))
        async def main():
            logging.error("by the module")
            logging.getLogger("app").error("by a logger")
            quiet.error("to files only")
        asyncio.run(main())
    """
    project.record(source, "-o", "t")
    model = load_model(project.folder / "t")
    lines = [(line.text, model.sites[line.site].line) for line in model.output.lines]
    assert lines == [("by the module", 9), ("by a logger", 10), ("to files only", 11)]
