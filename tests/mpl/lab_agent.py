"""An MPL server with the commands of tests/peers, as far as one payload in and one payload out allow.

MPL has no server SDK, so this follows what its clients send and accept. It adds the command `reply JSON`, which
answers with the `status`, `headers` and `body` (or `text`) that the JSON gives.
"""

import base64
import json
import sys

from aiohttp import web

from dragoman.hashing import semantic_hash
from tests.peers import lab
from tests.peers.lab import journal

VARIANTS = "{variant:bearer|picky|refusing}"


def error(code, message, status):
    return web.json_response({"error": {"code": code, "message": message, "details": {}}}, status=status)


async def handshake(request):
    hello = await request.json()
    variant = request.match_info.get("variant")
    if variant == "refusing":
        return web.json_response({"type": "ai-alpn-error", "message": "No", "reason": "closed", "server_stypes": ["a"]})
    common = [] if variant == "picky" else hello["stypes"]
    return web.json_response(
        {"type": "ai-alpn-select", "common_stypes": common, "selected_profile": None, "extensions": {}}
    )


async def send(request):
    if request.match_info.get("variant") == "bearer" and not journal.accepts(request.headers.get("authorization")):
        return web.json_response({"detail": "unknown token"}, status=401, headers={"WWW-Authenticate": "Bearer"})
    envelope = await request.json()
    payload, slot = envelope["payload"], envelope.get("dragoman", {})
    if envelope["sem_hash"] != semantic_hash(payload):
        return error("E-HASH-MISMATCH", "wrong hash", 400)
    turn = lab.Turn(
        texts=[payload if isinstance(payload, str) else json.dumps(payload)],
        headers={name.lower(): value for name, value in request.headers.items()},
        context_id=slot.get("context_id"),
        message_id=envelope["id"],
        skill=slot.get("skill"),
        metadata=slot.get("message", {}).get("metadata", {}),
        request=envelope,
    )
    command, rest = lab.command_of(turn.texts)
    if command == "reply":
        journal.turns.append(turn)
        reply = json.loads(rest)
        text = reply["text"] if "text" in reply else json.dumps(reply["body"])
        return web.Response(text=text, status=reply.get("status", 200), headers=reply.get("headers"))
    return await answer(turn, envelope)


async def answer(turn, envelope):
    output, stype, texts = None, "org.dragoman.Untyped.v1", {}
    async for step in lab.perform(turn):
        match step:
            case lab.Fail(text):
                return error("E-MPL-UNKNOWN", text, 500)
            case lab.Reject(text):
                return error("E-MPL-UNKNOWN", text, 400)
            case lab.Text(text, artifact, append):
                texts[artifact] = texts[artifact] + text if append else text
                output = "".join(texts.values())
            case lab.Ask(output) | lab.Bare(output) | lab.Data(output):
                pass
            case lab.File():
                output = {"bytes": base64.b64encode(lab.FILE_BYTES).decode()}
            case lab.Echo():
                output, stype = envelope["payload"], envelope["stype"]
    return web.json_response(
        {"id": envelope["id"], "stype": stype, "payload": output, "sem_hash": semantic_hash(output), "features": []}
    )


async def control(request):
    argument = json.loads(await request.read() or '""')
    match request.match_info["action"]:
        case "seen":
            return web.json_response(journal.seen(argument))
        case "requests":
            return web.json_response(list(journal.requests))
        case "grant":
            journal.tokens.add(argument)
        case "revoke":
            journal.tokens.discard(argument)
        case "release":
            journal.gates[argument].set()
    return web.json_response({})


@web.middleware
async def record(request, handler):
    if not request.path.startswith("/_lab/"):
        headers = {name.lower(): value for name, value in request.headers.items()}
        journal.requests.append({"method": request.method, "path": request.path, "headers": headers})
    return await handler(request)


if __name__ == "__main__":
    app = web.Application(middlewares=[record], client_max_size=64 << 20)
    app.router.add_route("*", "/_lab/{action}", control)
    app.router.add_post("/.well-known/ai-alpn", handshake)
    app.router.add_post(f"/{VARIANTS}/.well-known/ai-alpn", handshake)
    app.router.add_post("/mcp", send)
    app.router.add_post(f"/{VARIANTS}", send)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, shutdown_timeout=1)
