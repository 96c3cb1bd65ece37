"""The answer to `why`."""

from rich.console import Console

from aiowhy.analysis import words
from aiowhy.analysis.why import Answer
from aiowhy.model import NONE, Model
from aiowhy.terminal.console import plain

_READABLE_WIDTH = 110


def print_answer(console: Console, model: Model, answer: Answer) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(
            plain(text, style), width=min(console.width, _READABLE_WIDTH), soft_wrap=not console.is_terminal
        )

    if answer.total > 1:
        say(f"{answer.total:,} matches:", "bold")
        for number, match in answer.matches.items():
            when = ""
            if match.step != NONE:
                when = (
                    f"step {model.causes.id[match.step]}, {words.duration(model.steps.start[match.step])}: "
                )
            say(f"{number:>4}. {when}{match.title}")
        if answer.total > len(answer.matches):
            say(f"      and {answer.total - len(answer.matches):,} more", "dim")
        say("")
        say(f"Match {answer.chosen:,} (for another, add --match N):", "bold")
    for index, paragraph in enumerate(answer.paragraphs):
        if index:
            say("")
        for line in paragraph.split("\n"):
            say(line)
    if answer.nearest:
        say("")
        say("Nearest:", "bold")
        for near in answer.nearest:
            say(f"  {near}")
