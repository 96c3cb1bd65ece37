"""The model's vocabulary. How a step was queued and how it left its task are in `aiowhy_probe.format`."""

from enum import IntEnum


class Kind(IntEnum):
    @property
    def word(self) -> str:
        """As JSON spells it."""
        return self.name.lower().replace("_", "-")


class Cause(Kind):
    UNKNOWN = 0
    CREATED = 1
    YIELDED = 2
    TIMER = 3
    IO = 4
    TASK_DONE = 5
    LOCK = 6
    QUEUE = 7
    EVENT = 8
    FUTURE = 9
    THREAD = 10
    SIGNAL = 11
    CANCELLED = 12


class Start(Kind):
    LAZY = 0
    EAGER = 1
    NEVER = 2


class End(Kind):
    PENDING = 0
    RETURNED = 1
    RAISED = 2
    CANCELLED = 3
    COLLECTED = 4


class Canceller(Kind):
    NOBODY = 0
    SHUTDOWN = 1
    TIMEOUT = 2
    TASK_GROUP = 3
    TASK = 4
    CALLBACK = 5
