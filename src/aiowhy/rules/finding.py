"""What a rule reports."""

from dataclasses import asdict, dataclass
from typing import Any

RULES = (
    "deadlock",
    "lost-exception",
    "collected-task",
    "swallowed-cancel",
    "never-awaited",
    "abandoned-task",
    "wrong-thread",
    "blocked-loop",
    "eager-ignored",
)


@dataclass(frozen=True)
class Evidence:
    """One fact behind a finding. Without a place, `file` is empty."""

    text: str
    file: str = ""
    line: int = 0
    source: str = ""
    # As `aiowhy show` numbers it.
    step: int | None = None


@dataclass(frozen=True)
class Finding:
    """A fault at one line of the user's code. All but `count` tells of its first or worst occurrence."""

    rule: str
    file: str
    line: int
    source: str
    message: str
    fix: str
    count: int = 1
    evidence: tuple[Evidence, ...] = ()
    # Of a lost exception, outermost first. Each `text` is a function's name.
    traceback: tuple[Evidence, ...] = ()
    # The steps that prove it, as `aiowhy show` numbers them, and as the model's indexes.
    steps: tuple[int, ...] = ()
    step_indexes: tuple[int, ...] = ()

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["step_indexes"]
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.rule}: {self.message}"
