import pytest

from undula.core.errors import ON_COMMAND_LINE


@pytest.fixture(autouse=True)
def options_as_flags():
    token = ON_COMMAND_LINE.set(True)
    yield
    ON_COMMAND_LINE.reset(token)
