"""`dragoman demo`"""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

import click

from dragoman.cli.running import run, stop_signal

_BACKGROUND_SECONDS = 300
_READY = "\0"  # tells the process that started this one that the tour is over


@click.command("demo")
@click.option("--once", is_flag=True, help="Show the calls and exit, leaving nothing running.")
@click.option("--wait", is_flag=True, help="Serve until Ctrl-C or SIGTERM, even without a terminal.")
@click.option(
    "--listen", default="127.0.0.1:0", metavar="HOST:PORT", help="The gateway's address.  [default: a free port]"
)
@click.option("--background", is_flag=True, hidden=True)
def command(once: bool, wait: bool, listen: str, background: bool) -> None:
    """Try Dragoman with built-in sample agents. It needs no key, model or network.

    It shows a few calls going through a gateway, prints commands to paste, and serves until Ctrl-C. Without a
    terminal it returns at once, and the gateway serves those commands for five more minutes in the background.
    """
    if once or wait or background or sys.stdin.isatty():
        run(_demo(listen, once, background))
    else:
        sys.exit(_start_in_background(listen))


async def _demo(listen: str, once: bool, background: bool) -> None:
    from dragoman.client import DragomanError
    from dragoman.demo.tour import demo_gateway, invitation, tour

    stopped = stop_signal()
    async with demo_gateway(listen) as (service, console):
        try:
            await tour(service)
        except DragomanError as error:
            raise click.ClickException(f"A call of the demo failed: {error} ({error.code})") from error
        if once:
            return
        invitation(service.url, console)
        if background:
            click.echo(f"It serves for {_BACKGROUND_SECONDS // 60} minutes more. To stop it now: kill {os.getpid()}")
            _let_go()
        else:
            click.echo("It serves until you press Ctrl-C. Paste the commands into another terminal.")
        with suppress(TimeoutError):
            await asyncio.wait_for(stopped.wait(), _BACKGROUND_SECONDS if background else None)


def _start_in_background(listen: str) -> int:
    """Shows the tour of a demo that outlives this process, and returns the exit code."""
    demo = subprocess.Popen(
        [sys.executable, "-m", "dragoman", "demo", "--background", "--listen", listen],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    for line in demo.stdout or ():
        if line.startswith(_READY):
            return 0
        click.echo(line, nl=False)
    return demo.wait()


def _let_go() -> None:
    click.echo(_READY)
    with open(os.devnull, "w") as nowhere:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(nowhere.fileno(), stream.fileno())
