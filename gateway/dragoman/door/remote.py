"""What the door fetches from an identity provider, and keeps while it is good."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NamedTuple, TypeVar

import aiohttp
import msgspec

T = TypeVar("T")

_FETCH_SECONDS = 10
_PAUSE_SECONDS = 1  # between two fetches, whatever callers send
_MAX_BYTES = 1 << 20

log = logging.getLogger(__name__)


class FetchError(Exception):
    """The message gives the cause without the address, so a caller may see it."""


class Fetched(NamedTuple, Generic[T]):
    value: T
    fresh_seconds: float  # after which it is renewed in the background
    usable_seconds: float


class Kept(Generic[T]):
    """One fetched value. Everyone who needs it shares one fetch."""

    def __init__(self, name: str, fetch: Callable[[], Awaitable[Fetched[T]]]) -> None:
        self._name = name
        self._fetch = fetch
        self._value: T
        self._fresh_until = self._usable_until = self._next_fetch = float("-inf")
        self._renewal: asyncio.Task[str] | None = None

    async def get(self) -> T:
        now = time.monotonic()
        if now >= self._usable_until:
            return await self.renewed()
        if now >= self._fresh_until:
            self._start_renewal()
        return self._value

    async def renewed(self) -> T:
        if failure := await asyncio.shield(self._start_renewal()):
            raise FetchError(failure)
        return self._value

    def forget(self) -> None:
        self._usable_until = float("-inf")

    def _start_renewal(self) -> asyncio.Task[str]:
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        return self._renewal

    async def _renew(self) -> str:
        """Returns the cause of a failure, since a renewal in the background has nobody to raise it to."""
        await asyncio.sleep(max(0, self._next_fetch - time.monotonic()))
        started = time.monotonic()
        self._next_fetch = started + _PAUSE_SECONDS
        try:
            self._value, fresh_seconds, usable_seconds = await self._fetch()
        except FetchError as error:
            log.warning("Cannot fetch %s: %s.", self._name, error)
            return str(error)
        self._fresh_until, self._usable_until = started + fresh_seconds, started + usable_seconds
        return ""


async def fetch_json(method: str, url: str, kind: type[T], **options: Any) -> T:
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_FETCH_SECONDS)) as session,
            session.request(method, url, allow_redirects=False, **options) as response,
        ):
            if response.status != 200:
                raise FetchError(f"it answered with HTTP {response.status}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise FetchError(f"its answer is over {_MAX_BYTES} bytes")
        return msgspec.json.decode(body, type=kind, strict=False)
    except TimeoutError:
        raise FetchError(f"it did not answer in {_FETCH_SECONDS} s") from None
    except aiohttp.ClientSSLError:
        raise FetchError("the TLS handshake failed") from None
    except (aiohttp.ClientError, OSError):
        raise FetchError("it cannot be reached") from None
    except (ValueError, RecursionError):
        raise FetchError("its answer is not the JSON that was expected") from None
