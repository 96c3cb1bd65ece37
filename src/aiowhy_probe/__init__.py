"""The part of aiowhy that runs inside the user's process. It imports only the standard library."""

import os

# The environment variables through which a command instructs the probe.
TRACE = "AIOWHY_TRACE"  # record into this file
NO_OUTPUT = "AIOWHY_NO_OUTPUT"  # keep printed text and exception messages out of it
OWN = "AIOWHY_OWN"  # installed packages that count as the user's code, separated by commas
TASKS = "AIOWHY_TASKS"  # start every task this way: lazy or eager
TIMING = "AIOWHY_TIMING"  # control the clock and deliveries, as `aiowhy_probe.timing` describes
GUARD = "AIOWHY_GUARD"  # stop before talking to another machine, and write its name to this file
SETTINGS = (TRACE, NO_OUTPUT, OWN, TASKS, TIMING, GUARD)

_settings = {name: os.environ[name] for name in SETTINGS if name in os.environ}

# A process with another id has been forked from this one.
STARTED_AS = os.getpid()

# The byte of a trace's header that says the probe reached some process.
ANNOUNCED_OFFSET = 10


def announce() -> None:
    """Leave a mark, so that an empty trace can be explained: the probe got here, but no loop ran."""
    try:
        with open(_settings[TRACE], "r+b", buffering=0) as trace:
            trace.seek(ANNOUNCED_OFFSET)
            trace.write(b"\x01")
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
        from aiowhy_probe import recorder

        recorder.record_process(
            _settings[TRACE], keep_text=NO_OUTPUT not in _settings, own=_settings.get(OWN, "").split(",")
        )
    if TASKS in _settings:
        from aiowhy_probe import task_start

        task_start.force(_settings[TASKS])
