from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bridge.peer import bridge_peer  # noqa: F401
from tests.faults.backs import BACKS, Back
from tests.mpl.peer import mpl_peer  # noqa: F401


@pytest.fixture(scope="module")
def backs(request):
    made = {name: Back(name, request.getfixturevalue(f"{way.kind}_peer")) for name, way in BACKS.items()}
    yield made
    for back in made.values():
        back.close()


@pytest.fixture
def meanwhile():
    """Starts a function on a thread, and returns its future."""
    pool = ThreadPoolExecutor(32)
    yield pool.submit
    pool.shutdown(wait=False)
