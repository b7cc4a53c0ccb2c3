import pytest
from hypothesis import settings

import undula_training  # noqa: F401  (before any test imports torch, whose waiting it sets)
from helpers import Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    """The shipped models, on default settings."""
    with Server() as server:
        yield server
