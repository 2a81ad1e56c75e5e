"""One port for all variants of a peer, with the bearer check and the control routes in front of them."""

import argparse
import json
from contextlib import AsyncExitStack
from contextvars import ContextVar

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.peers.lab import journal

request_headers = ContextVar("request_headers")


def arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("more_ports", type=int, nargs="*")
    return parser.parse_args()


async def control(action, request):
    argument = json.loads(await request.body() or '""')
    match action:
        case "seen":
            return journal.seen(argument)
        case "requests":
            return list(journal.requests)
        case "grant":
            journal.tokens.add(argument)
        case "revoke":
            journal.tokens.discard(argument)
        case "release":
            journal.gates[argument].set()
    return {}


def needs_token(variant, path):
    discovery = path.startswith(("/.well-known/", "/agents", "/ping"))
    return variant == "private" or (variant.startswith("bearer") and not discovery)


def dispatcher(apps):
    async def dispatch(scope, receive, send):
        request = Request(scope, receive)
        path = scope["path"]
        first, _, rest = path[1:].partition("/")
        if first == "_lab":
            return await JSONResponse(await control(rest, request))(scope, receive, send)
        request_headers.set(dict(request.headers))
        journal.requests.append({"method": request.method, "path": path, "headers": request_headers.get()})
        if not first or first not in apps:
            return await apps[""](scope, receive, send)
        if needs_token(first, f"/{rest}") and not journal.accepts(request.headers.get("authorization")):
            refusal = JSONResponse({"detail": "unknown token"}, 401, {"WWW-Authenticate": 'Bearer realm="lab"'})
            return await refusal(scope, receive, send)
        return await apps[first]({**scope, "root_path": f"/{first}", "path": f"/{first}/{rest}"}, receive, send)

    return dispatch


async def serve(apps, port):
    """Serve each Starlette app of `apps` under its key as a path prefix."""
    config = uvicorn.Config(
        dispatcher(apps),
        port=port,
        lifespan="off",
        ws="none",
        log_level="warning",
        # Outlast every pool, so that no test meets a connection just as it closes.
        timeout_keep_alive=3600,
        timeout_graceful_shutdown=1,
    )
    async with AsyncExitStack() as stack:
        for app in apps.values():
            await stack.enter_async_context(app.router.lifespan_context(app))
        await uvicorn.Server(config).serve()
