import pytest

import undula


@pytest.fixture(scope="session")
def english():
    return undula.load("english")
