"""The life of a recording: hooks in, the journal written out on time, hooks out."""

import atexit
import os
import sys
from _thread import RLock
from collections.abc import Callable, Iterable
from contextlib import suppress

import aiowhy_probe
from aiowhy_probe import clock, hooks, journal, lanes, sampler, sites, ticker
from aiowhy_probe.hooks import coroutines, failures, hangs, output, patching, steps, wakers, watches, workers
from aiowhy_probe.segments import Notes, Tables
from aiowhy_probe.trace_file import TraceFile
from aiowhy_probe.writer import Writer

# A crash loses at most this many seconds.
_LONGEST_WAIT = 0.25
# A busy program is flushed sooner, about whenever it has this much to write, so that its journal stays small.
_FLUSH_BYTES = 1 << 17
_FLUSHES_PER_RING = 16
# About how much smaller rows are in the file than in the journal, at least.
_PACKING = 4
# A flush of this many bytes of rows has fallen behind, as a thread does that seldom gets the GIL.
_BEHIND = 1 << 23

_writers: list[Writer] = []
_lock = RLock()
_holds = 0
_wait = ticker.PERIOD
_last_flush = 0.0
_last_look = 0.0
_flushing = False
_watching_process = False


def record_process(path: str, keep_text: bool = True, own: Iterable[str] = ()) -> None:
    """Record into a trace file until the process ends."""
    journal.keep_text = keep_text
    sites.own_packages.update(filter(None, own))
    try:
        file = TraceFile(path)
    except OSError:
        # The program must run even when its trace has been moved, or belongs to another user.
        return
    try:
        attach(Writer(file))
    except Exception:
        _writers.clear()
        hooks.uninstall()
        raise


def hold() -> None:
    """Put the hooks in, and keep them there until `release`. With no writer, their rows are discarded."""
    global _holds
    with _lock:
        _holds += 1
        if _holds == 1:
            _watch_process()
            patching.on_fault = _stop_for_fault
            hooks.install(on_loop=_on_loop, on_backlog=flush, on_exit=_before_abrupt_exit)
            _close_between_flushes()


def _close_between_flushes() -> None:
    """A descriptor that is closed and reused in the middle of a flush would get our bytes."""
    original = os.closerange

    def closerange(*args: int) -> None:
        with _lock:
            original(*args)

    patching.replace(os, "closerange", closerange)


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
            writer.write_keyframe(clock.now(), watches.keyframe())


def detach(writer: Writer) -> None:
    with _lock:
        if writer in _writers:
            flush(closing=[writer])
            with suppress(ValueError):
                _writers.remove(writer)
    release()


def set_aside() -> Callable[[], None]:
    """Take the hooks out, so that others can go in beneath them. Returns what resumes the recording."""
    global _holds
    with _lock:
        flush()
        holds, writers = _holds, _writers[:]
        _holds = 0
        _writers.clear()
    _switch_off()

    def resume() -> None:
        for _ in range(holds):
            hold()
        _writers.extend(writers)
        if writers:
            hooks.join_running_loop()

    return resume


def close_all() -> None:
    """Mark every record as whole, for a process that is about to end."""
    flush(closing=_writers)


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
        except BaseException as error:
            for writer in _writers:
                writer.note_loss()
            if not isinstance(error, Exception):
                raise
            # The fault's own note has to be flushed.
            _flushing = False
            patching.fault(error)
        finally:
            _flushing = False


