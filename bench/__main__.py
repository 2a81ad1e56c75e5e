"""Measures Dragoman beside its peers, with default settings, and prints the tables of docs/performance.md."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from bench import full_store, large_calls, small_calls
from bench.lab import Lab

PARTS = {
    part.__name__: part
    for part in (
        small_calls.peers,
        small_calls.routes,
        small_calls.contracts,
        small_calls.postgresql,
        large_calls.streams,
        large_calls.payloads,
        large_calls.idle,
        full_store.store,
    )
}

parser = argparse.ArgumentParser(
    prog="bench/run",
    description=__doc__,
    epilog="\n".join(f"{name:12}{part.__doc__}" for name, part in PARTS.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("parts", nargs="*", metavar="PART", help="what to measure; by default, everything")
parser.add_argument("--seconds", type=int, default=3, help="the length of one measurement (default: 3)")
parser.add_argument("--rounds", type=int, default=5, help="how often rivals take turns (default: 5)")
parser.add_argument(
    "--folder", type=Path, default=Path(), help="on the disk that the stores are to use (default: here)"
)
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"no part is called {unknown.pop()}; choose from {', '.join(PARTS)}")

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", flush=True)
with tempfile.TemporaryDirectory(prefix=".bench-", dir=arguments.folder.resolve()) as folder:
    lab = Lab(folder, arguments.seconds, arguments.rounds)
    with lab.stub():
        for name in arguments.parts or PARTS:
            PARTS[name](lab)
