"""What the commands that talk to an agent share: their credential options, and how they print errors and JSON."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click
import msgspec

from dragoman.cli.running import printable

Command = TypeVar("Command", bound=Callable[..., None])


def credential_options(command: Command) -> Command:
    """Adds the parameters `headers` and `bearer`."""
    bearer = click.option(
        "--bearer", metavar="TOKEN", envvar="DRAGOMAN_BEARER", show_envvar=True, help="A bearer token for the agent."
    )
    headers = click.option(
        "--header",
        "-H",
        "headers",
        metavar="'NAME: VALUE'",
        multiple=True,
        callback=read_headers,
        help="A header to send.",
    )
    return headers(bearer(command))


def read_headers(context: click.Context, parameter: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise click.BadParameter("write it as 'NAME: VALUE'.")  # the value may be a secret, so it is not shown
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def one_line(text: str) -> str:
    """A name or a description from outside, which must not forge lines of its own."""
    return " ".join(printable(text).split())


def echo_json(document: object, indent: int = 2) -> None:
    """Prints JSON in which whatever a terminal would obey is escaped."""
    text = msgspec.json.format(msgspec.json.encode(document), indent=indent).decode()
    if printable(text) != text:
        text = text.translate({ord(each): f"\\u{ord(each):04x}" for each in set(text) if printable(each) != each})
    click.echo(text)


def explain(error: Mapping[str, Any]) -> str:
    """An error's fields, for a person."""
    details = error.get("details") or {}
    lines = [f"{error['message']} ({error['code']})"]
    problems = details.get("validation_errors")
    for problem in problems if isinstance(problems, list) else ():
        if isinstance(problem, dict):
            lines.append(f"  {problem.get('path') or '/'}: {problem.get('message')}")
    if hint := _HINTS.get(error["code"]):
        lines.append(hint)
    return printable("\n".join(lines))


_HINTS = {
    "invalid_api_key": "Give credentials with --bearer or --header.",
    "agent_not_found": "Choose one with --agent.",
    "skill_required": "Choose one with --skill.",
}
