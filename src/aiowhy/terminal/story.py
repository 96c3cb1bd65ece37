"""The story, as columns."""

from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from aiowhy.analysis import words
from aiowhy.analysis.story import Entry, Event
from aiowhy.model import NONE, Model
from aiowhy.terminal.text import printable

EVENT_STYLES = {
    "output": "bold",
    "action": "",
    "pause": "dim",
    "end": "green",
    "trouble": "red",
    "note": "yellow",
}
_TASK_COLOURS = ("cyan", "magenta", "blue", "yellow", "green", "bright_cyan", "bright_magenta", "bright_blue")
_GAP = "  "
_TIME_WIDTH = 7
_WIDEST_ACTOR = 28
# With less room than this for the last two columns, they go one under the other.
_NARROW = 64
# The widths are settled by the first entries, so that a long story starts at once.
_SAMPLE = 500

Cell = list[tuple[str, str]]


def event_text(event: Event) -> str:
    return printable(f"> {event.text}" if event.kind == "output" else event.text)


def print_story(console: Console, model: Model, entries: Iterable[Entry]) -> None:
    """Rows are laid out here, because a rich table takes a millisecond for each."""
    entries = iter(entries)
    batch = list(islice(entries, _SAMPLE))
    layout = _Layout(model, batch, console.width)
    console.print(Segments(layout.heading()), end="", crop=False)
    while batch:
        console.print(Segments([part for entry in batch for part in layout.rows(entry)]), end="", crop=False)
        batch = list(islice(entries, _SAMPLE))


class _Layout:
    def __init__(self, model: Model, sample: list[Entry], width: int) -> None:
        self.model = model
        self.several_threads = len({(loop.process, loop.thread) for loop in model.loops}) > 1
        number = max(4, len(str(len(model.steps))))
        actors = [cell_len(line) for entry in sample for line in self._actor(entry)]
        actor = min(max([4, *actors]), _WIDEST_ACTOR, max(width // 4, 8))
        room = max(width - number - _TIME_WIDTH - actor - 3 * len(_GAP), 12)
        self.widths = [number, _TIME_WIDTH, actor, room]
        if room >= _NARROW:
            because = min(max([11, *(cell_len(entry.because) for entry in sample)]), room * 2 // 5)
            self.widths[3:] = [because, room - because - len(_GAP)]

    def heading(self) -> list[Segment]:
        last = ["ran because", "and then"] if len(self.widths) == 5 else ["ran because, and then"]
        return list(self._lines([[(title, "bold underline")] for title in ["step", "time", "task", *last]]))

    def _actor(self, entry: Entry) -> list[str]:
        lines = [printable("  " * (entry.depth - 1) + "↳ " * (entry.depth > 0) + entry.actor)]
        if self.several_threads and entry.step != NONE:
            lines.append(printable(f"in {self.model.loop_name(self.model.steps.loop[entry.step])}"))
        return lines

    def rows(self, entry: Entry) -> Iterator[Segment]:
        model = self.model
        task = model.steps.task[entry.step] if entry.step != NONE else NONE
        colour = _TASK_COLOURS[(model.tasks.id[task] - 1) % len(_TASK_COLOURS)] if task != NONE else "italic"
        number = str(model.causes.id[entry.step]) if entry.step != NONE else ""
        time = words.duration(entry.time) if entry.time >= 0 else ""
        because = [(printable(entry.because), "dim" if entry.continued or entry.step == NONE else "")]
        events = [(event_text(event), EVENT_STYLES[event.kind]) for event in entry.events]
        actor = list(zip(self._actor(entry), [colour, "dim"], strict=False))
        last = [because, events] if len(self.widths) == 5 else [[(because[0][0], "italic"), *events]]
        return self._lines([[(number, "dim" if entry.continued else "")], [(time, "dim")], actor, *last])

    def _lines(self, cells: list[Cell]) -> Iterator[Segment]:
        columns = [
            [(line, style) for text, style in cell for line in (wrap(text, width) if index > 1 else [text])]
            for index, (cell, width) in enumerate(zip(cells, self.widths, strict=True))
        ]
        for row in zip_longest(*columns, fillvalue=("", "")):
            pending = ""
            for index, ((text, style), width) in enumerate(zip(row, self.widths, strict=True)):
                padding = " " * (width - cell_len(text))
                before, after = (padding, "") if index < 2 else ("", padding)
                pending += before
                if text:
                    yield Segment(pending)
                    yield Segment(text, Style.parse(style) if style else None)
                    pending = ""
                pending += after + _GAP
            yield Segment.line()


def wrap(text: str, width: int) -> list[str]:
    """Break between words, and indent what runs over."""
    if cell_len(text) <= width:
        return [text]
    lines: list[str] = []
    for word in text.split(" "):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += " " + word
        else:
            lines += [
                "  " * bool(lines or index) + piece
                for index, piece in enumerate(chop_cells(word, width - 2) or [""])
            ]
    return lines
