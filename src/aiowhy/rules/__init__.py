"""The rules that find lost work, deadlocks and a blocked loop. See docs/rules.md."""

from typing import TYPE_CHECKING

from aiowhy.rules.finding import RULES, Evidence, Finding
from aiowhy.rules.settings import Settings, known_rules, load_settings

if TYPE_CHECKING:
    from aiowhy.model import Model
    from aiowhy.model.table import Flags

__all__ = [
    "RULES",
    "Evidence",
    "Finding",
    "Settings",
    "find",
    "known_rules",
    "load_settings",
    "unread_so_far",
]


def find(model: Model, settings: Settings | None = None, tasks: Flags | None = None) -> list[Finding]:
    """The findings that are not silenced, the gravest rule first. Without `settings`, the defaults hold.

    With `tasks`, a flag for each task, only those count as abandoned, collected or having lost an exception.
    """
    from aiowhy.rules.judging import judge

    return judge(model, settings or Settings(), tasks)


def unread_so_far(model: Model, settings: Settings) -> list[Finding]:
    """Exceptions that would be lost if the program ended now. It may yet read them."""
    from aiowhy.rules import judging, lost_exception, run

    return judging.findings_of(run.Run(model, settings, None), {"lost-exception": lost_exception.suspicions})
