"""HTTP responses to callers."""

from collections.abc import AsyncIterator, Callable, Mapping

from aiohttp import web

from dragoman.call import Call
from dragoman.door.site import write_in_pieces
from dragoman.errors import GatewayError
from dragoman.gateway import Gateway
from dragoman_adapters.wire import sse

_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


def respond(call: Call, body: bytes, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    """A JSON response with the call's stamps."""
    stamps = call.stamps()
    stamps["Content-Type"] = "application/json"
    if headers:
        stamps.update(headers)
    return web.Response(body=body, status=status, headers=stamps)


async def stream(
    gateway: Gateway,
    request: web.Request,
    call: Call,
    batches: AsyncIterator[list[bytes]],
    abort: Callable[[GatewayError], bytes],
    headers: Mapping[str, str] | None = None,
    abort_event: bytes = b"",
) -> web.StreamResponse:
    """Sends JSON documents as server-sent events. An empty batch is a keep-alive; an error ends with `abort`'s."""
    response = web.StreamResponse(headers={**call.stamps(), **_STREAM_HEADERS, **(headers or {})})
    seconds = gateway.settings.limits.write_seconds
    try:
        await response.prepare(request)
        try:
            async for documents in batches:
                await write_in_pieces(response, sse.frames(documents) or sse.KEEP_ALIVE, seconds)
        except (ConnectionError, TimeoutError):
            raise
        except Exception as error:
            name = b"event: %b\n" % abort_event if abort_event else b""
            await write_in_pieces(response, name + sse.frames([abort(gateway.fail(call, error))]), seconds)
    except (ConnectionError, TimeoutError):  # the caller left or stopped reading; its task goes on
        if request.transport:
            request.transport.abort()
    return response
