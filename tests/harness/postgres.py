"""A throw-away PostgreSQL cluster, and throw-away databases."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg

from tests.harness.ports import free_port
from tests.harness.surroundings import require


def server_programs():
    folders = [Path(folder) for folder in os.get_exec_path()]
    if shutil.which("pg_config"):
        folders.append(Path(subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True).stdout.strip()))
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = next((folder for folder in folders if shutil.which("initdb", path=folder)), None)
    require(found, "PostgreSQL is not installed")
    return found


@contextmanager
def fresh_database(server_url):
    """The URL of a new, empty database, which is dropped afterwards."""
    name = f"test_{uuid4().hex}"

    def execute(statement):
        with psycopg.connect(server_url, autocommit=True) as connection:
            connection.execute(statement)

    execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        execute(f"DROP DATABASE {name} WITH (FORCE)")


class Cluster:
    def __init__(self):
        self.programs = server_programs()
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        self.directory = Path(tempfile.mkdtemp(prefix="dragoman-postgres-"))
        self.running = False
        if self.user:
            shutil.chown(self.directory, self.user)
        self.run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def run(self, program, *args):
        command = [self.programs / program, "-D", self.directory / "data", *args]
        done = subprocess.run(command, user=self.user, cwd=self.directory, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        if not self.running:
            options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
            self.run("pg_ctl", "start", "--wait", "--log", self.directory / "log", "--options", options)
            self.running = True

    def stop(self, mode="fast"):
        """Stop the server. The mode "immediate" is a crash."""
        if self.running:
            self.run("pg_ctl", "stop", "--wait", "--mode", mode)
            self.running = False

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def database(self):
        return fresh_database(self.url)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop("immediate")
        shutil.rmtree(self.directory)
