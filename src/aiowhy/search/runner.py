"""What the search needs of whatever runs the program."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from aiowhy.errors import AiowhyError
from aiowhy_probe.timing.plan import Outcome, Plan

if TYPE_CHECKING:
    from aiowhy.model import Model


class NetworkError(AiowhyError):
    """The program was about to talk to another machine."""

    def __init__(self, host: str, way_out: str) -> None:
        super().__init__(
            f"stopped the program before it contacted {host}: it is run many times, "
            f"so it may only talk to this machine ({way_out})"
        )


class Runner(ABC):
    # How many runs go on at once.
    jobs = 1

    @abstractmethod
    def run(self, plan: Plan) -> Outcome:
        """Run once, in the quickest way, with no other run going on."""

    @abstractmethod
    def record(self, plan: Plan) -> tuple[Outcome, Model]:
        """Run once, recorded."""

    def run_faithfully(self, plan: Plan) -> Outcome:
        """Run once, without the short cuts that `run` may take."""
        return self.run(plan)

    def run_each(self, plans: Sequence[Plan]) -> Generator[Outcome]:
        """The outcomes in order. Once the generator is closed, no run is going on."""
        for plan in plans:
            yield self.run(plan)
