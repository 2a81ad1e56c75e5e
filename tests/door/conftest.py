import pytest

from tests.door.mocks import Mock


@pytest.fixture(scope="module")
def server():
    with Mock() as mock:
        yield mock
