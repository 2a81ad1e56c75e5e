"""A gateway in front of the sample agents, and real calls through it, shown as they happen."""

import json
import os
import secrets
import shlex
import shutil
import sys
import sysconfig
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from click import echo, style

from dragoman.admin.token import console_link
from dragoman.client import Chunk, Client, ContractError, serve
from dragoman.demo.agent import INVOICE, sample_agents
from dragoman.service import Service

_CONTRACT = {"input": "org.example.Invoice.v1", "output": "org.example.Total.v1"}
_BAD_INVOICE = '{"customer": "Acme", "amounts": [120, "a lot"]}'


@asynccontextmanager
async def demo_gateway(listen: str) -> AsyncIterator[tuple[Service, str]]:
    """Gives the gateway and the link to its console."""
    with TemporaryDirectory(prefix="dragoman-demo-") as folder:
        token = Path(folder, "admin-token")  # its own, since the link is printed and the user's may be in use elsewhere
        token.write_text(secrets.token_urlsafe(16))
        async with sample_agents() as urls:
            agents = {name: {"url": url} for name, url in urls.items()}
            agents["invoices"] |= _CONTRACT
            registry = Path(__file__).with_name("registry")
            async with serve(agents=agents, registry=registry, listen=listen, admin_token={"file": token}) as service:
                yield service, console_link(service.url, token.read_text())


async def tour(service: Service) -> None:
    url = service.url
    echo(f"{style('Dragoman', bold=True)} is at {url}, in front of four sample agents:\n")
    for agent in service.gateway.agents.agents.values():
        protocol = agent.info.protocol.partition(" over ")[0]
        echo(f"  {style(agent.name.ljust(10), bold=True)}{style(protocol.ljust(9), dim=True)}{agent.info.description}")
    await _stream(url)
    await _pause(url)
    await _old_agent(url)
    await _contract(url)


async def _stream(url: str) -> None:
    _heading("An ACP caller reaches an A2A agent, and the answer streams")
    async with Client(f"acp+{url}", "echo") as agent:
        _sent(text := "Hello from an old ACP client")
        _received("", nl=False)
        async for update in agent.stream(text):
            if isinstance(update, Chunk):
                echo(update.text, nl=False)
        echo()


async def _pause(url: str) -> None:
    _heading("A task pauses for an ACP caller, and is answered over A2A")
    async with Client(f"acp+{url}", "booking") as over_acp, Client(f"a2a+{url}/a2a/booking") as over_a2a:
        _sent(text := "A table tonight, please")
        task = await over_acp.send(text)
        _received(task.message)
        _sent(text := "4")
        _received((await over_a2a.answer(task.id, text)).text)


async def _old_agent(url: str) -> None:
    _heading("An MCP caller uses an ACP agent as a tool")
    async with Client(f"mcp+{url}/mcp", "shout") as agent:
        _sent(text := "any caller, any agent")
        _received((await agent.send(text)).text)


async def _contract(url: str) -> None:
    _heading("A contract passes one call, and stops another before the agent sees it")
    async with Client(f"a2a+{url}/a2a/invoices") as agent:
        for invoice in (INVOICE, _BAD_INVOICE):
            _sent(invoice)
            try:
                task = await agent.send(json.loads(invoice))
                _received(f"{json.dumps(task.data)}  {style('fits ' + _CONTRACT['output'], fg='green')}")
            except ContractError as error:
                problem = error.validation_errors[0]
                _received(f"{style(error.code, fg='red')} at {problem['path']}: {problem['message']}")


def invitation(url: str, console: str) -> None:
    run = json.dumps({"agent_name": "echo", "input": [{"parts": [{"content": "Hello"}]}]})
    dragoman = _own_command()
    _heading("Try it yourself")
    echo(f"  curl {url}/runs -H 'Content-Type: application/json' \\\n    -d {shlex.quote(run)}")
    echo(f"  {dragoman} call {url}/a2a/echo 'Hi there'")
    echo(f"  {dragoman} inspect {url}/a2a/invoices")
    _heading("See every call in the console")
    echo(f"  {console}\n")


def _own_command() -> str:
    """How to run this very installation from where the user stands."""
    script = shutil.which("dragoman", path=sysconfig.get_path("scripts"))
    if script is None:
        return f"{shlex.quote(sys.executable)} -m dragoman"
    if (on_path := shutil.which("dragoman")) and os.path.samefile(on_path, script):
        return "dragoman"
    return shlex.quote(script)  # absolute, since it is pasted into another terminal


def _heading(text: str) -> None:
    echo("\n" + style(text, bold=True))


def _sent(text: str) -> None:
    echo(style(f"  > {text}", dim=True))


def _received(text: str, nl: bool = True) -> None:
    echo(f"  {style('<', fg='cyan')} {text}", nl=nl)
