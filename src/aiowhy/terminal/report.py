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

# A run with more steps or events than these is summarised.
LONGEST_STORY = 40
_MOST_EVENTS = 120
# Of one step's events, such as the lines of a traceback: after a run, and in `show`.
_EVENTS_AT_A_GLANCE = 16
_EVENTS_SHOWN = 200
_STEPS_SHOWN = 200
_MOST_GROUPS = 10


def print_report(console: Console, model: Model) -> None:
    steps = np.flatnonzero(model.causes.shown)
    entries = []
    if len(steps) <= LONGEST_STORY:
        told = Story(model).entries(steps.tolist(), (-math.inf, math.inf))
        entries = [entry.abridged(_EVENTS_AT_A_GLANCE) for entry in told]
    if entries and sum(len(entry.events) or 1 for entry in entries) <= _MOST_EVENTS:
        print_story(console, model, entries)
    else:
        print_summary(console, model)
    print_missing(console, model)


def print_steps(
    console: Console, model: Model, steps: Indexes, span: tuple[float, float] | None, everything: bool
) -> None:
    """The story of `steps`, with what happened between steps during `span`."""
    told = steps if everything else steps[:_STEPS_SHOWN]
    if span and len(told) < len(steps):
        span = (span[0], float(model.steps.end[told[-1]]))
    entries = Story(model).entries(told.tolist(), span)
    print_story(console, model, entries if everything else (each.abridged(_EVENTS_SHOWN) for each in entries))
    if len(told) < len(steps):
        more = words.count(len(steps) - len(told), "more step")
        console.print(plain(f"{more}. Choose with --task, --since and --until, or use --all.", "dim"))


def print_summary(console: Console, model: Model) -> None:
    from aiowhy.terminal.tables import fitted, new_table

    table = new_table("task", "count", "steps", "running", "longest step", "longest delay")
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
            f"{group.tasks:,}" if group.tasks else "",
            f"{group.steps:,}",
            *times,
            plain(endings, trouble),
            style="" if group.is_users else "dim",
        )
    console.print(plain(summary.headline(model), "bold"))
    console.print(fitted(table, console.width, "steps", "longest step", "longest delay"))
    if len(groups) > _MOST_GROUPS:
        console.print(plain(f"and {words.count(len(groups) - _MOST_GROUPS, 'more function')}", "dim"))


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
    if model.missing:
        return " ".join(model.missing).rstrip(".")
    if model.trace.announced:
        return "no asyncio event loop ran"
    return (
        "the program did not start Python 3.11 or newer with aiowhy's start-up hook. "
        "Python ignores the hook under -I, -E or -S, and when PYTHONPATH is replaced"
    )
