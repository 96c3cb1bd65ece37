"""The screen of `top`."""

import time
from collections.abc import Sequence
from itertools import cycle

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from aiowhy.analysis import chain_phrases, words
from aiowhy.analysis.live import Waiters
from aiowhy.terminal.console import plain
from aiowhy.terminal.following import Follower, View
from aiowhy.terminal.keys import keyboard
from aiowhy.terminal.slow import notable_culprits
from aiowhy.terminal.tables import bare_table, fitted

ORDERS = ("running", "delayed", "waiting", "alive")

_SPARE_COLUMNS = ("lag p50", "steps/s", "ended", "ran", "max", "waiting")
_BAR = 10
_MOST_CULPRITS = 3
# A blank line and a header.
_LINES_PER_SECTION = 2

Row = Sequence[Text | str]
# Titles, of which a leading ">" marks a column of figures, and rows.
Section = tuple[Sequence[str], list[Row]]


def watch(console: Console, follower: Follower, interval: float) -> View:
    """Redraw until the program ends or the user leaves, and give the last view."""
    orders = cycle(ORDERS)
    order, is_paused, due = next(orders), False, 0.0
    view = follower.look()
    with keyboard() as wait_for_key, Live(console=console, screen=True, auto_refresh=False) as live:
        while not view.has_ended:
            hint = f"{'PAUSED  ' if is_paused else ''}q quit, space pause, s sort ({order})"
            live.update(frame(view, console.width, order, console.height, hint), refresh=True)
            key = wait_for_key(interval if is_paused else max(due - time.monotonic(), 0))
            if key == "q":
                break
            order = next(orders) if key == "s" else order
            is_paused ^= key == " "
            if not is_paused and (began := time.monotonic()) >= due:
                view = follower.look()
                # Watching a very busy program must not take a whole core from it.
                due = began + max(interval, 4 * (time.monotonic() - began))
    return view


def frame(
    view: View, width: int, order: str = ORDERS[0], height: int | None = None, hint: str = ""
) -> RenderableType:
    """With a `height`, every row is cut to one line, and the longest sections give way."""
    activities, culprits = _activities(view, order), _culprits(view)
    sections = [_loops(view), activities, _waiters(view), culprits, _findings(view)]
    sections = [section for section in sections if section[1]]
    # On a low screen, whole sections go before the findings are pushed off its foot.
    for spare in (culprits, activities):
        if height and 1 + (_LINES_PER_SECTION + 1) * len(sections) > height:
            sections = [section for section in sections if section is not spare]
    counts = [len(rows) for _, rows in sections]
    while height and sum(counts) > max(height - 1 - _LINES_PER_SECTION * len(sections), len(sections)):
        counts[counts.index(max(counts))] -= 1
    title = Text.assemble((_title(view), "bold"), "  ", (hint, "dim"), no_wrap=True, overflow="ellipsis")
    parts: list[RenderableType] = [title]
    for section, count in zip(sections, counts, strict=True):
        parts += [Text(), fitted(_table(section, count, wraps=height is None), width, *_SPARE_COLUMNS)]
    return Group(*parts)


def _title(view: View) -> str:
    status = view.model.trace.exit.get("status")
    state = "Ended" if view.has_ended else "Running"
    if status is not None:
        state += f" by signal {-status}" if status < 0 else f" with status {status}"
    if not view.moment.loops:
        return f"{state}: no event loop {'ran' if view.has_ended else 'is running'}"
    return f"{state}: the last {words.duration(view.moment.window)}"


def _table(section: Section, count: int, wraps: bool) -> Table:
    titles, rows = section
    table = bare_table()
    more = f" (+{len(rows) - count:,})" if count < len(rows) else ""
    for position, title in enumerate(titles):
        is_figure = title.startswith(">")
        header = Text(title.lstrip(">") + ("" if position else more), no_wrap=True)
        table.add_column(header, justify="right" if is_figure else "left", no_wrap=is_figure)
    for row in rows[:count]:
        cells = [cell if isinstance(cell, Text) else plain(cell) for cell in row]
        for cell in cells:
            cell.no_wrap, cell.overflow = not wraps, "fold" if wraps else "ellipsis"
        table.add_row(*cells)
    return table


def _name(name: str, is_users: bool) -> Text:
    return plain(name, "cyan" if is_users else "dim")


def _loops(view: View) -> Section:
    rows: list[Row] = []
    for loop in view.moment.loops:
        colour = "red" if loop.load >= 0.9 else "yellow" if loop.load >= 0.6 else "green"
        bar = Text.assemble((f"{'|' * round(loop.load * _BAR):{_BAR}}", colour), f"{loop.load:5.0%}")
        lags = map(words.duration, (loop.lag.p50, loop.lag.p99, loop.lag.max))
        rows.append([loop.name, bar, *lags, f"{loop.steps_per_second:,.0f}", f"{loop.tasks:,}"])
    return ["loop", ">load", ">lag p50", ">p99", ">max", ">steps/s", ">tasks"], rows


def _activities(view: View, order: str) -> Section:
    return ["coroutine", ">alive", ">ended", ">running", ">delayed", ">waiting"], [
        [
            _name(each.name, each.is_users),
            f"{each.alive:,}",
            f"{each.ended:,}",
            *map(words.duration, (each.running, each.delayed, each.waiting)),
        ]
        for each in sorted(view.moment.activities, key=lambda each: (-getattr(each, order), each.name))
    ]


def _waiters(view: View) -> Section:
    return ["now", ">tasks", "at", ">for", "on"], [
        [
            _name(each.name, each.is_users),
            f"{each.count:,}",
            each.where,
            words.duration(each.seconds),
            _on(each),
        ]
        for each in view.moment.waiters
    ]


def _on(waiters: Waiters) -> Text:
    if waiters.holders is None:
        return plain(waiters.what)
    return plain(f"{waiters.what}, {waiters.holders or 'holder unknown'}", "yellow")


def _culprits(view: View) -> Section:
    return ["line that held the loop", ">delay caused", ">ran", ">longest"], [
        [
            chain_phrases.code_at(view.model, each.site),
            *map(words.duration, (each.delay, each.busy, each.longest)),
        ]
        for each in notable_culprits(view.moment.culprits)[:_MOST_CULPRITS]
    ]


def _findings(view: View) -> Section:
    short_file = view.model.sites.short_file
    return ["findings"], [
        [
            Text.assemble(
                (each.rule, "bold red"), plain(f" {short_file(each.file)}:{each.line}: {each.message}")
            )
        ]
        for each in view.findings
    ]
