"""What a run is told, and what it tells back. Both travel as JSON."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# Clocks.
VIRTUAL = "virtual"  # moves only by what the program waits for, so a run can be repeated
FAST_FORWARD = "fast-forward"  # real, except that idle time is skipped
REAL = "real"

# Kinds of place at which a run can be delayed.
STEP = "step"  # a step of a task, or a plain callback
LOOP = "loop"  # the loop, between two batches of callbacks
JOB_START = "job-start"
JOB = "job"  # a function that runs in a thread pool
THREAD_WAIT = "thread-wait"  # a thread's own sleep or timed wait
THREAD_CALL = "thread-call"  # a thread's call_soon_threadsafe
DATA = "data"  # a socket or pipe becoming ready
CHILD_EXIT = "child-exit"
SLEEP = "sleep"  # one asyncio.sleep. No real timing lengthens it alone.

# How a run ended.
PASSED = "passed"
RAISED = "raised"
EXITED = "exited"
DEADLOCKED = "deadlocked"
ENDLESS = "endless"

# The exit status of a run that was ended for hanging.
HUNG_STATUS = 124


@dataclass(slots=True)
class Plan:
    # Extra seconds, by the key of the place.
    delays: dict[int, float] = field(default_factory=dict)
    clock: str = VIRTUAL
    # Seeds `random`. None leaves it alone.
    seed: int | None = None
    # Decides the order of sets of tasks and futures: 0 follows creation, 1 reverses it, any other
    # number shuffles it, and None leaves it to their addresses.
    set_order: int | None = 0
    # Whether any of the delays is at an `asyncio.sleep`.
    lengthens_sleeps: bool = False
    # Whether to list every place that the run passes.
    survey: bool = False
    # Whether uvloop stays uvloop. Nothing on it can be delayed or skipped.
    keep_uvloop: bool = False
    ends_deadlocks: bool = True
    # The run is ended after so many real seconds, or when it is past both of the other two limits.
    real_limit: float | None = None
    poll_limit: int = 1 << 62
    time_limit: float = 0.0

    def as_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__slots__}
        return {**fields, "delays": list(self.delays.items())}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Plan":
        return cls(**{**fields, "delays": dict(fields["delays"])})


def timing_setting(plan: Plan, report_to: object = None) -> str:
    """The value of AIOWHY_TIMING for one run. `report_to` is the path of a file for its outcome."""
    return json.dumps({"plan": plan.as_json(), "outcome": report_to and str(report_to)})


class Site(NamedTuple):
    """A line of the user's code, and the name of the task or thread that was there."""

    actor: str
    file: str = ""
    line: int = 0


class Place(NamedTuple):
    key: int
    kind: str
    time: float
    site: Site


@dataclass(slots=True)
class Outcome:
    ending: str = PASSED
    # The exception's type or the exit status, and then its message.
    error: str = ""
    message: str = ""
    site: Site | None = None
    # The type, message and site of each exception that ended a thread.
    thread_errors: list[tuple[str, str, Site | None]] = field(default_factory=list)
    # A hash of the order of steps and timeouts.
    order: int = 0
    duration: float = 0.0
    polls: int = 0
    # The keys of the plan's delays that the run came to.
    applied: list[int] = field(default_factory=list)
    # Cheap hints that work may have been lost. Only a recording can tell.
    signals: frozenset[str] = frozenset()
    # From a survey: the places, and when each timer was due, whether it fired or not.
    places: list[Place] = field(default_factory=list)
    deadlines: list[float] = field(default_factory=list)
    # When each sleep was due, by its key.
    sleep_ends: dict[int, float] = field(default_factory=dict)
    # Whether real time had to pass, for something outside the process or a busy thread.
    waited: bool = False
    listening: bool = False
    # From a survey: whether the program itself read the clock, and whether it used `random`.
    read_clock: bool = False
    drew_at_random: bool = False
    replaced_uvloop: bool = False
    debugged: bool = False
    # The process was killed before it could report, so only the ending is known.
    cut_short: bool = False

    def as_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__slots__}
        return {**fields, "signals": list(self.signals), "sleep_ends": list(self.sleep_ends.items())}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Outcome":
        outcome = cls(**fields)
        outcome.site = outcome.site and Site(*outcome.site)
        outcome.thread_errors = [(name, text, at and Site(*at)) for name, text, at in outcome.thread_errors]
        outcome.sleep_ends = dict(outcome.sleep_ends)
        outcome.signals = frozenset(outcome.signals)
        outcome.places = [Place(key, kind, time, Site(*site)) for key, kind, time, site in outcome.places]
        return outcome
