"""How a file, variables and flags become settings."""

import pytest

from dragoman.agents.server import parse_endpoint
from dragoman.cli.serve import command as serve
from dragoman.config.load import FLAGS, load_settings, store_location
from dragoman.config.settings import Settings

LAYERS = {
    "listen": ("127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"),
    "grpc_listen": ("127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"),
    "public_url": ("https://file.example", "https://variable.example", "https://flag.example"),
    "store": ("/file.db", "postgresql://db/variable", "flag.db"),
    "registry": ("/file", "variable", "flag"),
    "workers": (2, 3, 4),
    "log_level": ("debug", "warning", "error"),
}


def test_nothing_given_is_the_defaults():
    assert load_settings(None, {}) == Settings()


def test_every_flag_of_serve_is_loaded():
    assert {parameter.name for parameter in serve.params} == {*FLAGS, "config", "urls"}


@pytest.mark.parametrize("key", LAYERS)
def test_a_flag_overrides_a_variable_which_overrides_the_file(load, monkeypatch, key):
    in_file, in_variable, in_flag = LAYERS[key]
    text = f"{key} = {in_file!r}"
    assert getattr(load(text), key) == in_file
    monkeypatch.setenv(f"DRAGOMAN_{key.upper()}", "")
    assert getattr(load(text), key) == in_file
    monkeypatch.setenv(f"DRAGOMAN_{key.upper()}", f"{in_variable}\n")  # as from a secret made of a file
    assert getattr(load(text, **{key: None}), key) == in_variable
    assert getattr(load(text, **{key: in_flag}), key) == in_flag


def test_words_in_variables_and_flags_may_be_in_capitals(load, monkeypatch):
    monkeypatch.setenv("DRAGOMAN_LOG_LEVEL", "DEBUG")
    settings = load(auth="Passthrough")
    assert (settings.log_level, settings.auth) == ("debug", "passthrough")


def test_a_file_from_windows_is_the_same_file(load):
    text = 'default_agent = "a"\n\n[agents.a]  # café\nurl = """\nlocalhost:1"""\nskill = "résumé"\n'
    assert load(text.replace("\n", "\r\n").encode("utf-8-sig")) == load(text)
    assert load(text).agents["a"].skill == "résumé"


def test_paths_in_the_file_are_relative_to_it(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    settings = load("""
        store = "data/store.db"
        registry = "~/registry"
        admin_token = { file = "/run/token" }
        tls = { cert = "c.pem", key = "k.pem", client_ca = "ca.pem" }
        [agents.store]
        url = "localhost:1"
        tls.ca = "ca.pem"
        headers = { key = "no path", X-Key = { file = "key.txt" } }
    """)
    agent = settings.agents["store"]
    assert (settings.store, settings.registry) == (f"{tmp_path}/data/store.db", "/home/ann/registry")
    assert settings.admin_token.file == "/run/token"
    assert (settings.tls.cert, settings.tls.key) == (f"{tmp_path}/c.pem", f"{tmp_path}/k.pem")
    assert settings.tls.client_ca == agent.tls.ca == f"{tmp_path}/ca.pem"
    assert (agent.headers["key"], agent.headers["X-Key"].file) == ("no path", f"{tmp_path}/key.txt")


def test_an_empty_path_is_no_path(load):
    settings = load('store = ""\nregistry = ""')
    assert not settings.registry
    assert store_location(settings) == store_location(Settings())


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("9000", "127.0.0.1:9000"),
        (":9000", "127.0.0.1:9000"),
        (" localhost:9000 ", "localhost:9000"),
        ("[::1]:9000", "[::1]:9000"),
    ],
)
def test_forms_of_an_address(load, typed, address):
    assert load(listen=typed).listen == address


@pytest.mark.parametrize(
    ("argument", "name", "protocol", "url"),
    [
        ("localhost:8000", None, "", "http://localhost:8000"),
        ("[::1]:8000/base", None, "", "http://[::1]:8000/base"),
        ("HTTPS://agents.example", None, "", "https://agents.example"),
        ("localhost:8000/?a=b", None, "", "http://localhost:8000/?a=b"),
        ("acp+localhost:8000", None, "acp", "http://localhost:8000"),
        ("A2A+https://agents.example/x", None, "a2a", "https://agents.example/x"),
        ("lab=localhost:8000", "lab", "", "http://localhost:8000"),
        ("my.lab-2=novaos+http://localhost:8000", "my.lab-2", "novaos", "http://localhost:8000"),
        ("lab=mcp+http://localhost:8000/mcp?a=b", "lab", "mcp", "http://localhost:8000/mcp?a=b"),
        ("lab=bridge://localhost:8000", "lab", "bridge", "bridge://localhost:8000"),
    ],
)
def test_forms_of_a_url(load, argument, name, protocol, url):
    settings = load("", argument)
    [(found, text)] = [(None, text) for text in settings.urls] + [(n, a.url) for n, a in settings.agents.items()]
    endpoint = parse_endpoint(text, None, None, settings.limits)
    assert (found, endpoint.scheme, endpoint.url) == (name, protocol, url)


@pytest.mark.parametrize("url_line", ["", 'url = "localhost:1"'])
def test_a_named_url_joins_the_agents_other_settings(load, url_line):
    agent = load(f'[agents.lab]\nskill = "extract"\n{url_line}', "lab=localhost:2").agents["lab"]
    assert (agent.url, agent.skill) == ("localhost:2", "extract")


def test_url_arguments_replace_the_variable_and_add_to_the_file(load, monkeypatch):
    monkeypatch.setenv("DRAGOMAN_URLS", "localhost:2 \n lab=localhost:3")
    by_variable, by_argument = load('urls = ["localhost:1"]'), load('urls = ["localhost:1"]', "localhost:4")
    assert (by_variable.urls, by_variable.agents["lab"].url) == (("localhost:1", "localhost:2"), "localhost:3")
    assert (by_argument.urls, by_argument.agents) == (("localhost:1", "localhost:4"), {})
