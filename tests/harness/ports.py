"""Ports that no other test process is given.

They lie below the range of outgoing connections, so a port stays free while its server restarts.
A process claims a block of them by holding the block's first port for as long as it lives.
"""

import random
import socket

BLOCK = 50
claims = []


def listen_on(port):
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return None


def unclaimed_ports():
    blocks = range(12_000, 32_000, BLOCK)
    for first in random.SystemRandom().sample(blocks, len(blocks)):
        if claim := listen_on(first):
            claims.append(claim)
            yield from range(first + 1, first + BLOCK)


ports = unclaimed_ports()


def free_port():
    for port in ports:
        if probe := listen_on(port):
            probe.close()
            return port
    raise RuntimeError("no free port is left")
