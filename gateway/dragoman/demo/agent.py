"""The sample agents. `python -m dragoman.demo.agent --listen HOST:PORT` runs them without a gateway."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import click
from aiohttp import web

from dragoman.cli.running import run, stop_signal
from dragoman.config.load import join_address, split_address
from dragoman.demo.a2a import A2aAgent, Json, Question
from dragoman.errors import ConfigError

INVOICE = '{"customer": "Acme", "amounts": [120, 30.5]}'


async def echo(said: list[str]) -> AsyncIterator[str]:
    """Streams your words back, one by one."""
    words = re.findall(r"\S+\s*|\s+", f"You said: {said[0]}")
    for word in words:
        await asyncio.sleep(min(0.06, 3 / len(words)))
        yield word


async def booking(said: list[str]) -> AsyncIterator[str | Question]:
    """Books a table, and pauses to ask for how many."""
    yield Question("For how many people?") if len(said) == 1 else f"Booked: a table for {said[-1]}."


async def invoices(said: list[str]) -> AsyncIterator[Json]:
    """Adds up an invoice, under an MPL contract."""
    invoice = json.loads(said[0], parse_float=Decimal)
    yield {"customer": invoice["customer"], "total": float(sum(invoice["amounts"]))}


async def _list_acp_agents(request: web.Request) -> web.Response:
    modes = {"input_content_types": ["text/plain"], "output_content_types": ["text/plain"]}
    return web.json_response({"agents": [{"name": "shout", "description": "Answers in capitals."} | modes]})


async def _ping_acp(request: web.Request) -> web.Response:
    return web.json_response({})


async def _shout(request: web.Request) -> web.Response:
    """An ACP agent that is done at once, so its runs need no keeping."""
    try:
        body = await request.json()
        text = "".join(part.get("content") or "" for message in body["input"] for part in message["parts"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return web.json_response({"code": "invalid_input", "message": "This is not an ACP request."}, status=422)
    output = [{"role": "agent/shout", "parts": [{"content_type": "text/plain", "content": text.upper()}]}]
    ids = {"agent_name": "shout", "run_id": str(uuid4()), "session_id": body.get("session_id")}
    return web.json_response(
        ids | {"status": "completed", "output": output, "created_at": datetime.now(UTC).isoformat()}
    )


@asynccontextmanager
async def sample_agents(listen: str = "127.0.0.1:0") -> AsyncIterator[dict[str, str]]:
    """Serves them within the block, and gives each one's URL by its name."""
    app = web.Application()
    A2aAgent(echo, "Hello, world").add_routes(app, "")
    A2aAgent(booking, "A table tonight, please").add_routes(app, "/booking")
    A2aAgent(invoices, INVOICE).add_routes(app, "/invoices")
    app.add_routes(
        [web.get("/acp/agents", _list_acp_agents), web.get("/acp/ping", _ping_acp), web.post("/acp/runs", _shout)]
    )
    host, port = split_address(listen, "listen")
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise ConfigError(f"Cannot listen on {listen}: {error.strerror}. Choose another with --listen.") from error
        url = f"http://{join_address(host, runner.addresses[0][1])}"
        yield {"echo": url, "booking": f"{url}/booking", "invoices": f"{url}/invoices", "shout": f"acp+{url}/acp"}
    finally:
        await runner.cleanup()


@click.command()
@click.option("--listen", default="127.0.0.1:8000", show_default=True, metavar="HOST:PORT")
def main(listen: str) -> None:
    """Run the sample agents. The one at the root speaks A2A 1.0 and streams."""

    async def serve() -> None:
        stopped = stop_signal()
        async with sample_agents(listen) as urls:
            click.echo("\n".join(f"{name:9}{url}" for name, url in urls.items()))
            await stopped.wait()

    run(serve())


if __name__ == "__main__":
    main()
