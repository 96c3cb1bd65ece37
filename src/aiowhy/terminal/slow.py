"""The answer to `slow`."""

from collections.abc import Iterator

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from aiowhy.analysis import chain_phrases, words
from aiowhy.analysis.chain import Link
from aiowhy.analysis.delays import Culprit
from aiowhy.analysis.slowness import MEASURES, Group, Slowness
from aiowhy.analysis.time_split import Wait
from aiowhy.model import Model
from aiowhy.terminal.console import plain
from aiowhy.terminal.report import why_empty
from aiowhy.terminal.tables import fitted, new_table

_DEEPEST_SHOWN = 8
# A line is worth showing for this share of the worst line's delay, or for one step of this many seconds.
_NOTABLE_SHARE = 0.005
_NOTABLE_STEP = 0.02
_NOTABLE_DELAY = 0.001


def print_slowness(console: Console, slowness: Slowness, most: int) -> None:
    model = slowness.model
    if not len(slowness.tasks):
        console.print(plain("No task ran." if len(model.steps) else f"No task ran: {why_empty(model)}."))
        return
    console.print(plain("Where the slow tasks' time went", "bold"))
    for link in slowness.chains(most).values():
        for depth, line in _chain_lines(model, link):
            if console.is_terminal:
                console.print(Padding(line, (0, 0, 0, 2 + 2 * depth), expand=False))
            else:
                console.print(Text("  " * (depth + 1)) + line, soft_wrap=True)
    if culprits := notable_culprits(slowness.delays.culprits())[:most]:
        console.print()
        console.print(fitted(culprit_table(model, culprits), console.width, "steps", "ran"))
    console.print()
    groups = slowness.groups
    console.print(fitted(_group_table(groups[: 2 * most]), console.width, "waiting", "tasks", "waited on"))
    if len(groups) > 2 * most:
        rest = words.count(len(groups) - 2 * most, "more coroutine")
        console.print(plain(f"and {rest}; raise --limit, or choose with --task", "dim"))


def _chain_lines(model: Model, link: Link, depth: int = 0) -> Iterator[tuple[int, Text]]:
    heading = plain(chain_phrases.heading(model, link), "cyan")
    yield depth, Text.assemble(heading, ", ", plain(chain_phrases.sentence(model, link)))
    if depth < _DEEPEST_SHOWN:
        for below in chain_phrases.notable_links(link):
            yield from _chain_lines(model, below, depth + 1)


def notable_culprits(culprits: list[Culprit]) -> list[Culprit]:
    least = max(_NOTABLE_DELAY, _NOTABLE_SHARE * culprits[0].delay) if culprits else 0
    long_steps = [culprit for culprit in culprits if culprit.longest >= _NOTABLE_STEP]
    return [culprit for culprit in culprits if culprit.delay >= least or culprit in long_steps]


def culprit_table(model: Model, culprits: list[Culprit]) -> Table:
    table = new_table("line that held the loop", "delay caused", "ran", "steps", "longest")
    for culprit in culprits:
        line = plain(chain_phrases.code_at(model, culprit.site))
        if code := model.sites.code(culprit.site):
            line += Text("\n  ") + plain(words.clipped(code, 60), "dim")
        delay, busy, longest = map(words.duration, (culprit.delay, culprit.busy, culprit.longest))
        table.add_row(line, delay, busy, f"{culprit.steps:,}", longest)
    return table


def _group_table(groups: list[Group]) -> Table:
    table = new_table("coroutine", "tasks", "", *MEASURES)
    table.add_column("waited on")
    for group in groups:
        alone = len(group.tasks) == 1
        first = [plain(group.name, "cyan" if group.is_users else "dim"), plain(f"{len(group.tasks):,}")]
        last = _shares(group.waiting_on)
        for rank in ("max",) if alone else ("p50", "p99", "max"):
            times = [words.duration(getattr(group.spreads[measure], rank)) for measure in MEASURES]
            table.add_row(*first, plain("" if alone else rank, "dim"), *times, last)
            first, last = [Text(), Text()], ""
    return table


def _shares(waiting_on: dict[Wait, float]) -> str:
    total = sum(waiting_on.values())
    shares = {wait.word: seconds / total for wait, seconds in waiting_on.items() if seconds >= 0.02 * total}
    return ", ".join(word if len(shares) == 1 else f"{word} {share:.0%}" for word, share in shares.items())
