"""What the commands share: an event loop, signals, and the exit code for "could not run"."""

import asyncio
import re
import signal
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

import click

from dragoman.errors import ConfigError

Result = TypeVar("Result")

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class CannotRun(click.ClickException):
    exit_code = 2


def run(work: Coroutine[Any, Any, Result]) -> Result:
    if sys.platform == "win32":
        from asyncio import run as run_loop
    else:
        from uvloop import run as run_loop
    try:
        return run_loop(work)
    except ConfigError as error:
        raise CannotRun(str(error)) from error


def printable(text: str) -> str:
    """Text from an agent or a caller, less what a terminal would obey."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def stop_signal() -> asyncio.Event:
    """Set by the first SIGTERM or Ctrl-C. A second Ctrl-C ends the process at once."""
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        stopped.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
    return stopped
