"""What a gateway prints when it has started: its agents, and the URL for each kind of caller."""

import sys

from click import style

from dragoman.admin.overview import awaited_servers, caller_urls
from dragoman.admin.token import admin_token, console_link
from dragoman.agents.agent import Agent, Instance
from dragoman.cli.running import printable
from dragoman.errors import GatewayError
from dragoman.gateway import Gateway
from dragoman.service import Service


def banner(service: Service) -> str:
    gateway = service.gateway
    lines = [f"Dragoman is listening on {style(service.url, bold=True)}"]
    for agent in gateway.agents.agents.values():
        lines += ["", style(agent.name, bold=True), *(_row("agent", _describe(i)) for i in agent.instances)]
        lines += _caller_rows(agent, gateway.url, service.grpc)
    for server in awaited_servers(gateway):
        lines += ["", f"{server.url}: {_awaited(server.problem)}"]
    return "\n".join([*lines, "", f"{style('Console', bold=True)} {_console(gateway)}"]) + "\n"


def _console(gateway: Gateway) -> str:
    """Output that goes to no terminal tends to be collected, and is no place for a token."""
    if sys.stdout is not None and sys.stdout.isatty():
        return console_link(gateway.url, admin_token(gateway.settings, gateway.secret))
    return f"{gateway.url}/console/ (`dragoman console` prints this link with its token)"


def _caller_rows(agent: Agent, base: str, grpc: str | None) -> list[str]:
    rows = [_row(kind, url) for kind, url in caller_urls(agent, base).items()]
    return [*rows, _row("gRPC", f"{grpc}, as tenant {agent.name}")] if grpc else rows


def _describe(instance: Instance) -> str:
    found = printable(instance.info.protocol) if instance.info else _awaited(instance.problem())
    return f"{instance.server.url} ({found})"


def _awaited(problem: GatewayError | None) -> str:
    locked = problem is not None and problem.status in (401, 403)
    when = "it gets credentials: a caller's, or those in its settings" if locked else "it comes up"
    return f"{printable(str(problem or 'No agent yet.'))} It is served when {when}."


def _row(label: str, text: str) -> str:
    return f"  {style(label.ljust(6), dim=True)}{text}"
