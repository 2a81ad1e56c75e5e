"""Each mistake names its place and what would fit."""

import pytest

from dragoman.config.load import load_settings
from dragoman.errors import ConfigError

AGENT = '[agents.a]\nurl = "localhost:1"\n'


def refusal(load, *args, **flags):
    with pytest.raises(ConfigError) as caught:
        load(*args, **flags)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "place", "advice"),
    [
        ('lisen = "x"', "lisen", "Did you mean 'listen'?"),
        ('Public-URL = "x"', "Public-URL", "Did you mean 'public_url'?"),
        ("[agent.a]", "agent", "Did you mean 'agents'?"),
        ("[limits]\nzzz = 1", "limits.zzz", "The settings here are: body_bytes, "),
        (AGENT + "workers = 2", "agents.a.workers", "It belongs at the top of the file"),
        ("[agents.a]", "agents.a.url", "is missing. Give a string."),
        ('[agents]\na = "localhost:1"', "agents.a", "Use a table with keys such as url."),
        ('[[agents]]\nurl = "localhost:1"', "agents", "a list does not fit. Use a table."),
        ('[jwt]\nissuer = "x"', "jwt", "[[double brackets]]"),
        ('urls = "localhost:1"', "urls", "Use a list."),
        ('workers = "2"', "workers", "a string does not fit. Use a whole number from 1 up."),
        ("workers = 0", "workers", "0 does not fit. Use a whole number from 1 up."),
        ("workers = 1.5", "workers", "1.5 does not fit. Use a whole number"),
        ("workers = true", "workers", "true does not fit"),
        ('log_level = "loud"', "log_level", 'Use "debug" or "error" or "info" or "warning".'),
        ('[limits]\ndrain_seconds = "30s"', "limits.drain_seconds", "Use a number above 0."),
        ("[limits]\nretention_seconds = inf", "limits.retention_seconds", "inf does not fit"),
        ("[limits]\nretention_seconds = nan", "limits.retention_seconds", "nan does not fit"),
        (AGENT + 'adopt = "no"', "agents.a.adopt", "Use true or false."),
        (AGENT + "a2a_version = 1.0", "agents.a.a2a_version", 'Use "0.3" or "1.0"'),
        ('[agents.a]\nurl = ["x", { url = "y", weight = -1 }]', "agents.a.url[1].weight", "a number from 0 up"),
        ('listen = "localhost"', "listen", "Use HOST:PORT"),
        ('grpc_listen = "localhost:99999"', "grpc_listen", "Use HOST:PORT"),
        ('public_url = "agents.example"', "public_url", "https://"),
        ('public_grpc = "https://agents.example"', "public_grpc", "HOST:PORT"),
        ('store = "sqlite:///store.db"', "store", "a file's path or postgresql://"),
        ('default_agent = "b"\n' + AGENT, "default_agent", "The agents are: a."),
        ("\n\nlisten = 127.0.0.1:8700", "not valid TOML", "line 3"),
        (AGENT.encode("utf-16"), "not UTF-8 text (byte 0). Save", "as UTF-8"),
    ],
)
def test_a_mistake_in_the_file(load, text, place, advice):
    message = refusal(load, text)
    assert place in message
    assert advice in message


def test_a_mistake_is_laid_at_its_own_source(load, monkeypatch, tmp_path):
    assert refusal(load, "workers = 0").startswith(f"{tmp_path}/dragoman.toml: workers:")
    assert refusal(load, log_level="loud").startswith("--log-level: ")
    monkeypatch.setenv("DRAGOMAN_WORKERS", "many")
    assert refusal(load).startswith("DRAGOMAN_WORKERS: ")


@pytest.mark.parametrize(
    "text", [AGENT + 'bearer = "hunter2"', 'admin_token = "hunter2"', 'store = "mysql://me:hunter2@db/tasks"']
)
def test_a_secret_in_the_wrong_place_is_not_repeated(load, text):
    assert "hunter2" not in refusal(load, text)


@pytest.mark.parametrize(
    ("text", "arguments", "advice"),
    [
        ("", ["a=localhost:1", "a=localhost:2"], "list its URLs under [agents.a]"),
        ("", ["a=", "localhost:1"], "NAME=URL takes both"),
        ("", ["a", "=", "localhost:1"], "NAME=URL takes both"),
        ("agents = 1", ["a=localhost:1"], "agents: 1 does not fit"),
        ("urls = 1", ["localhost:1"], "urls: 1 does not fit"),
    ],
)
def test_a_mistake_with_url_arguments(load, text, arguments, advice):
    assert advice in refusal(load, text, *arguments)


def test_a_file_that_is_not_there(tmp_path):
    assert refusal(load_settings, tmp_path / "no.toml", {}) == f"{tmp_path}/no.toml: No such file or directory."
