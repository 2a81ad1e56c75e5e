"""The MPL lab agent, and an MPL caller. Import `mpl_peer` into a conftest.py to use it."""

import sys
from uuid import uuid4

import pytest

from dragoman.hashing import semantic_hash
from tests.harness import Peer, Process, free_port
from tests.harness.process import http


class MplPeer(Peer):
    """`url` takes any SType. `/bearer` needs a granted token, `/picky` knows no SType, `/refusing` refuses each hello.

    It cannot stream, pause (`ask` returns the question) or be cancelled, and `file` returns base64 in an object.
    """

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [sys.executable, "-m", "tests.mpl.lab_agent", self.port]
        Process.__init__(self, "mpl peer", command, ready_url=f"{self.url}/_lab/ready")


@pytest.fixture(scope="session")
def mpl_peer():
    with MplPeer() as peer:
        yield peer


def envelope(payload, stype=None, **fields):
    """What the Python SDK's Session sends."""
    return {
        "id": str(uuid4()),
        "stype": stype,
        "payload": payload,
        "args_stype": None,
        "profile": None,
        "sem_hash": semantic_hash(payload),
        "features": [],
        **fields,
    }


def send(gateway, agent, payload, stype=None, headers=None, **fields):
    """Posts an envelope, and returns the HTTP response."""
    return http.post(f"{gateway.url}/mpl/{agent}", json=envelope(payload, stype, **fields), headers=headers)


def answer(pause, value):
    """The payload that answers the payload of a pause."""
    return {"dragoman_task_id": pause["dragoman_task_id"], "answer": value}
