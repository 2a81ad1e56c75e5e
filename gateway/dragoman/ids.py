"""Ids and times."""

import os
import time

_unused: list[str] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unused.clear)


def now() -> int:
    """Microseconds since the Unix epoch, as in the IR."""
    return time.time_ns() // 1000


def new_id() -> str:
    """A version 7 UUID. It begins with the time, so the store's indexes grow at one end."""
    return format_uuid(f"{time.time_ns() // 1_000_000:012x}{_random_digits()}", version=7)


def format_uuid(digits: str, version: int) -> str:
    """Makes a UUID of 32 hex digits, several times faster than the uuid module."""
    return f"{digits[:8]}-{digits[8:12]}-{version}{digits[13:16]}-a{digits[17:20]}-{digits[20:32]}"


def new_request_id() -> str:
    return "req_" + _random_digits()


def _random_digits() -> str:
    """20 hex digits. They are drawn many at a time, since each draw is a system call that gives up the GIL."""
    while True:
        try:
            return _unused.pop()
        except IndexError:
            _unused.extend(os.urandom(2560).hex(" ", 10).split())
