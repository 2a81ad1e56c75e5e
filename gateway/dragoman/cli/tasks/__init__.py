"""`dragoman tasks`"""

import shlex
import sys
from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click

from dragoman.admin import shapes
from dragoman.cli.reaching import Command, echo_json, one_line
from dragoman.cli.running import CannotRun, run
from dragoman.cli.tasks.api import Api, Place, open_api, task_path
from dragoman.cli.tasks.export import export
from dragoman.cli.tasks.showing import Follower, details, table


@click.group("tasks")
def command() -> None:
    """List, show, watch, cancel and export the tasks of a running gateway, whoever's they are.

    Beside the gateway, and with its --config or --store if it has one, the admin token is found by itself.
    Elsewhere, give --url and set DRAGOMAN_ADMIN_TOKEN.

    Exits with 0 on success, 1 if the gateway refuses, and 2 if it cannot be asked.
    """


def _at_gateway(work: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Adds the options that find the gateway, and runs `work` with its API."""

    @click.option("--url", metavar="URL", help="The gateway.  [default: as configured, else 127.0.0.1:8700]")
    @click.option("--token", metavar="TOKEN", envvar="DRAGOMAN_ADMIN_TOKEN", show_envvar=True, help="Its admin token.")
    @click.option("--config", type=Path, envvar="DRAGOMAN_CONFIG", metavar="FILE", help="Its configuration file.")
    @click.option("--store", metavar="FILE|URL", help="Its store.  [default: in your state folder]")
    @click.option("--json", "as_json", is_flag=True, help="Print JSON, as /api/v1 gives it.")
    @wraps(work)
    def connected(url: str | None, token: str | None, config: Path | None, store: str | None, **given: Any) -> None:
        async def session() -> None:
            async with open_api(Place(url, token, config, store)) as api:
                await work(api, **given)

        run(session())

    return connected


def _filters(function: Command) -> Command:
    for option in (
        click.option("--limit", type=click.IntRange(1), default=50, metavar="N", help="The newest N.  [default: 50]"),
        click.option("--thread", metavar="ID", help="Only this session or context."),
        click.option("--caller", metavar="NAME", help="Only this caller's."),
        click.option(
            "--front", metavar="PROTOCOL", help="Only those begun over acp, a2a-1.0, a2a-0.3, mpl, mcp or bridge."
        ),
        click.option(
            "--state", type=click.Choice(get_args(shapes.State), case_sensitive=False), help="Only in this state."
        ),
        click.option("--agent", metavar="NAME", help="Only this agent's."),
    ):
        function = option(function)
    return function


@command.command("list")
@_filters
@_at_gateway
async def list_tasks(api: Api, as_json: bool, limit: int, **filters: str | None) -> None:
    """List tasks, newest first."""
    tasks = []
    async for task in api.search(filters):
        tasks.append(task)
        if len(tasks) == limit:
            break
    if as_json:
        echo_json({"tasks": tasks})
    else:
        click.echo("\n".join(table(tasks)) if tasks else "No task matches.", err=not tasks)


@command.command("show")
@click.argument("task_id", metavar="ID")
@_at_gateway
async def show(api: Api, task_id: str, as_json: bool) -> None:
    """Show a task: its messages, output, hashes, contract report and error."""
    task = await api.task(task_id)
    if as_json:
        echo_json(task)
    else:
        click.echo("\n".join(details(task)))


@command.command("watch")
@click.argument("task_id", metavar="ID")
@_at_gateway
async def watch(api: Api, task_id: str, as_json: bool) -> None:
    """Follow a task from its start, through pauses, to its end.

    With --json, each event is one line. Ctrl-C leaves the task running. Exits with 1 unless the task completes.
    """
    follower, state = Follower(), ""
    async for event in api.follow(task_id):
        if isinstance(event, shapes.Opened | shapes.StatusChanged):
            state = event.state
        if as_json:
            echo_json(event, indent=-1)
        else:
            follower.show(event)
    follower.screen.end_line()
    if state not in ("completed", "failed", "canceled", "rejected"):
        raise CannotRun("The gateway closed the stream before the task ended.")
    if state != "completed":
        sys.exit(1)


@command.command("cancel")
@click.argument("task_id", metavar="ID")
@_at_gateway
async def cancel(api: Api, task_id: str, as_json: bool) -> None:
    """Cancel a task. Exits with 1 if it is not seen to be canceled within a few seconds."""
    task = await api.read(f"{task_path(task_id)}/cancel", shapes.Task, method="POST")
    if as_json:
        echo_json(task)
    else:
        click.echo(f"{one_line(task.id)} is {task.state}.")
    if task.state != "canceled":
        sys.exit(1)


@command.command("export")
@click.argument("folder", metavar="DIR", type=Path)
@_filters
@_at_gateway
async def export_tasks(api: Api, folder: Path, as_json: bool, limit: int, **filters: str | None) -> None:
    """Write one agent's past calls to DIR, as fixtures for `dragoman verify`.

    They hold what callers really sent, so read them before you share or commit them.
    """
    result = await export(api, folder, filters, limit)
    if as_json:
        return echo_json(result)
    click.echo(f"Fixtures for {one_line(result['agent'])} in {folder}: {len(result['fixtures'])}")
    if result["left_out"]:
        click.echo(f"Left out, as running, canceled or ended by the gateway: {result['left_out']}")
    return click.echo(f"Replay them with: dragoman verify {shlex.quote(str(folder))} --base-url URL")
