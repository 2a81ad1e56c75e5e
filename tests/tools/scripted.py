"""An ACP agent whose answers a test dictates."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from uuid import uuid4


def completed(*parts):
    output = [{"role": "agent", "parts": list(parts)}]
    return 200, {"agent_name": "scripted", "run_id": str(uuid4()), "status": "completed", "output": output}


def refused(status, code, kind="api_error", **details):
    return status, {"error": {"type": kind, "code": code, "message": "No.", "details": details}}


@contextmanager
def scripted_agent(*replies, description="", card=None):
    """Gives its URL, and the bodies that it has been sent. The last reply is repeated."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, card or {"agents": [{"name": "scripted", "description": description}]})

        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.reply(*replies[min(len(received), len(replies)) - 1])

        def reply(self, status, document):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"acp+http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()
