"""Files that aiowhy writes. Each is private, and may take the place of an older one of its kind only."""

from dataclasses import dataclass
from pathlib import Path

from aiowhy.errors import AiowhyError
from aiowhy.trace.files import write_private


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


def _unwritable(path: Path, error: OSError) -> AiowhyError:
    return AiowhyError(f"cannot write {path}: {error.strerror}")
