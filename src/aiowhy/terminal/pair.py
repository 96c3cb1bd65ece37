"""Two stories side by side, from where they part."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.console import Console, Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from aiowhy.analysis import words
from aiowhy.analysis.divergence import Divergence
from aiowhy.analysis.story import Entry, Story
from aiowhy.model import NONE, Model
from aiowhy.search.report import Failure
from aiowhy.terminal.console import plain
from aiowhy.terminal.story import EVENT_STYLES, event_text

_STEPS_BEFORE = 1
_MOST_STEPS = 8
_MOST_EVENTS = 8


class Column(NamedTuple):
    title: str
    model: Model
    # Where this run parts from the other. NONE shows how it ends.
    step: int


def columns_of(failure: Failure) -> list[Column]:
    """As many of the passing and the failing run as were recorded."""
    if failure.failing is None:
        return []
    if failure.passing is None:
        return [Column("the failing run", failure.failing, NONE)]
    steps = Divergence(failure.passing, failure.failing).steps
    return list(map(Column, ("passing", "failing"), (failure.passing, failure.failing), steps, strict=True))


def print_verdict(console: Console, headline: str, details: Sequence[str], is_found: bool) -> None:
    console.print(plain(headline, "bold red" if is_found else "bold"), soft_wrap=True)
    for sentence in details:
        console.print(plain(sentence), soft_wrap=True)


def print_pair(console: Console, *columns: Column) -> None:
    table = Table(box=None, pad_edge=False, expand=True, header_style="bold underline", padding=(0, 2))
    for column in columns:
        table.add_column(column.title, ratio=1, overflow="fold")
    table.add_row(*map(_excerpt, columns))
    console.print()
    console.print(table)


def _excerpt(column: Column) -> Group:
    model = column.model
    shown = np.flatnonzero(model.causes.shown)
    if column.step == NONE:
        first = max(len(shown) - _MOST_STEPS, 0)
    else:
        first = max(int(shown.searchsorted(column.step)) - _STEPS_BEFORE, 0)
    parts: list[Text | Padding] = [plain(f"… {words.count(first, 'earlier step')}", "dim")] if first else []
    for entry in Story(model).entries(shown[first : first + _MOST_STEPS].tolist()):
        parts += _lines(entry, is_marked=entry.step == column.step and not entry.continued)
    if (left := len(shown) - first - _MOST_STEPS) > 0:
        parts.append(plain(f"… {words.count(left, 'later step')}", "dim"))
    return Group(*parts)


def _lines(entry: Entry, is_marked: bool) -> list[Text | Padding]:
    heading = Text.assemble(
        plain(entry.actor, "cyan"), plain(f" at {words.duration(entry.time)}: ", "dim"), plain(entry.because)
    )
    events = [plain(event_text(event), EVENT_STYLES[event.kind]) for event in entry.events[:_MOST_EVENTS]]
    if len(entry.events) > _MOST_EVENTS:
        events.append(plain(f"… and {len(entry.events) - _MOST_EVENTS:,} more", "dim"))
    indent = 2 + 2 * min(entry.depth, 4)
    return [
        Text.assemble(("▶ ", "bold yellow"), heading) if is_marked else Padding.indent(heading, indent),
        *(Padding.indent(event, indent + 2) for event in events),
    ]
