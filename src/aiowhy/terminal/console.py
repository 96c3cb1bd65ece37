"""The console that every command writes to."""

import shutil
import sys
from collections.abc import Callable
from io import StringIO

from rich.console import Console
from rich.text import Text

from aiowhy.terminal.pipes import stop_writing
from aiowhy.terminal.text import printable

# Where nothing says how wide the reader's window is, such as in a log.
_UNKNOWN_WIDTH = 160


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        stop_writing(self.file)


def make_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    width = None if stream and stream.isatty() else shutil.get_terminal_size((_UNKNOWN_WIDTH, 0)).columns
    return _Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def captured(render: Callable[..., None], *arguments: object) -> str:
    """What `render(console, *arguments)` prints, as plain text."""
    text = StringIO()
    render(Console(file=text, width=120, color_system=None, force_jupyter=False), *arguments)
    return text.getvalue().rstrip("\n")


def plain(text: str, style: str = "") -> Text:
    """Text that may be the user's."""
    return Text(printable(text), style)
