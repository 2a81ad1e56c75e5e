import pytest

from dragoman.store.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return request.getfixturevalue("postgres") if request.param == "postgresql" else str(tmp_path / "store.db")


@pytest.fixture
async def store(location):
    yield (store := await Store.open(location))
    await store.close()
