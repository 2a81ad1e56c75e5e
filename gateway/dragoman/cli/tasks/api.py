"""A running gateway's /api/v1."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from dragoman.admin import shapes, views
from dragoman.admin.token import local_admin_token
from dragoman.cli.console import gateway_url
from dragoman.cli.reaching import one_line
from dragoman.cli.running import CannotRun
from dragoman.config.load import join_address, load_settings
from dragoman.door.checks import is_header_text, web_url
from dragoman.door.hosts import is_loopback
from dragoman.v1 import ir_pb2 as ir

T = TypeVar("T")

_PAGE = 200


class RefusedError(CannotRun):
    """The gateway answered, and said no."""

    exit_code = 1


@dataclass
class Place:
    """Where the gateway is, as the command line gives it."""

    url: str | None
    token: str | None
    config: Path | None
    store: str | None

    def resolve(self) -> tuple[URL, str]:
        settings = load_settings(self.config, {"store": self.store})
        own = URL(gateway_url(settings))
        url = web_url(self.url if "://" in self.url else f"http://{self.url}") if self.url else own
        if not (self.token or url == own or is_loopback(join_address(url.host or "", url.port or 0))):
            raise CannotRun(
                f"This machine's admin token is not sent to {url.host}. Set DRAGOMAN_ADMIN_TOKEN to its own."
            )
        if not is_header_text(token := (self.token or local_admin_token(settings)).strip()):
            raise CannotRun("The admin token must be one line of ASCII.")
        return url.with_user(None).with_fragment(None), token


class Api:
    def __init__(self, session: aiohttp.ClientSession, base: str) -> None:
        self._session = session
        self._base = base

    async def read(self, path: str, kind: type[T], method: str = "GET", **query: Any) -> T:
        async with self._request(method, path, query) as response:
            return msgspec.json.decode(await response.read(), type=kind)

    async def task(self, task_id: str) -> shapes.Task:
        return await self.read(task_path(task_id), shapes.Task)

    async def search(self, filters: dict[str, str | None]) -> AsyncIterator[shapes.TaskSummary]:
        """Newest first."""
        query = {name: value for name, value in filters.items() if value}
        while True:
            page = await self.read("/tasks", shapes.TaskPage, page_size=_PAGE, **query)
            for task in page.tasks:
                yield task
            if not page.next_page_token:
                return
            query["page_token"] = page.next_page_token

    async def follow(self, task_id: str) -> AsyncIterator[shapes.Event]:
        async with self._request("GET", f"{task_path(task_id)}/follow", {}) as response:
            while line := await response.content.readline(max_line_length=1 << 30):
                if line.startswith(b'{"error"'):
                    raise CannotRun(_said(line))
                if line.strip():
                    yield msgspec.json.decode(line, type=shapes.Event)

    @asynccontextmanager
    async def _request(self, method: str, path: str, query: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        url = URL(f"{self._base}/api/v1{path}", encoded=True).with_query(query)
        async with self._session.request(method, url, allow_redirects=False) as response:
            if "dragoman admin" in response.headers.get("WWW-Authenticate", ""):  # an agent's 401 is passed on too
                raise CannotRun(
                    f"{self._base} has another admin token. Give that gateway's --config or --store, "
                    "or set DRAGOMAN_ADMIN_TOKEN."
                )
            if response.status >= 300:
                raise (RefusedError if response.status < 500 else CannotRun)(_said(await response.read()))
            yield response


@asynccontextmanager
async def open_api(place: Place) -> AsyncIterator[Api]:
    url, token = place.resolve()
    base = str(url).rstrip("/")
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=120)
    try:
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}, timeout=timeout) as session:
            yield Api(session, base)
    except aiohttp.ClientConnectorError as error:
        raise CannotRun(f"No gateway answers at {base}: {error.strerror}. Name it with --url.") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise CannotRun(f"The connection to {base} broke.") from error
    except msgspec.DecodeError as error:
        raise CannotRun(f"{base} does not answer as a Dragoman gateway. Name one with --url.") from error


def task_path(task_id: str) -> str:
    return "/tasks/" + quote(task_id.strip(), safe="")


def parts_in(holder: shapes.Message | shapes.Artifact | None) -> list[ir.Part]:
    return [views.read_part(part) for part in holder.parts] if holder else []


def _said(body: bytes) -> str:
    error = msgspec.json.decode(body, type=shapes.Failure).error
    return one_line(f"{error.message} ({error.code})")
