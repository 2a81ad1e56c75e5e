"""What the door cannot work with is refused at the start, with the key and the fix."""

import re

import msgspec
import pytest

from dragoman.config.settings import SecretSource, Settings
from dragoman.door.door import Door
from dragoman.door.secrets import read_secret
from dragoman.errors import ConfigError

KEY = f'api_key_hashes = ["sha256:{"0" * 64}"]'
AGENT = '[agents.lab]\nurl = "localhost:1"\n'
OAUTH = 'oauth = { token_url = "https://login.example", client_id = "a", client_secret = { env = "NO_SUCH_SECRET" } }'


def issuer(name, url="https://login.example/jwks"):
    return f'[[jwt]]\nissuer = "{name}"\naudience = "dragoman"\njwks_url = "{url}"\n'


MISTAKES = [
    ('listen = "0.0.0.0:8700"', "listen", "--auth passthrough"),
    ('listen = "[::]:8700"', "listen", "--auth passthrough"),
    ('listen = ":8700"', "listen", "--auth passthrough"),
    ('grpc_listen = "10.0.0.1:8701"', "grpc_listen", "--auth passthrough"),
    (f'auth = "passthrough"\n[callers.a]\n{KEY}', "auth", "Remove one"),
    ('[callers.a]\nagents = ["lab"]', "callers.a", "dragoman key"),
    ('[callers.a]\napi_key_hashes = ["dgm_hunter2"]', "callers.a", "dragoman key"),
    (f"[callers.a]\n{KEY}\n[callers.b]\n{KEY}", "callers.b", "callers.a"),
    (f"[other_callers]\n{KEY}", "other_callers", "callers.NAME"),
    ('[callers.a]\njwt_subject = "a"', "callers.a", "[[jwt]]"),
    ('[callers.a]\njwt_subject = "a"\n' + issuer("one") + issuer("two"), "callers.a", "jwt_issuer"),
    ('[callers.a]\ncertificate_name = "a"', "callers.a", "tls.client_ca"),
    ('[callers.a]\nproxy_identity = "a"', "callers.a", "identity_header"),
    (issuer("one", "login.example"), "jwt.jwks_url", "https://"),
    ('identity_header = "X-User"', "identity_header", "trusted_proxies"),
    ('trusted_proxies = ["nginx"]', "trusted_proxies", "10.0.0.0/8"),
    ('allowed_hosts = ["a b"]', "allowed_hosts", "*.example.com"),
    ('allowed_origins = ["app.example.com"]', "allowed_origins", "https://"),
    ('public_url = "agents.example.com"', "public_url", "https://"),
    ('forward_headers = ["Connection"]', "forward_headers", "Remove"),
    ('forward_headers = ["Cookie"]', "forward_headers", "credential_headers"),
    ('tls = { cert = "missing.pem", key = "missing.pem" }', "tls.cert", "PEM"),
    (AGENT + 'bearer = { env = "NO_SUCH_SECRET" }', "agents.lab.bearer", "NO_SUCH_SECRET"),
    (AGENT + 'bearer = { file = "missing.txt" }', "agents.lab.bearer", "missing.txt"),
    (AGENT + 'bearer = { env = "TWO_LINES" }', "agents.lab.bearer", "one line"),
    (AGENT + "bearer = {}", "agents.lab.bearer", 'env = "NAME"'),
    (AGENT + 'headers = { X-A = "hunter2\\r\\nX-B: b" }', "agents.lab.headers.X-A", "one line"),
    (AGENT + OAUTH, "agents.lab.oauth.client_secret", "NO_SUCH_SECRET"),
    (AGENT + OAUTH + '\nheaders = { authorization = "a" }', "agents.lab", "Keep one"),
    (AGENT + 'tls = { ca = "missing.pem" }', "agents.lab.tls.ca", "PEM"),
    (AGENT + 'tls = { key = "key.pem" }', "agents.lab.tls.key", "tls.cert"),
]


def door_for(text, previous=None):
    return Door(None, msgspec.toml.decode(text, type=Settings), previous)


@pytest.mark.parametrize(("text", "key", "fix"), MISTAKES)
def test_a_mistake_names_the_key_and_the_fix_and_no_secret(text, key, fix, monkeypatch):
    monkeypatch.setenv("TWO_LINES", "hunter2\nX-B: b")
    with pytest.raises(ConfigError, match=f"^{re.escape(key)}.*{re.escape(fix)}") as caught:
        door_for(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "authenticates"),
    [
        ('listen = "localhost:1"\ngrpc_listen = "[::1]:2"', False),
        ('listen = "0.0.0.0:1"\nauth = "passthrough"', False),
        (f'listen = "0.0.0.0:1"\n[callers.a]\n{KEY}', True),
        ('grpc_listen = "0.0.0.0:1"\n' + issuer("one"), True),
    ],
)
def test_where_it_may_listen(text, authenticates):
    assert door_for(text).authenticates == authenticates


def test_a_reload_does_not_open_the_gateway_by_accident():
    previous = door_for(f"[callers.a]\n{KEY}")
    with pytest.raises(ConfigError, match="anyone would get in"):
        door_for("", previous)
    assert not door_for('auth = "passthrough"', previous).authenticates


async def test_a_task_keeps_its_secret_when_a_reload_names_another(monkeypatch):
    monkeypatch.setenv("OLD", "old")
    monkeypatch.setenv("NEW", "new")
    old = AGENT + 'bearer = { env = "OLD" }'
    door = door_for(AGENT + 'bearer = { env = "NEW" }', door_for(old))
    agent = msgspec.toml.decode(old, type=Settings).agents["lab"]
    assert await door.agent_headers(agent, None) == {"Authorization": "Bearer old"}


def test_a_secret_file_as_an_editor_saves_it(tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    assert read_secret(SecretSource(file=str(tmp_path / "token"))) == "secret"
