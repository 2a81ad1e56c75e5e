"""What a gateway prints when it has started: its agents, and the URL for each kind of caller."""

from click import style

from dragoman.adapter import installed_adapters
from dragoman.agents.agent import Agent, Instance
from dragoman.cli.running import printable
from dragoman.errors import GatewayError
from dragoman.service import Service


def banner(service: Service) -> str:
    gateway = service.gateway
    lines = [f"Dragoman is listening on {style(service.url, bold=True)}"]
    for agent in gateway.agents.agents.values():
        lines += ["", style(agent.name, bold=True), *(_row("agent", _describe(i)) for i in agent.instances)]
        lines += _caller_rows(agent, gateway.url, service.grpc)
    in_use = {instance.server for agent in gateway.agents.agents.values() for instance in agent.instances}
    for server in gateway.agents.servers:
        if server not in in_use:
            lines += ["", f"{server.url}: {_awaited(server.problem)}"]
    return "\n".join(lines) + "\n"


def _caller_rows(agent: Agent, base: str, grpc: str | None) -> list[str]:
    paths = {kind: path for adapter in installed_adapters() for kind, path in adapter.caller_paths.items()}
    rows = [_row(kind, base + path.format(agent=agent.name).rstrip("/")) for kind, path in paths.items()]
    return [*rows, _row("gRPC", f"{grpc}, as tenant {agent.name}")] if grpc else rows


def _describe(instance: Instance) -> str:
    found = printable(instance.info.protocol) if instance.info else _awaited(instance.problem())
    return f"{instance.server.url} ({found})"


def _awaited(problem: GatewayError | None) -> str:
    return f"{printable(str(problem or 'No agent yet.'))} It is served when it comes up."


def _row(label: str, text: str) -> str:
    return f"  {style(label.ljust(6), dim=True)}{text}"
