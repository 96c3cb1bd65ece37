"""A run at a glance: its story if that is short, or else its summary."""

import math

import numpy as np
from rich.console import Console

from aiowhy.analysis import summary, words
from aiowhy.analysis.story import Story
from aiowhy.model import Model
from aiowhy.model.kinds import End
from aiowhy.model.table import Indexes
from aiowhy.terminal.console import plain
from aiowhy.terminal.story import print_story

# A run with more steps or printed lines than these is summarised.
LONGEST_STORY = 40
_MOST_WRITES = 200
_MOST_GROUPS = 10

WHOLE_RUN = (-math.inf, math.inf)


def is_long(model: Model, steps: Indexes) -> bool:
    return (
        len(steps) > LONGEST_STORY
        or sum(text.count("\n") for text in model.output.writes.values) > _MOST_WRITES
    )


def print_report(console: Console, model: Model) -> None:
    steps = np.flatnonzero(model.causes.shown)
    if is_long(model, steps):
        print_summary(console, model)
    else:
        print_story(console, model, Story(model).entries(steps.tolist(), WHOLE_RUN))
    print_missing(console, model)


def print_summary(console: Console, model: Model) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold underline")
    table.add_column("task", overflow="fold")
    for title in ("count", "steps", "running", "longest step", "longest delay"):
        table.add_column(title, justify="right")
    table.add_column("ended")
    groups = summary.groups(model)
    for group in groups[:_MOST_GROUPS]:
        times = map(words.duration, (group.running, group.longest_step, group.longest_delay))
        endings = ", ".join(
            end.word if len(group.endings) == 1 else f"{count:,} {end.word}"
            for end, count in group.endings.items()
        )
        trouble = "red" if group.endings.keys() & {End.RAISED, End.COLLECTED} else ""
        name = plain(group.name, "cyan" if group.is_users else "")
        table.add_row(
            name,
            f"{group.tasks:,}",
            f"{group.steps:,}",
            *times,
            plain(endings, trouble),
            style="" if group.is_users else "dim",
        )
    console.print(plain(summary.headline(model), "bold"))
    console.print(table)
    if len(groups) > _MOST_GROUPS:
        console.print(plain(f"and {words.count(len(groups) - _MOST_GROUPS, 'more kind')} of task", "dim"))


def print_missing(console: Console, model: Model) -> None:
    for sentence in model.missing[:5]:
        console.print(plain(f"Incomplete: {sentence}", "yellow"))
    if len(model.missing) > 5:
        console.print(
            plain(f"Incomplete: and {len(model.missing) - 5} more; `show --json` lists them.", "yellow")
        )


def why_empty(model: Model) -> str:
    if model.trace.cut_bytes or model.trace.damaged_bytes:
        return "no step is left whole in the file"
    if any(record.notes["fault"] for record in model.trace.records):
        return " ".join(model.missing).rstrip(".")
    if model.trace.announced:
        return "no asyncio event loop ran"
    return (
        "the program did not start Python 3.11 or newer with aiowhy's start-up hook. "
        "Python ignores the hook under -I, -E or -S, and when PYTHONPATH is replaced"
    )
