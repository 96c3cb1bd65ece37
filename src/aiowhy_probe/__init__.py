"""The part of aiowhy that runs inside the user's process. It imports only the standard library.

It can be there before pytest, which would warn of that without this word: PYTEST_DONT_REWRITE.
"""

import os

# The environment variables through which a command instructs the probe.
TRACE = "AIOWHY_TRACE"  # record into this file
NO_OUTPUT = "AIOWHY_NO_OUTPUT"  # keep printed text and exception messages out of it
OWN = "AIOWHY_OWN"  # installed packages that count as the user's code, separated by commas
TASKS = "AIOWHY_TASKS"  # start tasks lazily or eagerly, as `task_start.force` describes
TIMING = "AIOWHY_TIMING"  # control the clock and deliveries, as `aiowhy_probe.timing` describes
GUARD = "AIOWHY_GUARD"  # stop before talking to another machine, and write its name to this file
ALERT = "AIOWHY_ALERT"  # add a byte to this file when the program may be hanging
SETTINGS = (ALERT, TRACE, NO_OUTPUT, OWN, TASKS, TIMING, GUARD)

_settings = {name: os.environ[name] for name in SETTINGS if name in os.environ}

# A process with another id has been forked from this one.
STARTED_AS = os.getpid()

FILE_MAGIC = b"\x89aiowhy\n"
# The bytes of a trace's header that say the probe reached some process, and that it failed there.
ANNOUNCED_OFFSET, FAILURE_OFFSET = 10, 11
# The failure of a probe that could not put its hooks in. Any other is the errno of a write.
UNSUPPORTED = 255


def announce() -> None:
    """Leave a mark, so that an empty trace can be explained: the probe got here, but no loop ran."""
    _mark(ANNOUNCED_OFFSET, 1)


def _mark(offset: int, value: int) -> None:
    try:
        with open(_settings[TRACE], "r+b", buffering=0) as trace:
            # A process that outlives its run may find another file at that path.
            if trace.read(len(FILE_MAGIC)) == FILE_MAGIC:
                trace.seek(offset)
                trace.write(bytes([value]))
    except (KeyError, OSError):
        pass


def prepare() -> None:
    """Carry out the settings that cannot wait for asyncio. Runs once, before any code of the program."""
    if GUARD in _settings:
        from aiowhy_probe import network_guard

        network_guard.guard_process(_settings[GUARD])
    if TIMING in _settings:
        from aiowhy_probe import timing

        timing.prepare(_settings[TIMING])


def arm() -> None:
    """Carry out the settings that this process started with. Runs once, when asyncio has been imported."""
    if TIMING in _settings:
        from aiowhy_probe import timing

        timing.arm(_settings[TIMING])
    if TRACE in _settings:
        try:
            from aiowhy_probe import recorder

            own = _settings.get(OWN, "").split(",")
            recorder.record_process(_settings[TRACE], keep_text=NO_OUTPUT not in _settings, own=own)
        except Exception:
            # The program's `import asyncio` has to succeed, on any interpreter.
            _mark(FAILURE_OFFSET, UNSUPPORTED)
    if TASKS in _settings:
        from aiowhy_probe import task_start

        task_start.force(_settings[TASKS])
