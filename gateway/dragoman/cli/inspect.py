"""`dragoman inspect`"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import click
from click import style

from dragoman.adapter import Endpoint, Interface, installed_adapters
from dragoman.agents.agent import NAME, slug
from dragoman.cli.losses import losses
from dragoman.cli.reaching import credential_options, echo_json, explain, one_line
from dragoman.cli.running import CannotRun, run
from dragoman.client.client import with_bearer
from dragoman.client.connection import connect
from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir


@dataclass
class _Agent:
    name: str
    description: str
    version: str
    input_modes: list[str]
    output_modes: list[str]
    skills: list[dict[str, str]]
    authentication: dict[str, str]  # each scheme's kind, by its name
    extensions: list[dict[str, str | bool]]
    contract: dict[str, str | bool] | None
    losses: dict[str, list[str]]  # by kind of caller


@dataclass
class _Findings:
    url: str
    protocol: str
    streams: bool
    interfaces: list[Interface]
    agents: list[_Agent]
    configuration: str


@click.command("inspect")
@click.argument("url")
@credential_options
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def command(url: str, headers: dict[str, str], bearer: str | None, as_json: bool) -> None:
    """Show what an endpoint speaks, and how to put it behind a gateway. It starts no task.

    \b
      dragoman inspect localhost:8000

    Exits with 0 if every advertised interface answers, 1 if one does not, and 2 if no agent is found.
    """
    try:
        findings = run(_examine(url, headers, bearer))
    except GatewayError as error:
        if as_json:
            echo_json({"error": error.fields()})
        raise CannotRun(explain(error.fields())) from error
    if as_json:
        echo_json(findings)
    else:
        click.echo("\n".join(_lines(findings)))
    sys.exit(1 if any(interface.problem for interface in findings.interfaces) else 0)


async def _examine(url: str, headers: dict[str, str], bearer: str | None) -> _Findings:
    headers = with_bearer(headers, bearer)
    async with connect(url, settings={"headers": headers}) as connection:
        infos = await connection.offers()
        server = connection.server
        if not infos or server.back is None:
            raise CannotRun(f"{server.url} answers, but offers no agent.")
        interfaces = await server.back.survey(headers)
        streams = server.back.streams
        return _Findings(
            server.url,
            infos[0].protocol,
            streams,
            interfaces,
            [_describe(info, streams) for info in infos],
            "\n\n".join(_configuration(info, server.endpoint, list(headers)) for info in infos),
        )


def _describe(info: ir.AgentInfo, streams: bool) -> _Agent:
    terms = info.contract
    contract: dict[str, str | bool] = {"input": terms.input, "output": terms.output, "profile": terms.profile}
    return _Agent(
        info.name,
        info.description,
        info.version,
        list(info.input_modes),
        list(info.output_modes),
        [{"id": skill.id, "description": skill.description} for skill in info.skills],
        {name: _scheme_kind(scheme) for name, scheme in json.loads(info.security_schemes or b"{}").items()},
        [{"uri": extension.uri, "required": extension.required} for extension in info.extensions],
        contract | {"enforced": terms.enforced} if terms.input or terms.output else None,
        losses(info, streams),
    )


def _scheme_kind(scheme: object) -> str:
    match scheme:
        case {"httpAuthSecurityScheme": {"scheme": str(name)}}:
            return f"HTTP {name}"
        case {"apiKeySecurityScheme": {"name": str(name), "location": str(place)}}:
            return f"API key in the {place} {name}"
        case {"oauth2SecurityScheme": _}:
            return "OAuth 2"
        case {"openIdConnectSecurityScheme": _}:
            return "OpenID Connect"
        case {"mtlsSecurityScheme": _}:
            return "client certificate"
    return "of an unknown kind"


def _configuration(info: ir.AgentInfo, endpoint: Endpoint, header_names: list[str]) -> str:
    name = info.name if NAME.fullmatch(info.name) else slug(info.name)
    spoken = info.protocol.partition(" ")[0].lower()
    scheme = spoken if any(spoken in adapter.schemes for adapter in installed_adapters()) else endpoint.scheme
    url = f"{scheme}+{endpoint.url}" if scheme and endpoint.url.startswith("http") else endpoint.url
    lines = [f"[agents.{json.dumps(name) if '.' in name else name}]", f"url = {_quoted(url)}"]
    if len(info.skills) > 1:
        lines.append(f"# skill = {_quoted(info.skills[0].id)}  # for callers that name none")
    for header in header_names or (["Authorization"] if info.security_schemes else []):
        key, variable = ("bearer", "token") if header.lower() == "authorization" else (f"headers.{header}", header)
        source = f'{{ env = "{slug(f"{name}-{variable}").upper().replace("-", "_")}" }}'
        lines.append(f"# {key} = {source}  # else callers' own credentials are passed on")
    return "\n".join(lines)


def _quoted(text: str) -> str:
    return json.dumps(one_line(text), ensure_ascii=False)


def _lines(findings: _Findings) -> Iterator[str]:
    yield f"{findings.url} speaks {style(one_line(findings.protocol), bold=True)}"
    yield _heading("Interfaces")
    names = [one_line(f"{each.protocol} {each.version} {each.binding}") for each in findings.interfaces]
    for name, interface in zip(names, findings.interfaces, strict=True):
        mark = style("FAILS  ", fg="red", bold=True) if interface.problem else style("answers", fg="green")
        yield f"  {mark}  {name:{max(map(len, names))}}  {one_line(interface.url)}"
        if interface.problem:
            yield f"           {one_line(interface.problem)}"
    for agent in findings.agents:
        yield _heading(f"Agent {agent.name} {agent.version}")
        yield from _agent_lines(agent)
    yield _heading("What callers lose through the gateway")
    for kind in findings.agents[0].losses:
        lost = dict.fromkeys(loss for agent in findings.agents for loss in agent.losses[kind])
        yield from _rows(kind, list(lost) or ([] if kind == "all" else ["Nothing else."]))
    yield _heading("For dragoman.toml")
    yield findings.configuration


def _agent_lines(agent: _Agent) -> Iterator[str]:
    yield from _rows("about", [agent.description])
    yield from _rows("takes", [", ".join(agent.input_modes)])
    yield from _rows("gives", [", ".join(agent.output_modes)])
    yield from _rows("skills", [f"{skill['id']}: {skill['description']}".removesuffix(": ") for skill in agent.skills])
    yield from _rows("auth", [f"{name}: {kind}" for name, kind in agent.authentication.items()] or ["none announced"])
    yield from _rows(
        "extensions", [f"{each['uri']} {'(required)' * bool(each['required'])}" for each in agent.extensions]
    )
    if contract := agent.contract:
        terms = ", ".join(f"{key} {contract[key]}" for key in ("input", "output", "profile") if contract[key])
        yield from _rows("contract", [terms if contract["enforced"] else f"{terms} (not enforced)"])


def _heading(text: str) -> str:
    return "\n" + style(one_line(text), bold=True)


def _rows(label: str, texts: list[str]) -> Iterator[str]:
    for position, text in enumerate(filter(None, texts)):
        yield f"  {style(('' if position else label).ljust(12), dim=True)}{one_line(text)}"
