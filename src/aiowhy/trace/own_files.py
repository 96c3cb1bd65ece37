"""Files that aiowhy writes. Each is private, and may take the place of an older one of its kind only."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from aiowhy.errors import AiowhyError


@dataclass(frozen=True)
class FileKind:
    # As in "it is not an aiowhy page".
    noun: str
    # What every such file starts with.
    signature: bytes

    def check(self, path: Path) -> None:
        """Refuse a path that holds something else. Call it before long work, to fail early."""
        try:
            if not path.exists():
                path.parent.stat()
                return
            if not path.is_file():
                raise AiowhyError(f"cannot write {path}: it is not a regular file")
            with path.open("r+b") as file:
                start = file.read(len(self.signature))
        except OSError as error:
            raise _unwritable(path, error) from None
        if start not in (b"", self.signature):
            raise AiowhyError(f"will not overwrite {path}: it is not an aiowhy {self.noun}")

    def write(self, path: Path, data: bytes) -> None:
        self.check(path)
        try:
            write_private(path, data)
        except OSError as error:
            raise _unwritable(path, error) from None


def write_private(path: Path, data: bytes) -> None:
    """Replace `path`, all at once, with a file that only its owner can read."""
    target = path.resolve()
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".aiowhy-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(name, target)
    except OSError:
        os.unlink(name)
        raise


def _unwritable(path: Path, error: OSError) -> AiowhyError:
    return AiowhyError(f"cannot write {path}: {error.strerror}")
