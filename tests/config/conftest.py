import os

import pytest

from dragoman.config.load import load_settings


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DRAGOMAN_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def load(tmp_path):
    """Loads a file with this text, or these bytes, along with URL arguments and flags."""

    def load(content="", *urls, **flags):
        path = tmp_path / "dragoman.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(path, flags, urls)

    return load
