"""What a search is asked, and what it answers."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from aiowhy.errors import AiowhyError
from aiowhy_probe.timing.plan import Site

if TYPE_CHECKING:
    from aiowhy.model import Model

DEFAULT_RUNS = 200
DEFAULT_MAX_DELAY = 0.5
DEFAULT_TIMEOUT = 15.0
_LONGEST = 10**6


@dataclass(frozen=True)
class Settings:
    runs: int = DEFAULT_RUNS
    seed: int = 0
    # The most that all the delays of one run add up to, in seconds.
    max_delay: float = DEFAULT_MAX_DELAY
    sleep_as_io: bool = False
    # Real seconds after which the undisturbed run is taken never to end.
    timeout: float = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        if not isinstance(self.runs, int) or self.runs < 1:
            raise AiowhyError(f"runs must be a whole number of at least 1, not {self.runs!r}")
        if not isinstance(self.seed, int) or not 0 <= self.seed < 2**64:
            raise AiowhyError(f"seed must be a whole number from 0 to 2**64 - 1, not {self.seed!r}")
        if not 0 <= self.max_delay <= _LONGEST:
            raise AiowhyError(f"max delay must be between 0 and {_LONGEST} seconds, not {self.max_delay!r}")
        if not 0 < self.timeout <= _LONGEST:
            raise AiowhyError(f"timeout must be above 0 and at most {_LONGEST} seconds, not {self.timeout!r}")


@dataclass(frozen=True)
class Delay:
    kind: str
    seconds: float
    site: Site
    # "the thread job at line 9 takes 80 ms longer"
    description: str


@dataclass(frozen=True)
class Failure:
    token: str
    # raised, exited, deadlocked, endless, or the rule of a finding
    kind: str
    # What went wrong: "AssertionError: 5 != 6 (line 24)"
    problem: str
    # Why: "fails if ...", or that it needs no delay.
    explanation: str
    site: Site | None
    delays: list[Delay]
    # Whether it also failed on the stock loop and the real clock, with the same delays.
    confirmed: bool
    # Whether it needs an asyncio.sleep to run long, which happens only if that sleep stands for I/O.
    sleep_as_io: bool = False
    passing: "Model | None" = field(default=None, repr=False, compare=False)
    failing: "Model | None" = field(default=None, repr=False, compare=False)

    @property
    def message(self) -> str:
        return f"{self.problem}; {self.explanation}"

    def as_json(self) -> dict[str, Any]:
        delays = [
            {"kind": d.kind, "seconds": d.seconds, **_place(d.site), "description": d.description}
            for d in self.delays
        ]
        return {
            "token": self.token,
            "message": self.message,
            "confirmed": self.confirmed,
            "kind": self.kind,
            **_place(self.site),
            "undisturbed": not self.delays,
            "sleep_as_io": self.sleep_as_io,
            "delays": delays,
        }


def _place(site: Site | None) -> dict[str, Any]:
    return {"file": site.file, "line": site.line} if site and site.line else {"file": None, "line": None}


@dataclass
class Report:
    settings: Settings
    runs: int = 0
    # How many different orders of steps the runs had.
    orders: int = 0
    failure: Failure | None = None
    # A failure in virtual time that the real clock did not repeat. It is no verdict.
    unconfirmed: Failure | None = None
    nothing_to_vary: bool = False
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "orders": self.orders,
            "failure": self.failure and self.failure.as_json(),
            "unconfirmed": self.unconfirmed and self.unconfirmed.as_json(),
            "nothing_to_vary": self.nothing_to_vary,
            "notes": self.notes,
            "seed": self.settings.seed,
            "max_delay": self.settings.max_delay,
            "sleep_as_io": self.settings.sleep_as_io,
        }
