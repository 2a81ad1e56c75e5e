"""A new configuration for a running gateway: validate, swap, retire. No call is dropped."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dragoman.admin.token import admin_token
from dragoman.agents.directory import Directory
from dragoman.agents.server import Server
from dragoman.config.settings import Settings
from dragoman.contracts import Contracts
from dragoman.door.door import Door
from dragoman.errors import ConfigError, GatewayError, refusal
from dragoman.gateway import Gateway
from dragoman.store.database import UnavailableError
from dragoman.telemetry.logs import configure_logging
from dragoman.v1.record_pb2 import Route

_WATCH_SECONDS = 0.5
_LOOK_SECONDS = 3
_RETIRE_SECONDS = 60  # longer than any short question to an agent
_FIXED_AT_START = ("listen", "grpc_listen", "public_grpc", "store", "workers")

logger = logging.getLogger(__name__)


async def keep_configured(gateway: Gateway, path: Path | None, load: Callable[[], Settings]) -> None:
    """Reloads on SIGHUP, and when the file has changed and then stood still."""
    asked = asyncio.Event()
    if hasattr(signal, "SIGHUP"):
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, asked.set)
    tried = seen = _content(path)
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(asked.wait(), _WATCH_SECONDS)
        before, seen = seen, _content(path)
        if asked.is_set() or (seen == before != tried):
            asked.clear()
            tried = seen
            try:
                await reconfigure(gateway, load())
                configure_logging(gateway.settings.log_level)
                logger.info("configuration reloaded")
            except (ConfigError, GatewayError, UnavailableError) as error:
                fields = {"problem": str(error)}
                if isinstance(error, GatewayError):
                    fields |= {"code": error.code, **error.details}
                logger.error("configuration refused; the old one goes on serving", extra={"fields": fields})


async def reconfigure(gateway: Gateway, settings: Settings) -> None:
    """Raises, and changes nothing, if the settings cannot be taken on."""
    old = gateway.agents
    for key in _FIXED_AT_START:
        if getattr(settings, key) != getattr(gateway.settings, key):
            raise ConfigError(f"{key}: this setting changes only with a restart.")
    if (settings.tls is None) != (gateway.settings.tls is None):
        raise ConfigError("tls: turning it on or off takes a restart.")
    admin_token(settings, gateway.secret)
    contracts = await asyncio.to_thread(Contracts, settings)
    door = Door(gateway, settings, gateway.door)
    new = Directory(gateway, settings, contracts, old)
    added = [server for server in new.servers if server not in old.servers]
    try:
        await asyncio.wait([gateway.spawn(new.discover(added, door=door))], timeout=_LOOK_SECONDS)
        if new.conflicts:
            raise refusal("name_conflict", f"Two URLs offer an agent named {new.conflicts[0]!r}.")
        await _check_nothing_is_stranded(gateway, old, new)
    except Exception:
        gateway.spawn(_retire(added))
        raise
    gateway.settings, gateway.contracts, gateway.door, gateway.agents = settings, contracts, door, new
    gateway.spawn(_retire([server for server in old.servers if server not in new.servers]))


async def _check_nothing_is_stranded(gateway: Gateway, old: Directory, new: Directory) -> None:
    for name, agent in old.agents.items():
        kept = {instance.server.url for instance in new.agents[name].instances} if name in new.agents else set()
        if not (gone := {instance.server.url for instance in agent.instances} - kept):
            continue
        rows = await gateway.store.rows("state < 5 AND agent || '' = ?", name)
        places = {row.id: Route.FromString(row.route).instance for row in rows}
        places |= {d.live.task.id: d.live.route.instance for d in gateway.engine.drivers if d.live.task.agent == name}
        if users := [task_id for task_id, place in places.items() if place in gone]:
            message = (
                f"The agent {name!r} has open tasks at {', '.join(sorted(gone))}. "
                "Keep that URL, with weight 0 if there is another, until they end or are cancelled."
            )
            raise refusal("resource_in_use", message, agent=name, open_tasks=len(users), run_ids=users[:20])


async def _retire(servers: list[Server]) -> None:
    try:
        await asyncio.sleep(_RETIRE_SECONDS)
        while any(server.in_flight for server in servers):
            await asyncio.sleep(_RETIRE_SECONDS)
    finally:
        for server in servers:
            await server.close()


def _content(path: Path | None) -> bytes | None:
    try:
        return path.read_bytes() if path else None
    except OSError:
        return None
