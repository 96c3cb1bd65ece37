"""The life of a recording: hooks in, the journal written out on time, hooks out."""

import atexit
import os
import sys
from _thread import RLock
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from aiowhy_probe import clock, hooks, journal, lanes, sampler, sites, ticker
from aiowhy_probe.hooks import patching, steps, watches
from aiowhy_probe.trace_file import TraceFile
from aiowhy_probe.writer import Writer

_FLUSH_TICKS = 10

_writers: list[Writer] = []
_lock = RLock()
_holds = 0
_ticks = 0
_last_tick = 0.0
_flushing = False
_watching_process = False
_forked = False


def record_process(path: str, keep_text: bool = True, own: Iterable[str] = ()) -> None:
    """Record into a trace file until the process ends."""
    journal.keep_text = keep_text
    sites.own_packages.update(filter(None, own))
    # The program must run even when its trace has been moved, or belongs to another user.
    with suppress(OSError):
        file = TraceFile(path)
        attach(Writer(file.append, file))


def hold() -> None:
    """Put the hooks in, and keep them there until `release`. Without a writer, what they note is discarded."""
    global _holds
    with _lock:
        _holds += 1
        if _holds == 1:
            _watch_process()
            patching.on_fault = _stop_for_fault
            hooks.install(on_loop=_start_ticker, on_backlog=flush, on_exit=_before_abrupt_exit)


def release() -> None:
    global _holds
    with _lock:
        _holds -= 1
        if _holds:
            return
    _switch_off()


def attach(writer: Writer) -> None:
    """Send all that happens from now on to `writer`."""
    with _lock:
        hold()
        flush()
        _writers.append(writer)
        hooks.join_running_loop()
        if writer.file is None:
            _write_keyframe(writer)


def detach(writer: Writer) -> None:
    with _lock:
        if writer in _writers:
            flush(closing=[writer])
            with suppress(ValueError):
                _writers.remove(writer)
    release()


def flush(closing: Iterable[Writer] = ()) -> None:
    """Write out the journal. The record of each of `closing` is marked as whole."""
    global _flushing
    with _lock:
        # A signal handler or a finalizer can ask again in the middle of a flush.
        if _flushing:
            return
        _flushing = True
        try:
            _flush(list(closing))
        except Exception as error:
            patching.fault(error)
        finally:
            _flushing = False


def _flush(closing: list[Writer]) -> None:
    time = clock.now()
    if closing:
        watches.note_names()
    lanes.note_open_steps(time)
    tables = {name: taken for name, table in journal.tables.items() if (taken := table.take())[0]}
    notes = journal.take_notes()
    for writer in list(_writers):
        ending: list[dict[str, Any]] = [{"kind": "end"}] if writer in closing else []
        # A process that only imports asyncio leaves nothing in the trace.
        if not (tables or notes or ending) or (writer.file and not lanes.any_ran):
            continue
        try:
            if writer.wants_keyframe():
                _write_keyframe(writer)
            writer.write(time, notes + ending, tables)
        except OSError:
            # The disk is full, or the file is gone. The record has no end, so it reads as incomplete.
            _writers.remove(writer)
            if not _writers:
                _switch_off()


def _write_keyframe(writer: Writer) -> None:
    writer.write_keyframe(clock.now(), watches.keyframe())


def _start_ticker() -> None:
    global _last_tick
    steps.after_step = None
    _last_tick = clock.now()
    ticker.start(_tick)


def _tick() -> None:
    global _ticks, _last_tick
    try:
        previous, _last_tick = _last_tick, clock.now()
        sampler.sample(previous, _last_tick)
        _ticks += 1
        # Never wait for the lock: its holder may be waiting for this thread to end.
        if _ticks >= _FLUSH_TICKS and _lock.acquire(blocking=False):
            _ticks = 0
            try:
                flush()
            finally:
                _lock.release()
    except Exception as error:
        patching.fault(error)


def _switch_off() -> None:
    ticker.stop()
    hooks.uninstall()
    journal.discard()


def _stop_for_fault(error: Exception) -> None:
    """A fault in the probe ends the recording, and the program goes on."""
    patching.on_fault = None
    hooks.uninstall()
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    where = f" in {place.tb_frame.f_code.co_name}, line {place.tb_lineno}" if place else ""
    journal.note("fault", error=type(error).__name__ + where)
    if _lock.acquire(timeout=1):
        flush()
        _writers.clear()
        _lock.release()
    ticker.stop()


def _watch_process() -> None:
    global _watching_process
    if _watching_process:
        return
    _watching_process = True
    atexit.register(_at_exit)
    if sys.platform != "win32":
        os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)


def _at_exit() -> None:
    ticker.stop()
    flush(closing=_writers)
    _writers.clear()
    _switch_off()


def _before_abrupt_exit(orderly: bool) -> None:
    """The process may be about to end without running `atexit`, as the workers of multiprocessing do."""
    flush(closing=_writers if orderly or (_forked and not lanes.running) else ())


def _before_fork() -> None:
    if ticker.stop_for_fork():
        # Python may count threads after our hook in the parent has run, so the thread waits for a later step.
        steps.after_step = _start_ticker
        flush()
    _lock.acquire()


def _in_parent() -> None:
    _lock.release()
    if steps.after_step and sys.version_info < (3, 12):
        _start_ticker()


def _in_child() -> None:
    global _lock, _forked
    _lock = RLock()
    _forked = True
    steps.after_step = None
    lanes.any_ran = False
    lanes.forget_running()
    watches.by_id.clear()
    journal.discard()
    # What is recorded into memory belongs to the parent.
    _writers[:] = [writer for writer in _writers if writer.file]
    for writer in _writers:
        writer.begin_process()
