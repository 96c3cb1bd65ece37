import gc
import logging

import pytest
from hypothesis import HealthCheck, settings

from support import Project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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
