"""What has been recorded and not yet written out."""

import struct
from collections.abc import Callable
from typing import Any

from aiowhy_probe import format


class Table:
    """Hooks call `add(pack(...))`. Each call is atomic, so no thread needs a lock."""

    def __init__(self, name: str) -> None:
        layout = struct.Struct("".join(code for _, code in format.columns(name)))
        self.name = name
        self.width = layout.size
        self.pack = layout.pack
        self.rows = bytearray()
        self._valued: list[tuple[bytes, object]] = []
        self.add: Callable[[bytes], None] = self.rows.extend

    def put(self, *fields: float) -> None:
        self.add(self.pack(*fields))

    def put_value(self, value: object, *fields: float) -> None:
        self._valued.append((self.pack(*fields), value))

    def take(self) -> tuple[bytes, list[object]]:
        """Remove and return the rows so far, with their values."""
        if self.name in format.TABLES_WITH_VALUES:
            valued = self._valued[:]
            del self._valued[: len(valued)]
            return b"".join([row for row, _ in valued]), [value for _, value in valued]
        rows = bytes(self.rows)
        del self.rows[: len(rows)]
        return rows, []


tables = {name: Table(name) for name in format.TABLES}

# Rare facts, as JSON objects with a "kind".
notes: list[dict[str, Any]] = []

# Whether printed text and exception messages may be recorded.
keep_text = True


def note(kind: str, **fields: object) -> None:
    notes.append({"kind": kind, **fields})


def take_notes() -> list[dict[str, Any]]:
    taken = notes[:]
    del notes[: len(taken)]
    return taken


def discard() -> None:
    for table in tables.values():
        table.take()
    notes.clear()