def _flush(closing: list[Writer]) -> None:
    time = clock.now()
    if closing:
        watches.note_names()
    failures.note_unread(bool(closing))
    lanes.note_open_steps(time)
    tables = {name: taken for name, table in journal.tables.items() if (taken := table.take())[0]}
    if (printed := output.take())[0]:
        tables["output"] = printed
    size = sum(len(rows) for rows, _ in tables.values())
    # A process that only imports asyncio leaves nothing in the trace.
    writers = [writer for writer in _writers if lanes.any_ran or not writer.file]
    # Straight after the rows, so that it holds just the tasks which later rows can lean on.
    keyframe = watches.keyframe() if any(each.wants_keyframe(size // _PACKING) for each in writers) else None
    notes = journal.take_notes()
    if size > _BEHIND and steps.after_step is None:
        steps.after_step = _let_flush_finish
    goes_on = "steps" in tables or "loops" in tables
    for writer in writers:
        try:
            _write(
                writer,
                time,
                notes,
                tables,
                keyframe,
                ended=writer in closing or (writer.ended and not goes_on),
            )
        except OSError as error:
            if id(error) == patching.raised_by_signal:
                raise
            # The disk is full, or the file is gone. The record has no end, so it reads as incomplete.
            _writers.remove(writer)
            if not _writers:
                _switch_off()


def _write(
    writer: Writer, time: float, notes: Notes, tables: Tables, keyframe: Tables | None, ended: bool
) -> None:
    if not writer.has_written:
        writer.write_keyframe(time, keyframe or {})
        keyframe = None
    if tables or notes or ended != writer.ended:
        _pace(writer, writer.write(time, notes, tables, ended))
    elif writer.file:
        writer.file.refresh()
    if writer.file and (keyframe or writer.wants_keyframe()):
        writer.write_keyframe(time, keyframe or watches.keyframe())


def _let_flush_finish() -> None:
    """Hold the loop back between two steps, so that the journal cannot grow faster than it is written."""
    steps.after_step = None
    if _lock.acquire(timeout=_LONGEST_WAIT):
        _lock.release()


def _pace(writer: Writer, size: int) -> None:
    global _wait
    aim = min(_FLUSH_BYTES, writer.file.keep // _FLUSHES_PER_RING) if writer.file else _FLUSH_BYTES
    _wait = max(min(_wait * aim / size, _wait * 2, _LONGEST_WAIT), ticker.PERIOD)


def _on_loop() -> None:
    # The trace must know that this process is at work, even if it is killed the next moment.
    if any(writer.ended or not writer.has_written for writer in _writers):
        flush()
        workers.watch_results(_settle)
    _start_ticker()


def _settle() -> None:
    if not lanes.running and not all(writer.ended for writer in _writers):
        close_all()


def _start_ticker() -> None:
    global _last_look
    steps.after_step = None
    # Recording may have stopped since this was asked for.
    if patching.undo:
        _last_look = clock.now()
        ticker.start(_look, _work)


def _look() -> None:
    global _last_look
    try:
        previous, _last_look = _last_look, clock.now()
        sampler.sample(previous, _last_look)
    except Exception as error:
        patching.fault(error)


def _work() -> None:
    global _last_flush
    try:
        hangs.look(_last_look)
        now = clock.real.perf_counter()
        # Never wait for the lock: its holder may be waiting for this thread to end.
        if now - _last_flush >= _wait and _lock.acquire(blocking=False):
            _last_flush = now
            try:
                flush()
            finally:
                _lock.release()
    except Exception as error:
        patching.fault(error)


def _switch_off() -> None:
    ticker.stop()
    hooks.uninstall()
    # Until the hooks were out, a loop in another thread could start it again.
    ticker.stop()
    _discard()


def _discard() -> None:
    journal.discard()
    output.take()


def _stop_for_fault(error: Exception) -> None:
    """A fault in the probe ends the recording, and the program goes on."""
    patching.on_fault = None
    lanes.forget_running(drop_steps=True)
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
    if _writers:
        coroutines.note_unstarted()
    close_all()
    _writers.clear()
    _switch_off()


def _before_abrupt_exit(orderly: bool) -> None:
    """The process may be about to end without running `atexit`, as the workers of multiprocessing do."""
    is_idle_fork = os.getpid() != aiowhy_probe.STARTED_AS and not lanes.running
    flush(closing=_writers if orderly or is_idle_fork else ())


def _before_fork() -> None:
    if ticker.stop_for_fork():
        # Python may count threads after our hook in the parent has run, so the thread waits for a later step.
        steps.after_step = _start_ticker
        flush()
    _lock.acquire()


def _in_parent() -> None:
    _lock.release()
    if steps.after_step is _start_ticker and sys.version_info < (3, 12):
        _start_ticker()


def _in_child() -> None:
    global _lock, _flushing
    _lock = RLock()
    _flushing = False
    ticker.forget()
    steps.after_step = None
    lanes.any_ran = False
    lanes.forget_running(drop_steps=True)
    watches.forget()
    wakers.running.clear()
    failures.forget()
    _discard()
    # What is recorded into memory belongs to the parent.
    _writers[:] = [writer for writer in _writers if writer.file]
    for writer in _writers:
        writer.begin_process()
