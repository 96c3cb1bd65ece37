"""What a search is asked, and what it answers."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from aiowhy.analysis import words
from aiowhy.errors import AiowhyError
from aiowhy.search.problems import Problem
from aiowhy_probe.timing.plan import SLEEP, Site

if TYPE_CHECKING:
    from aiowhy.model import Model

DEFAULT_RUNS = 200
DEFAULT_MAX_DELAY = 0.5
DEFAULT_TIMEOUT = 10.0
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
    problem: Problem
    # "fails if ...", or that it needs no delay.
    explanation: str
    # Whether it also failed on the stock loop and the real clock, with the same delays.
    confirmed: bool
    delays: list[Delay] = field(default_factory=list)
    passing: Model | None = field(default=None, repr=False, compare=False)
    failing: Model | None = field(default=None, repr=False, compare=False)

    @property
    def message(self) -> str:
        return f"{self.problem.text}; {self.explanation}"

    @property
    def undisturbed(self) -> bool:
        return self.passing is None and not self.delays

    @property
    def sleep_as_io(self) -> bool:
        """Whether it needs an asyncio.sleep to run long, which happens only if that sleep stands for I/O."""
        return any(delay.kind == SLEEP for delay in self.delays)

    def as_json(self) -> dict[str, Any]:
        delays = [
            {"kind": d.kind, "seconds": d.seconds, **_place(d.site), "description": d.description}
            for d in self.delays
        ]
        return {
            "token": self.token,
            "message": self.message,
            "confirmed": self.confirmed,
            "kind": self.problem.kind,
            **_place(self.problem.site),
            "undisturbed": self.undisturbed,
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
    # The problem of a run that passed when its delays were tried again.
    unrepeated: str = ""
    nothing_to_vary: bool = False
    # Why the program cannot be explored, if it cannot.
    gave_up: str = ""
    notes: list[str] = field(default_factory=list)
    # What else could be tried.
    hints: list[str] = field(default_factory=list)
    is_replay: bool = False

    @property
    def headline(self) -> str:
        if self.failure:
            return f"Failed in run {self.runs:,}: {self.failure.problem.text}"
        if self.is_replay:
            return "The replayed run passed."
        if self.nothing_to_vary:
            return "Nothing to vary: the run has no timer, thread, socket or child that a delay could move."
        seen = f"{words.count(self.runs, 'run')}, with {words.count(self.orders, 'distinct order')} of steps"
        return f"No failure in {seen}. That is no proof: other timings exist."

    def details(self, with_hints: bool = True) -> list[str]:
        """The sentences that follow the headline."""
        failure, lines = self.failure, []
        if failure:
            lines.append(f"It {failure.explanation}.")
            if failure.sleep_as_io:
                lines.append(
                    "Found with --sleep-as-io: this can happen only if that sleep stands in for I/O."
                )
            if failure.confirmed:
                lines.append("Confirmed on the stock loop and the real clock.")
            elif not self.is_replay:
                lines.append("Not tried on the real clock, where the run takes longer than --timeout.")
        elif doubted := self.unconfirmed:
            lines.append(
                f"Seen in virtual time only, not on the real clock: {doubted.message} ({doubted.token})."
            )
        return lines + self.notes + self.hints * with_hints

    def __str__(self) -> str:
        token = [f"Token: {self.failure.token}"] if self.failure else []
        return "\n".join([self.headline, *self.details(), *token])

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "orders": self.orders,
            "failure": self.failure and self.failure.as_json(),
            "unconfirmed": self.unconfirmed and self.unconfirmed.as_json(),
            "nothing_to_vary": self.nothing_to_vary,
            "notes": self.notes + self.hints,
            "seed": self.settings.seed,
            "max_delay": self.settings.max_delay,
            "sleep_as_io": self.settings.sleep_as_io,
        }
