"""Small HTTP servers that stand in for an identity provider or an agent, and record what they are sent."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

AUDIENCE = "dragoman"
NEW_KEY = {
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body)
        self.server.requests.append(request)
        status, document, *headers = self.server.routes.get(self.path, lambda _: (404, {}))(request)
        content = json.dumps(document).encode()
        self.send_response(status)
        for header in [("Content-Type", "application/json"), ("Content-Length", len(content)), *headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    """`routes` maps a path to a function from the request to a status, a JSON document and any headers."""

    def __init__(self, host="127.0.0.1", port=0):
        super().__init__((host, port), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.routes = {}
        self.requests = []
        self.connections = 0

    def verify_request(self, *_):
        self.connections += 1
        return True

    def sent_to(self, path):
        return [request for request in self.requests if request.path == path]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Issuer:
    """Signs with PyJWT, which is not the library that the gateway checks with."""

    def __init__(self, server, name):
        self.server = server
        self.name = f"https://{name}.example"
        self.path = f"/{name}/jwks"
        self.published = [{"kty": "a kind of the future", "kid": "other"}]
        self.keys = {}
        self.add_key()
        server.routes[self.path] = lambda _: (200, {"keys": self.published})
        self.config = (
            f'[[jwt]]\nissuer = "{self.name}"\naudience = "{AUDIENCE}"\njwks_url = "{server.url}{self.path}"\n'
        )

    @property
    def fetches(self):
        return len(self.server.sent_to(self.path))

    def add_key(self, algorithm="ES256", publish=True):
        key_id, key = uuid4().hex, NEW_KEY[algorithm]()
        self.keys[key_id] = jwt.Key.load(key, algorithm), algorithm
        if publish:
            public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
            self.published.append(public | {"kid": key_id})
        return key_id

    def claims(self, subject, **changes):
        claims = {"iss": self.name, "sub": subject, "aud": AUDIENCE, "exp": time.time() + 600, "jti": uuid4().hex}
        return {name: value for name, value in (claims | changes).items() if value is not None}

    def token(self, subject, key_id=None, header=None, **changes):
        key_id = key_id or next(iter(self.keys))
        key, algorithm = self.keys[key_id]
        return jwt.encode(
            self.claims(subject, **changes), key, algorithm, {"kid": key_id} if header is None else header
        )


def card(url, binding="JSONRPC"):
    interface = {"url": url, "protocolBinding": binding, "protocolVersion": "1.0"}
    return {"name": "mock", "description": "", "version": "1", "capabilities": {}, "supportedInterfaces": [interface]}


def add_agent(server, name, *headers, advertised=None):
    """An A2A agent at /NAME that answers "hello", with these response headers."""

    def answer(request):
        call = json.loads(request.body)
        message = {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "hello"}]}
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        outcome = {"result": {"message": message}} if call["method"] == "SendMessage" else unknown
        return 200, {"jsonrpc": "2.0", "id": call["id"], **outcome}, *headers

    own_card = card(f"{advertised or server.url}/{name}")
    server.routes[f"/{name}/.well-known/agent-card.json"] = lambda _: (200, own_card, *headers)
    server.routes[f"/{name}"] = answer
