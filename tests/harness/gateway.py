"""The gateway, run as users run it."""

import subprocess
import sys
import tempfile

from tests.harness.ports import free_port
from tests.harness.process import Process, environment

DRAGOMAN = [sys.executable, "-m", "dragoman"]


class Gateway(Process):
    """`dragoman serve ARGS` on a free port, with a store of its own unless `store` names one."""

    def __init__(self, *args, config=None, env=None, grpc=False, store=None, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.grpc = f"127.0.0.1:{free_port()}" if grpc else None
        super().__init__(f"gateway {self.port}", env=env, ready_url=f"{self.url}/readyz")
        self.store = store or self.directory / "store.db"
        self.config_path = self.directory / "gateway.toml"
        self.command = [*DRAGOMAN, "serve", *args, "--listen", f"127.0.0.1:{self.port}", "--store", self.store]
        if grpc:
            self.command += ["--grpc-listen", self.grpc]
        if config is not None:
            self.config_path.write_text(config, encoding="utf-8")
            self.command += ["--config", self.config_path]


def run_dragoman(*args, input="", env=None, cwd=None, timeout=60):
    """Run one command to its end, and return the CompletedProcess."""
    with tempfile.TemporaryDirectory() as directory:
        return subprocess.run(
            [*DRAGOMAN, *map(str, args)],
            input=input,
            env=environment(directory, env),
            cwd=cwd or directory,
            timeout=timeout,
            capture_output=True,
            encoding="utf-8",
        )
