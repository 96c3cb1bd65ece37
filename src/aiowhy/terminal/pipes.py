"""What to do when the reader of our output has gone, as `head` does."""

import os
import sys
from typing import IO

# What a shell reports for a command that SIGPIPE ended. 1 would mean that something was found.
READER_GONE = 141


def stop_writing(stream: IO[str]) -> None:
    """End quietly if this is stdout. On stderr go on, since `run` still owes the program's exit code."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
    if stream is sys.stdout:
        sys.exit(READER_GONE)
