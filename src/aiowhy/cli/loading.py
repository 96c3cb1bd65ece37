"""What every command that reads a trace does first and last."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from aiowhy.terminal.pipes import stop_writing
from aiowhy.trace.files import find_trace

if TYPE_CHECKING:
    from aiowhy.model import Model


def open_model(trace: Path | None) -> Model:
    from aiowhy.model import load_model

    return load_model(find_trace(trace))


def print_json(document: object) -> None:
    print_pieces([json.dumps(document), "\n"])


def print_pieces(pieces: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    except BrokenPipeError:
        stop_writing(sys.stdout)
