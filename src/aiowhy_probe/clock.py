"""The probe's clocks, which a program's own mocks of `time` cannot reach."""

import time
from collections.abc import Callable
from importlib.machinery import BuiltinImporter
from typing import Any

# A second instance of the module. freezegun replaces the functions of the first wherever they were imported.
real: Any = BuiltinImporter.create_module(time.__spec__)

# Stamps records. Read as `clock.now()`, so that virtual time can take its place.
now: Callable[[], float] = real.perf_counter
