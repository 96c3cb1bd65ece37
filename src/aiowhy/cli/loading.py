"""What every command that reads a trace does first and last."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from aiowhy.trace.files import find_trace

if TYPE_CHECKING:
    from aiowhy.model import Model


def open_model(trace: Path | None) -> "Model":
    from aiowhy.model import load_model

    return load_model(find_trace(trace))


def print_json(document: object) -> None:
    sys.stdout.write(json.dumps(document) + "\n")
    sys.stdout.flush()
