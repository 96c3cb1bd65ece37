"""The clock that stamps records."""

import time
from collections.abc import Callable

# Read as `clock.now()`, so that virtual time can take its place. A program's own mocks of `time` cannot.
now: Callable[[], float] = time.perf_counter
