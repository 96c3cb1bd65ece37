import gc
import logging
import signal

import pytest
from hypothesis import HealthCheck, settings

from support import Project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job, or nohup, would hand these down ignored to the programs that tests send them to.
for number in (getattr(signal, name) for name in ("SIGINT", "SIGQUIT", "SIGHUP") if hasattr(signal, name)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def without_asyncios_log():
    """For programs that lose exceptions on purpose. The log of that comes whenever a collection does."""
    logger = logging.getLogger("asyncio")
    logger.disabled = True
    yield
    gc.collect()
    logger.disabled = False
