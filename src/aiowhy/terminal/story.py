"""The story, as columns."""

from collections.abc import Iterable
from itertools import islice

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
_WIDEST_ACTOR = 40
_ROOM_FOR_TWO = 80
_ROOM_FOR_ONE = 32
_NARROWEST = 8
# Eager steps inside one another are indented up to this depth.
_DEEPEST = 4
# The widths are settled by the first entries, so that a long story starts at once.
_SAMPLE = 500

# Text and its style.
Piece = tuple[str, str]
Row = list[Piece]


def event_text(event: Event) -> str:
    return printable(f"> {event.text}" if event.kind == "output" else event.text)


def print_story(console: Console, model: Model, entries: Iterable[Entry]) -> None:
    """Rows are laid out here, because a rich table takes a millisecond for each."""
    entries = iter(entries)
    batch = list(islice(entries, _SAMPLE))
    layout = _Layout(model, batch, console.width)
    rows = layout.heading()
    while batch:
        rows += [row for entry in batch for row in layout.rows(entry)]
        console.print(Segments(_segments(rows, console.color_system is not None)), end="", crop=False)
        rows, batch = [], list(islice(entries, _SAMPLE))


def _segments(rows: list[Row], styled: bool) -> list[Segment]:
    if not styled:
        return [Segment("".join(["".join([text for text, _ in row]) + "\n" for row in rows]))]
    return [
        Segment(text, Style.parse(style) if style else None)
        for row in rows
        for text, style in [*row, ("\n", "")]
    ]


class _Layout:
    """Five columns; or with less room, the last two one under the other; or else all under a heading line."""

    def __init__(self, model: Model, sample: list[Entry], width: int) -> None:
        self.model, self.width = model, width
        self.several_threads = len({(loop.process, loop.thread) for loop in model.loops}) > 1
        number = max(4, len(str(len(model.steps))))
        actors = [cell_len(line) for entry in sample for line in self._actor(entry)]
        actor = min(max([4, *actors]), _WIDEST_ACTOR, max(width // 4, 8))
        room = width - number - _TIME_WIDTH - actor - 3 * len(_GAP)
        self.widths = [number, _TIME_WIDTH, actor, room]
        if room >= _ROOM_FOR_TWO:
            because = min(max([11, *(cell_len(entry.because) for entry in sample)]), room * 2 // 5)
            self.widths[3:] = [because, room - because - len(_GAP)]
        self.stacked = room < _ROOM_FOR_ONE

    def heading(self) -> list[Row]:
        last = ["ran because", "and then"] if len(self.widths) == 5 else ["ran because, and then"]
        titles = [[(title, "bold underline")] for title in ["step", "time", "task", *last]]
        return [] if self.stacked else self._columns(titles)

    def _actor(self, entry: Entry) -> list[str]:
        lines = [printable("  " * min(entry.depth - 1, _DEEPEST) + "↳ " * (entry.depth > 0) + entry.actor)]
        if self.several_threads and entry.step != NONE:
            lines.append(printable(f"in {self.model.loop_name(self.model.steps.loop[entry.step])}"))
        return lines

    def rows(self, entry: Entry) -> list[Row]:
        model, is_step = self.model, entry.step != NONE
        task = model.steps.task.item(entry.step) if is_step else NONE
        colour = (
            _TASK_COLOURS[(model.tasks.id.item(task) - 1) % len(_TASK_COLOURS)] if task != NONE else "italic"
        )
        number = str(model.causes.id.item(entry.step)) if is_step else ""
        time = words.duration(entry.time) if entry.time >= 0 else ""
        because = printable(entry.because)
        events = [(event_text(event), EVENT_STYLES[event.kind]) for event in entry.events]
        actor = self._actor(entry)
        if self.stacked:
            title = ", ".join(filter(None, [number and f"step {number}", time, *actor]))
            return self._stack((title, colour), [(because, "italic"), *events])
        if len(self.widths) == 5:
            last = [[(because, "dim" if entry.continued or not is_step else "")], events]
        else:
            last = [[(because, "italic"), *events]]
        who = list(zip(actor, [colour, "dim"], strict=False))
        return self._columns([[(number, "dim" if entry.continued else "")], [(time, "dim")], who, *last])

    def _stack(self, title: Piece, pieces: list[Piece]) -> list[Row]:
        width = max(self.width - len(_GAP), _NARROWEST)
        return [
            *([(line, title[1])] for line in wrap(title[0], width)),
            *([(_GAP + line, style)] for text, style in pieces for line in wrap(text, width)),
        ]

    def _columns(self, cells: list[list[Piece]]) -> list[Row]:
        rows: list[Row] = []
        reached: list[int] = []
        left = 0
        for index, (cell, width) in enumerate(zip(cells, self.widths, strict=True)):
            is_number, position = index < 2, 0
            for whole, style in cell:
                for text in (whole,) if is_number else wrap(whole, width):
                    if position == len(rows):
                        rows.append([])
                        reached.append(0)
                    if text:
                        length = _width_of(text)
                        start = left + width - length if is_number else left
                        rows[position] += ((" " * (start - reached[position]), ""), (text, style))
                        reached[position] = start + length
                    position += 1
            left += width + len(_GAP)
        return rows


def _width_of(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def wrap(text: str, width: int) -> list[str]:
    """Break between words, and indent what runs over."""
    if _width_of(text) <= width:
        return [text]
    lines: list[str] = []
    for word in text.split(" "):
        if lines and _width_of(lines[-1]) + 1 + _width_of(word) <= width:
            lines[-1] += " " + word
        else:
            for piece in [word] if _width_of(word) <= width - 2 else chop_cells(word, width - 2):
                lines.append("  " + piece if lines else piece)
    return lines
