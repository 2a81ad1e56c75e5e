"""HTTP towards callers' webhooks. It follows no redirect, keeps no cookie and reads no response body."""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from dragoman.config.settings import Push
from dragoman.errors import GatewayError
from dragoman.push import policy
from dragoman.v1 import ir_pb2 as ir

_IDLE_SECONDS = 1.0  # closes an idle connection before the receiver does
_LOOKUPS_AT_ONCE = 32


class _Resolver(AbstractResolver):
    """Has threads of its own, so that a slow name that a caller chose holds up no agent's look-up."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_LOOKUPS_AT_ONCE, "webhook-dns")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        loop = asyncio.get_running_loop()
        found = await loop.run_in_executor(self._threads, socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        return [
            ResolveResult(hostname=host, host=str(address[0]), port=port, family=kind, proto=proto, flags=0)
            for kind, _, proto, _, address in found
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class _NotPublicError(OSError):
    pass


def _public_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    """Sees the very address that is about to be connected to, whether it was resolved or written in the URL."""
    family, kind, proto, _, address = address_info
    if not policy.is_public(address[0]):
        raise _NotPublicError("the address is not public")
    return socket.socket(family, kind, proto)


class Poster:
    def __init__(self, settings: Callable[[], Push]) -> None:
        self._settings = settings  # they change with a reload
        self._resolver = _Resolver()
        self._sessions: dict[bool, aiohttp.ClientSession] = {}  # by whether the operator allows the host

    async def check(self, webhook: ir.Webhook) -> None:
        """Refuses a webhook that could not be posted to."""
        settings = self._settings()
        url = policy.parse_url(webhook.url, settings.allow_hosts)
        policy.check_texts(webhook, url)
        if policy.is_listed(url, settings.allow_hosts):
            return
        try:
            async with asyncio.timeout(settings.timeout_seconds):
                found = await self._resolver.resolve(url.raw_host or "")
        except (OSError, UnicodeError):
            found = []
        # One answer for both, so that a caller cannot ask which internal names exist.
        if not found or not all(policy.is_public(address["host"]) for address in found):
            raise policy.url_refusal("must resolve to public addresses only, unless its host is in push.allow_hosts")

    async def post(self, webhook: ir.Webhook, content_type: str, body: bytes) -> str | None:
        """Posts once, and returns what went wrong, if anything did. That text holds nothing of the URL."""
        settings = self._settings()
        headers = {**policy.headers_of(webhook), "Content-Type": content_type}
        try:
            url = policy.parse_url(webhook.url, settings.allow_hosts)
            session = self._session(policy.is_listed(url, settings.allow_hosts))
            async with (
                asyncio.timeout(settings.timeout_seconds),
                session.post(url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                return None if 200 <= response.status < 300 else f"HTTP status {response.status}"
        except TimeoutError:
            return "no answer in time (push.timeout_seconds)"
        except (GatewayError, aiohttp.ClientError, OSError, ValueError) as error:
            if isinstance(error, GatewayError) or isinstance(error.__cause__, _NotPublicError):
                return "url_not_allowed"
            return type(error).__name__

    def _session(self, listed: bool) -> aiohttp.ClientSession:
        if listed not in self._sessions:
            connector = aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=_IDLE_SECONDS,
                resolver=self._resolver,
                socket_factory=None if listed else _public_socket,
            )
            self._sessions[listed] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None),
                headers={"User-Agent": "dragoman"},
                auto_decompress=False,
            )
        return self._sessions[listed]

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
        await self._resolver.close()
