import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=3000)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_directory():
    """The directory of public data sets, which are not part of the project."""
    if "KMEANS_FAST_DATA" not in os.environ:
        pytest.skip("needs public data: set KMEANS_FAST_DATA to its directory")
    return Path(os.environ["KMEANS_FAST_DATA"])
