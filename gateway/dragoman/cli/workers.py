"""`--workers N`: replicas on one machine that share a port. The parent only keeps them running."""

import multiprocessing
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from dragoman.config.load import split_address
from dragoman.config.settings import Settings
from dragoman.errors import ConfigError
from dragoman.store.store import is_postgresql

_STARTED_SECONDS = 10  # a first worker that fails sooner than this could not start


def supervise(settings: Settings, work: Callable[[bool], None]) -> int:
    """Runs `work` in each worker, telling it whether to print the banner. Returns the exit code."""
    _check(settings)
    context = multiprocessing.get_context("spawn")
    workers: list[BaseProcess] = []
    stopping, code = False, 0

    def start(announces: bool = False) -> None:
        workers.append(worker := context.Process(target=work, args=(announces,)))
        worker.start()

    def pass_on(number: int, _: object = None) -> None:
        nonlocal stopping
        stopping |= number != signal.SIGHUP
        for worker in workers:
            if worker.pid and worker.is_alive():
                os.kill(worker.pid, signal.SIGTERM if stopping else number)

    with tempfile.TemporaryDirectory(prefix="dragoman-") as os.environ["DRAGOMAN_WORKER_DIR"]:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, pass_on)
        began = time.monotonic()
        for position in range(settings.workers):
            start(announces=position == 0)
        while workers:
            wait([worker.sentinel for worker in workers])
            for worker in [worker for worker in workers if not worker.is_alive()]:
                workers.remove(worker)
                if not stopping and (worker.exitcode or 0) > 0 and time.monotonic() - began < _STARTED_SECONDS:
                    code = worker.exitcode or 1
                    pass_on(signal.SIGTERM)
                if not stopping:
                    time.sleep(0.5)
                if not stopping:
                    start()
    return code


def _check(settings: Settings) -> None:
    if not is_postgresql(settings.store or ""):
        raise ConfigError("workers: more than one needs --store postgresql://…, since an SQLite file has one writer.")
    for key, address in (("listen", settings.listen), ("grpc_listen", settings.grpc_listen)):
        if address:
            host, port = split_address(address, key)
            if not port:
                raise ConfigError(f"{key}: workers share one port, so name it.")
            try:  # workers would silently share the port with another gateway
                socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
            except OSError as error:
                raise ConfigError(f"{key}: cannot listen on {address}: {error.strerror}.") from error
