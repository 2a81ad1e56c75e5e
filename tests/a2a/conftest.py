import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness import Gateway


@pytest.fixture(scope="package")
def gateway(a2a10_peer):
    config = f"""
        default_agent = "lab"
        push.allow_hosts = ["127.0.0.1"]
        agents.lab.url = "a2a+{a2a10_peer.url}/rich"
        agents.skills.url = "a2a+{a2a10_peer.url}/skills"
        agents.guarded.url = "a2a+{a2a10_peer.url}/bearer"
    """
    with Gateway(config=config, grpc=True) as running:
        yield running


@pytest.fixture(scope="package")
def receiver():
    """A webhook at `.url`, which keeps what it is sent in `.posts` as (path, headers, JSON)."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(
                (self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
