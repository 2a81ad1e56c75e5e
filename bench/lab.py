"""The processes under test, all on loopback."""

import base64
import hmac
import json
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path

import psutil

from bench import calls

PEERS = Path(__file__).parent / "peers"
KEY = secrets.token_urlsafe(32)
_WORDS = ["the", "of", "invoice", "café", "total", "agent", "please", "2027", "order", "summary", "tomorrow"]


def prose(size):
    """Different text on every run, so that nothing can be tuned to it."""
    return " ".join(random.choices(_WORDS, k=size))[:size].strip()


def free_ports(count=1):
    """The first of some consecutive free ports, below the range that outgoing connections use."""
    while True:
        first = random.randrange(10_000, 20_000)
        with suppress(OSError):
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first


@dataclass
class Server:
    process: psutil.Process
    port: int
    start_seconds: float
    path: str = "/"  # where it takes A2A JSON-RPC
    headers: dict = field(default_factory=dict)
    warmed: list = field(default_factory=list)  # the calls that it has had

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    def wait_until_idle(self):
        """A slow server goes on with calls that a load left behind."""
        while True:
            before = self.cpu_seconds()
            time.sleep(0.15)
            if self.cpu_seconds() - before < 0.03:
                return

    def memory(self):
        return self.process.memory_info().rss

    def a2a(self, part, **options):
        return calls.a2a(part, path=self.path, headers=self.headers, **options)


class Lab:
    """A stub agent, and whatever is put in front of it."""

    def __init__(self, folder, seconds, rounds):
        self.folder = Path(folder)
        self.seconds = seconds
        self.rounds = rounds
        self.mark = secrets.token_hex(8)  # every right answer holds it
        self.text = prose(180)
        self.stub_port = free_ports(4)
        self.backs = calls.backs(self.stub_port)

    def in_turn(self, measure, subjects):
        """Each subject's measurements. They take turns, since a shared machine's speed drifts by the minute."""
        rounds = [[measure(subject) for subject in subjects] for _ in range(self.rounds)]
        return list(zip(*rounds, strict=True))

    def stub(self):
        command = [sys.executable, "-m", "bench.stubs", self.stub_port, f"{self.mark} {prose(180)}"]
        return self._run(command, self.stub_port, "/.well-known/agent-card.json")

    def dragoman(self, back="A2A", *arguments, store=None, grpc=False):
        """With default settings. It listens for gRPC on the next port."""
        port = free_ports(2)
        store = store or Path(tempfile.mkdtemp(dir=self.folder)) / "store.db"
        command = [sys.executable, "-m", "dragoman", "serve", f"stub={self.backs[back]}", "--listen", port, *arguments]
        command += ["--store", store, *(["--grpc-listen", port + 1] if grpc else [])]
        return self._run(command, port, "/readyz", "/a2a/stub", DRAGOMAN_SECRET=KEY, DRAGOMAN_ADMIN_TOKEN=KEY)

    def peer(self, name):
        port, card, token = free_ports(), "/.well-known/agent-card.json", _contextforge_token()
        command, *where = {
            "nginx": ([PEERS / "nginx.sh"], card),
            "aiohttp relay": ([sys.executable, PEERS / "relay.py"], card),
            "LiteLLM": ([PEERS / "litellm.sh"], "/health/liveliness", "/a2a/stub", f"sk-{KEY}"),
            "ContextForge": ([PEERS / "contextforge.sh"], "/health", "/v1/a2a/stub/jsonrpc", token),
        }[name]
        env = {"LAB_KEY": KEY, "LAB_TOKEN": token, "LAB_CACHE": str(self.folder)}
        return self._run([*command, port, self.stub_port], port, *where, **env)

    @contextmanager
    def _run(self, command, port, ready_path, path="/", bearer=None, **env):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("DRAGOMAN_", "OTEL_"))}
        with tempfile.TemporaryFile(dir=self.folder) as log:
            began = time.perf_counter()
            child = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=inherited | env, start_new_session=True
            )
            try:
                while not _answers(port, ready_path):
                    if child.poll() is not None or time.perf_counter() - began > 120:
                        log.seek(0)
                        raise RuntimeError(f"{command[0]} did not start:\n{log.read().decode()[-2000:]}")
                    time.sleep(0.005)
                headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}
                yield Server(psutil.Process(child.pid), port, time.perf_counter() - began, path, headers)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()

    @contextmanager
    def postgresql(self):
        """A private server with its default durability."""
        programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
        port, user = free_ports(), "postgres" if os.geteuid() == 0 else None
        with tempfile.TemporaryDirectory() as folder:
            shutil.chown(folder, user or os.geteuid())

            def run(program, *arguments):
                command = [programs / program, "-D", f"{folder}/data", *arguments]
                subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

            run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale")
            run("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k ''")
            try:
                pid = int(Path(folder, "data", "postmaster.pid").read_text().split()[0])
                yield f"postgresql://postgres@127.0.0.1:{port}/postgres", psutil.Process(pid)
            finally:
                run("pg_ctl", "stop", "-m", "immediate")


def _answers(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _contextforge_token():
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = {"sub": "admin@example.com", "iss": "mcpgateway", "aud": "mcpgateway-api", "jti": "bench"}
    claims |= {"exp": int(time.time()) + 86400, "env": "development", "is_admin": True, "teams": None}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256", "typ": "JWT"}, claims))
    return (signed + b"." + encoded(hmac.digest(KEY.encode(), signed, "sha256"))).decode()
