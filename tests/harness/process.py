"""A child process whose output is kept, and shown when a test fails."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.harness.surroundings import ROOT
from tests.harness.waiting import wait_until

START_TIMEOUT = 90
SHOWN_BYTES = 6000

http = httpx.Client(trust_env=False, timeout=30, limits=httpx.Limits(max_keepalive_connections=0))
open_processes = []


def environment(directory, extra):
    """The tester's environment, less whatever would point a gateway at their own settings or store."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DRAGOMAN_")}
    own = {"PYTHONUNBUFFERED": "1", "PYTHONPATH": str(ROOT), "XDG_STATE_HOME": str(directory)}
    return inherited | own | (extra or {})


class Process:
    """Runs `command` in a folder of its own. As a context manager it starts, and cleans up."""

    def __init__(self, name, command=(), env=None, ready_url=None):
        self.name = name
        self.command = list(command)
        self.env = env or {}
        self.ready_url = ready_url
        self.directory = Path(tempfile.mkdtemp(prefix="dragoman-test-"))
        self.popen = None
        self.shown_from = {}
        self.logs = {stream: self.directory / f"{stream}.log" for stream in ("stdout", "stderr")}
        for log in self.logs.values():
            log.touch()
        open_processes.append(self)

    @property
    def stdout(self):
        return self.logs["stdout"].read_text(errors="replace")

    @property
    def stderr(self):
        return self.logs["stderr"].read_text(errors="replace")

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    def start(self, wait=True):
        assert not self.running, f"{self.name} is already running"
        with self.logs["stdout"].open("ab") as stdout, self.logs["stderr"].open("ab") as stderr:
            self.popen = subprocess.Popen(
                [str(word) for word in self.command],
                cwd=self.directory,
                env=environment(self.directory, self.env),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        if wait and self.ready_url:
            wait_until(self.ready, START_TIMEOUT)
        return self

    def ready(self):
        if not self.running:
            raise RuntimeError(f"{self.name} exited with {self.popen.returncode}:\n{self.stdout}{self.stderr}")
        try:
            return http.get(self.ready_url).status_code == 200
        except httpx.TransportError:
            return False

    def wait(self, timeout=60):
        """Wait for the process to end, and return its exit code."""
        return self.popen.wait(timeout)

    def stop(self, timeout=60):
        """Send SIGTERM, and return the exit code."""
        self.popen.terminate()
        return self.wait(timeout)

    def kill(self):
        """Send SIGKILL."""
        self.popen.kill()
        self.wait()

    def restart(self):
        """Start again on the same ports and files, after a SIGTERM if it still runs."""
        self.stop()
        return self.start()

    def close(self):
        if self.running:
            try:
                self.stop(timeout=3)
            except subprocess.TimeoutExpired:
                self.kill()
        open_processes.remove(self)
        shutil.rmtree(self.directory, ignore_errors=True)

    def forget_output(self):
        self.shown_from = {stream: log.stat().st_size for stream, log in self.logs.items()}

    def report_sections(self):
        for stream, log in self.logs.items():
            if output := log.read_bytes()[self.shown_from.get(stream, 0) :]:
                yield f"{stream} of {self.name}", output[-SHOWN_BYTES:].decode(errors="replace")

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, error_type, error, traceback):
        if error:
            for title, output in self.report_sections():
                print(f"--- {title}\n{output}")
        self.close()
