"""HTTP towards agents. It follows no redirect, keeps no cookie and sets no hidden time limit."""

import asyncio
import ssl
from collections.abc import Mapping
from functools import lru_cache
from types import TracebackType
from typing import Self

import aiohttp
from yarl import URL

from dragoman.adapter import Endpoint, Headers
from dragoman.config.settings import AgentTls
from dragoman.errors import GatewayError, agent_fault
from dragoman_adapters.wire.sse import EventReader

# A send that meets the agent closing an idle connection cannot be repeated, so we close ours first.
_IDLE_SECONDS = 1.0
_LINGER_SECONDS = 0.5

_parse_url = lru_cache(maxsize=256)(URL)


class Reply:
    """An agent's response. Use it in a `with` block."""

    __slots__ = ("_events", "_limit", "_response", "headers", "status")

    def __init__(self, response: aiohttp.ClientResponse, limit: int) -> None:
        self._response = response
        self._limit = limit
        self._events = EventReader(limit)
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers

    @property
    def is_stream(self) -> bool:
        return self.status == 200 and self.headers.get("content-type", "").lower().startswith("text/event-stream")

    async def read(self) -> bytes:
        """The whole body."""
        chunks, size = [], 0
        while chunk := await self._read_chunk():
            chunks.append(chunk)
            if (size := size + len(chunk)) > self._limit:
                message = f"The agent's answer is over {self._limit} bytes (limits.body_bytes)."
                raise agent_fault("invalid_agent_response", message)
        return b"".join(chunks)

    async def read_events(self) -> list[bytes]:
        """The data of the server-sent events that arrive next; none when the stream is over."""
        while chunk := await self._read_chunk():
            if events := self._events.feed(chunk):
                return events
        return []

    async def _read_chunk(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise agent_fault("upstream_unavailable", "The agent's connection broke in mid-answer.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._response.content.is_eof():
            self._response.release()
        elif kind is None or kind is GeneratorExit:
            # A stream closes just after its last event, and its connection is then good for another call.
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._response.close)
        else:
            self._response.close()


class HttpClient:
    """The connections to one endpoint."""

    def __init__(self, endpoint: Endpoint) -> None:
        tls = endpoint.settings.tls
        self._limit = endpoint.limits.body_bytes
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=_trust(tls) if tls else True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=endpoint.settings.connect_seconds),
            skip_auto_headers=("User-Agent", "Accept-Encoding"),
        )

    async def open(self, method: str, url: str, headers: Headers, body: bytes | None = None) -> Reply:
        """Sends a request and returns when the response's headers have come. Escape ids before they go in `url`."""
        try:
            response = await self._session.request(
                method, _parse_url(url), headers=headers, data=body, allow_redirects=False
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(error) from error
        return Reply(response, self._limit)

    async def close(self) -> None:
        await self._session.close()


def _trust(tls: AgentTls) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=tls.ca)
    if tls.cert:
        context.load_cert_chain(tls.cert, tls.key)
    return context


def _failure(error: Exception) -> GatewayError:
    match error:
        case aiohttp.ConnectionTimeoutError():
            cause = "connecting timed out (connect_seconds)"
        case aiohttp.ClientSSLError():
            cause = "the TLS handshake failed (tls)"
        case aiohttp.ClientConnectorDNSError():
            cause = "its host name does not resolve"
        case aiohttp.ClientConnectorError():
            cause = "the connection was refused"
        case aiohttp.ClientResponseError():
            return agent_fault("invalid_agent_response", "The agent's answer is not HTTP.")
        case _:
            return agent_fault("upstream_unavailable", "The agent closed the connection without answering.")
    return agent_fault("upstream_unavailable", f"The agent cannot be reached: {cause}.", maybe_delivered=False)
