import pytest

from tests.deploy.containers import Host


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)
