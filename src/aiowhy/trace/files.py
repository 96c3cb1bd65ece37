"""Where traces are kept, and making a new one."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from aiowhy.errors import AiowhyError
from aiowhy.trace.own_files import FileKind
from aiowhy_probe import FILE_MAGIC
from aiowhy_probe.framing import file_header
from aiowhy_probe.trace_file import remove_unless_in_use

FOLDER = Path(".aiowhy")
SUFFIX = ".aiowhy"
DEFAULT_KEEP = 1_000_000_000
LEAST_KEEP = 50_000
KEPT_TRACES = 10

# Names the latest trace recorded in this folder, wherever that trace lies.
_LATEST = FOLDER / "latest"

# It makes a new file, and does not empty the old one: a program may still be writing to that.
write_trace = FileKind("trace", FILE_MAGIC).write


def find_trace(given: Path | None) -> Path:
    if given is not None:
        return given
    try:
        return Path(os.fsdecode(_LATEST.read_bytes()))
    except OSError:
        raise AiowhyError(
            "no trace has been recorded in this folder: run `aiowhy run PROGRAM` first"
        ) from None


def create_trace(given: Path | None, keep: int = DEFAULT_KEEP) -> Path:
    """Make an empty private trace, at `given` or in the default folder, and return its absolute path."""
    if keep < LEAST_KEEP:
        raise AiowhyError(f"a trace needs at least {LEAST_KEEP // 1000}KB to keep")
    keep = min(keep, sys.maxsize)
    try:
        if given is None:
            _make_folder()
            _prune()
            descriptor, name = tempfile.mkstemp(SUFFIX, time.strftime("%Y%m%d-%H%M%S-"), FOLDER)
            with open(descriptor, "wb") as file:
                file.write(file_header(keep))
            given = FOLDER / Path(name).name
        else:
            write_trace(given, file_header(keep))
    except OSError as error:
        raise AiowhyError(
            f"cannot write a trace in {FOLDER}: {error.strerror}. Choose a place with -o"
        ) from None
    # A read-only folder can still record to another place.
    with suppress(OSError):
        _make_folder()
        _LATEST.write_bytes(os.fsencode(given))
    return given.absolute()


def _make_folder() -> None:
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    (FOLDER / ".gitignore").write_text("*\n")


def _prune() -> None:
    """Keep the newest of the traces that were given a default name, and any that is still being written."""
    with suppress(FileNotFoundError):
        traces = sorted(FOLDER.glob(f"{'[0-9]' * 8}-*-*{SUFFIX}"), key=lambda path: path.stat().st_mtime)
        for path in traces[: 1 - KEPT_TRACES]:
            remove_unless_in_use(path)
