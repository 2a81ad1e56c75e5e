import pytest
from click.testing import CliRunner

from dragoman.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, which saves the start of another, with `tmp_path` as its folder."""
    monkeypatch.chdir(tmp_path)
    for name in ("ADMIN_TOKEN", "BEARER", "CONFIG", "LISTEN", "REGISTRY", "SECRET", "STORE"):
        monkeypatch.delenv(f"DRAGOMAN_{name}", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


@pytest.fixture(scope="package")
def gateway(serve_session, a2a10_peer, acp_peer):
    return serve_session(f"lab=a2a+{a2a10_peer.url}/jsonrpc", f"shout=acp+{acp_peer.url}")
