"""The fronts, called with a2a-sdk 0.3 and with the JavaScript SDK, each in a process of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.harness import node_modules, program
from tests.harness.peers import python_of

HERE = Path(__file__).parent
BINDINGS = ["JSONRPC", "HTTP+JSON", "GRPC"]


def observations(gateway, receiver, *command, **environment):
    arguments = [*command, f"{gateway.url}/a2a/lab", receiver.url]
    done = subprocess.run(arguments, env=os.environ | environment, capture_output=True, encoding="utf-8", timeout=100)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def seen_by_python(gateway, receiver):
    return observations(gateway, receiver, python_of("a2a03"), HERE / "caller_sdk_03.py")


@pytest.fixture(scope="module")
def seen_by_javascript(gateway, receiver):
    return observations(gateway, receiver, program("node"), HERE / "caller_js.cjs", NODE_PATH=str(node_modules()))


@pytest.fixture
def expected(receiver):
    return {
        "scheme": "http",
        "echo": ["echo é", "AP8=", "a.bin", {"share": 0.5}],
        "stream": "chunk-0 chunk-1 ",
        "bare": "bare reply",
        "webhook": receiver.url,
        "subscribe": "42",
        "history": "42",
        "cancelled": True,
        "not_found": True,
        "extended": ["lab", "secret"],
    }


@pytest.mark.parametrize("binding", BINDINGS)
def test_sdk_03(seen_by_python, binding, expected):
    assert seen_by_python[binding] == expected


@pytest.mark.parametrize("binding", BINDINGS)
def test_javascript(seen_by_javascript, binding, expected):
    assert seen_by_javascript[f"1.0 {binding}"] == expected | {"listed": 1}


@pytest.mark.parametrize("binding", BINDINGS)
def test_javascript_speaking_03(seen_by_javascript, binding, expected):
    if binding != "JSONRPC":
        expected["echo"][2] = ""  # this SDK's 0.3 proto has no field for a file's name
    assert seen_by_javascript[f"0.3 {binding}"] == expected
