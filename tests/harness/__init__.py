"""Processes, ports and waits for tests. The fixtures built on them are in tests/conftest.py."""

from tests.harness.gateway import Gateway, run_dragoman
from tests.harness.peers import Peer
from tests.harness.ports import free_port
from tests.harness.process import Process
from tests.harness.surroundings import ROOT, SHARED, node_modules, program, require
from tests.harness.waiting import eventually, wait_until

__all__ = [
    "ROOT",
    "SHARED",
    "Gateway",
    "Peer",
    "Process",
    "eventually",
    "free_port",
    "node_modules",
    "program",
    "require",
    "run_dragoman",
    "wait_until",
]
