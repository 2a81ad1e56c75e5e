import os
from contextlib import ExitStack
from uuid import uuid4

import pytest

from tests.harness import SHARED, Gateway, Peer, require
from tests.harness.process import open_processes


def pytest_runtest_logstart():
    for process in open_processes:
        process.forget_output()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for process in open_processes:
            report.sections.extend(process.report_sections())
    return report


def peer_fixture(kind):
    @pytest.fixture(scope="session", name=f"{kind}_peer")
    def running_peer():
        with Peer(kind) as peer:
            yield peer

    return running_peer


a2a10_peer = peer_fixture("a2a10")
a2a03_peer = peer_fixture("a2a03")
novaos_peer = peer_fixture("novaos")
acp_peer = peer_fixture("acp")
mcp_peer = peer_fixture("mcp")


def serve_fixture(name, scope):
    @pytest.fixture(scope=scope, name=name)
    def gateway_starter():
        """A function that takes the arguments of `Gateway` and returns it ready."""
        with ExitStack() as stack:
            yield lambda *args, **options: stack.enter_context(Gateway(*args, **options))

    return gateway_starter


serve = serve_fixture("serve", "function")
serve_module = serve_fixture("serve_module", "module")
serve_session = serve_fixture("serve_session", "session")


@pytest.fixture
def marker():
    """A word that no other test sends."""
    return f"mark-{uuid4().hex}"


@pytest.fixture(scope="session")
def shared():
    require(SHARED.is_dir(), "no ../shared beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def postgres_cluster():
    """A private server, which a test may stop and restart. It must leave it running."""
    from tests.harness.postgres import Cluster

    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def postgres(request):
    """The URL of an empty database."""
    from tests.harness.postgres import fresh_database

    server_url = os.environ.get("DRAGOMAN_TEST_POSTGRES") or request.getfixturevalue("postgres_cluster").url
    with fresh_database(server_url) as url:
        yield url
