"""The settings that change how a program runs: how its tasks start, and its clock."""

import aiowhy_probe
from aiowhy.errors import AiowhyError


def alterations(tasks: str | None, fast_forward: bool) -> dict[str, str]:
    settings = {aiowhy_probe.TASKS: tasks} if tasks else {}
    if fast_forward:
        from aiowhy_probe.timing.plan import FAST_FORWARD, Plan, timing_setting

        plan = Plan(clock=FAST_FORWARD, set_order=None, ends_deadlocks=False)
        settings[aiowhy_probe.TIMING] = timing_setting(plan)
    return settings


def require_eager_tasks(python: str) -> None:
    """`python` is a version, as in `3.11.6`."""
    if python.startswith("3.11."):
        raise AiowhyError(f"eager tasks need Python 3.12 or newer, and the program runs on {python}")
