"""What was printed and logged lands in the right step, as the right lines."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aiowhy.model.output import Output
from aiowhy.model.table import Table


def test_ways_to_print(tell_main):
    told = tell_main(r"""
        import sys
        async def main():
            print("two", "words", sep="-")
            print("first\nsecond")
            print()
            sys.stdout.write("in ")
            print("to stderr", file=sys.stderr)
            sys.stdout.writelines(["pieces\r\n"])
            print("unfinished", end="")
            await asyncio.sleep(0)
            print(" and ended")
    """)
    assert [step["output"] for step in told.steps] == [
        ["two-words", "first", "second", "", "in pieces", "to stderr", "unfinished"],
        [" and ended"],
    ]


def test_each_log_record_appears_once(tell_main):
    told = tell_main("""
        import logging
        logging.basicConfig(level="INFO", format="%(levelname)s %(message)s")
        logging.root.addHandler(logging.FileHandler("all.log"))
        audit = logging.getLogger("audit")
        audit.propagate = False
        audit.addHandler(logging.FileHandler("audit.log"))
        async def main():
            logging.info("to both %d", 1)
            logging.debug("filtered out")
            await asyncio.sleep(0)
            audit.warning("only to a file")
    """)
    assert [step["output"] for step in told.steps] == [["INFO to both 1"], ["only to a file"]]
    assert "at line 12, in step 2" in told.why("only to a file")


def test_a_threads_print_is_not_given_to_the_running_task(tell_main):
    told = tell_main("""
        import threading
        async def main():
            thread = threading.Thread(target=print, args=["from a thread"])
            thread.start()
            thread.join()
    """)
    assert told.steps[0]["output"] == []
    assert "in no task, while the loop ran" in told.why("from a thread")


def test_a_flood_in_one_step_is_abridged_unless_all_is_asked_for(project):
    project.write("""
        import asyncio
        async def main():
            for number in range(1000):
                print("row", number)
        asyncio.run(main())
    """)
    report = project.aiowhy("run", "app.py").stderr
    assert len(report.splitlines()) < 30
    assert "> row 999" in report
    assert "more lines" in project.aiowhy("show").stdout
    assert project.aiowhy("show", "--all").stdout.count("> row") == 1000


@given(st.lists(st.tuples(st.integers(0, 1), st.text("ab\n", min_size=1, max_size=5))))
def test_writes_join_into_the_lines_of_each_step(writes):
    zeros = np.zeros(len(writes), np.int32)
    columns = {
        "step": np.array([step for step, _ in writes], np.int32),
        "time": np.arange(len(writes), dtype=float),
    }
    table = Table({**columns, "site": zeros, "stream": zeros, "process": zeros}, [text for _, text in writes])
    output = Output(table)
    for step in (0, 1):
        expected = "".join(text for writer, text in writes if writer == step).splitlines()
        assert [line.text for line in output.of_step(step)] == expected
        assert [line.text for line in output.lines if line.step == step] == expected
    assert all(earlier.time <= later.time for earlier, later in pairwise(output.lines))


def test_what_the_stock_loop_logs_between_steps_is_no_step(tell):
    told = tell("""
        async def fail():
            raise ValueError("unseen")
        async def main():
            asyncio.create_task(fail())
            await asyncio.sleep(0.01)
        asyncio.run(main())
    """)
    assert "never retrieved" in told.result.stderr
    assert [step["cause"]["kind"] for step in told.steps] == ["created", "created", "timer"]
