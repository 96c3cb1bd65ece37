"""The environment that carries the probe into a program."""

import os
from collections.abc import Mapping
from pathlib import Path

import aiowhy_probe

STARTUP_FOLDER = str(Path(aiowhy_probe.__file__).parent / "startup")

_INHERITED = dict(os.environ)


def probed_environment(settings: Mapping[str, str]) -> dict[str, str]:
    """The user's environment, plus the start-up hook and `settings` (from `aiowhy_probe.SETTINGS`)."""
    inherited = {name: value for name, value in _INHERITED.items() if name not in aiowhy_probe.SETTINGS}
    path = filter(None, [STARTUP_FOLDER, inherited.get("PYTHONPATH")])
    return {**inherited, **settings, "PYTHONPATH": os.pathsep.join(path)}
