"""The Python interface: `aiowhy.record()` and `aiowhy.load()`."""

import os
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from aiowhy.errors import AiowhyError
from aiowhy.trace.files import DEFAULT_KEEP, find_trace, write_trace
from aiowhy_probe.framing import file_header, whole_file

if TYPE_CHECKING:
    from aiowhy.model import Model
    from aiowhy.rules import Finding


class Recording:
    """A recorded run. `print(recording)` tells its story."""

    def __init__(self, data: bytes | None = None, name: object = "the recording") -> None:
        self._data, self._name = data, name
        self._model: Model | None = None
        self._document: dict[str, Any] | None = None

    def _bytes(self) -> bytes:
        if self._data is None:
            raise AiowhyError("a recording can be read once its `with` block has ended")
        return self._data

    @property
    def model(self) -> Model:
        """The columns behind every answer. Not a stable interface."""
        from aiowhy.model import Model
        from aiowhy.trace.reader import parse_trace

        if self._model is None:
            self._model = Model(parse_trace(self._bytes(), self._name))
        return self._model

    def to_json(self) -> dict[str, Any]:
        """What `aiowhy show --json` gives."""
        from aiowhy.analysis.document import describe_run
        from aiowhy.analysis.selection import select

        if self._document is None:
            self._document = describe_run(self.model, *select(self.model))
        return self._document

    @property
    def complete(self) -> bool:
        return self.model.complete

    @property
    def tasks(self) -> list[dict[str, Any]]:
        return list(self.to_json()["tasks"])

    @property
    def steps(self) -> list[dict[str, Any]]:
        return list(self.to_json()["steps"])

    @property
    def findings(self) -> list[Finding]:
        """What `aiowhy check` finds, with the settings that hold in the current folder."""
        from aiowhy.rules import find, load_settings

        return find(self.model, load_settings())

    def why(self, what: str, match: int = 1) -> str:
        """What `aiowhy why` says of a printed text, a task or a `file:line`."""
        from aiowhy.analysis.why import answer
        from aiowhy.terminal.answer import print_answer

        return _captured(print_answer, self.model, answer(self.model, what, match))

    def slow(self, *tasks: str | int) -> dict[str, Any]:
        """What `aiowhy slow --json` gives: of all tasks, or of those with these names, functions or ids."""
        from aiowhy.analysis.slow_document import describe_slowness
        from aiowhy.analysis.slowness import Slowness

        return describe_slowness(Slowness(self.model, tuple(map(str, tasks))))

    def __str__(self) -> str:
        from aiowhy.terminal.report import print_report, why_empty

        if not len(self.model.steps):
            return f"Nothing was recorded: {why_empty(self.model)}."
        return _captured(print_report, self.model)

    def _repr_html_(self) -> str:
        """Jupyter shows a recording as the page of `aiowhy view`."""
        from aiowhy.page import notebook_html

        return notebook_html(self.model)

    def __repr__(self) -> str:
        from aiowhy.analysis.summary import headline

        return (
            "<Recording, not ended yet>" if self._data is None else f"<Recording of {headline(self.model)}>"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace that the commands can read."""
        write_trace(Path(path), self._bytes())


def _captured(render: Any, *arguments: object) -> str:
    from aiowhy.terminal.console import captured

    return captured(render, *arguments)


class LiveRecording(Recording):
    """Records this process while its `with` block runs."""

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._path = path
        self._entered = False

    def __enter__(self) -> Self:
        from aiowhy_probe import recorder
        from aiowhy_probe.writer import Writer

        if self._entered:
            raise AiowhyError("a recording can be entered only once: call aiowhy.record() again")
        self._entered = True
        if self._path is not None:
            # A path that cannot be written is refused before the work, not after it.
            write_trace(self._path, file_header(DEFAULT_KEEP))
        self._segments: list[bytes] = []
        self._writer = Writer(self._segments.append)
        recorder.attach(self._writer)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        from aiowhy_probe import recorder

        recorder.detach(self._writer)
        self._data = whole_file(self._segments)
        self._segments.clear()
        if self._path is not None:
            self.save(self._path)


def record(path: str | os.PathLike[str] | None = None) -> LiveRecording:
    """Record a `with` block, outside a loop or inside a running one. `path` also saves the trace."""
    return LiveRecording(None if path is None else Path(path).absolute())


def load(path: str | os.PathLike[str] | None = None) -> Recording:
    """Open a trace; by default, the latest one recorded in this folder."""
    found = find_trace(None if path is None else Path(path))
    try:
        recording = Recording(found.read_bytes(), found)
    except OSError as error:
        raise AiowhyError(f"cannot read {found}: {error.strerror}") from None
    # A file that is no trace is refused here, not at its first use.
    _ = recording.model
    return recording
