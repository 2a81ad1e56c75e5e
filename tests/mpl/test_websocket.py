import asyncio
import json

import pytest
import websockets

from tests.contracts.registries import GOOD_ORDER, LINE, ORDER
from tests.harness import eventually
from tests.mpl.peer import envelope


def connect(gateway, agent, **options):
    return websockets.connect(f"ws://127.0.0.1:{gateway.port}/mpl/{agent}", proxy=None, **options)


async def exchange(socket, frame):
    await socket.send(frame if isinstance(frame, str) else json.dumps(frame))
    return json.loads(await socket.recv())


def hello(stypes, profiles=()):
    return {"type": "ai-alpn-hello", "version": "1.0", "stypes": stypes, "qom_profiles": profiles}


async def test_the_agreed_profile_holds_for_the_socket(gateway):
    async with connect(gateway, "shop/ws") as socket:
        await exchange(socket, hello([ORDER], ["qom-strict-argcheck"]))
        assert (await exchange(socket, envelope(GOOD_ORDER, ORDER)))["payload"] == GOOD_ORDER
        without_note = {"customer": "C-1", "lines": GOOD_ORDER["lines"]}
        assert (await exchange(socket, envelope(without_note, ORDER)))["error"]["code"] == "E-QOM-BREACH"


async def test_a_refused_handshake_closes_the_socket(gateway):
    async with connect(gateway, "shop") as socket:
        assert (await exchange(socket, hello([LINE])))["type"] == "ai-alpn-error"
        await socket.wait_closed()
        assert socket.close_code == 1008


async def test_each_frame_gets_exactly_one_back(gateway):
    async with connect(gateway, "lab", additional_headers={"Idempotency-Key": "of the upgrade"}) as socket:
        assert (await exchange(socket, "{nonsense"))["payload"]["error"]["details"]["code"] == "malformed_json"
        assert (await exchange(socket, {"id": "a"}))["id"] == "a"
        assert (await exchange(socket, envelope("progress")))["payload"] == "done"
        assert (await exchange(socket, envelope("say next")))["payload"] == "next"


async def test_a_slow_call_holds_up_no_other(gateway, a2a10_peer, marker):
    slow, quick = envelope(f"hold {marker}"), [envelope(f"say {number}") for number in range(50)]
    async with connect(gateway, "lab") as socket:
        for frame in (slow, *quick):
            await socket.send(json.dumps(frame))
        replies = [json.loads(await socket.recv()) for _ in quick]
        assert {each["id"]: f"say {each['payload']}" for each in replies} == {
            each["id"]: each["payload"] for each in quick
        }
        a2a10_peer.release(marker)
        assert json.loads(await socket.recv())["id"] == slow["id"]


async def test_a_frame_past_the_limit_closes_the_socket(gateway):
    async with connect(gateway, "lab") as socket:
        with pytest.raises(websockets.ConnectionClosedError):
            await exchange(socket, envelope("x" * 1_000_000))


async def test_a_web_page_cannot_open_a_socket(gateway):
    with pytest.raises(websockets.InvalidStatus, match="403"):
        await connect(gateway, "lab", origin="https://pages.example")


async def test_a_silent_socket_is_closed_and_stopping_lets_calls_finish(serve, a2a10_peer, marker):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc", config="limits.request_seconds = 1")
    async with connect(gateway, "lab") as silent, connect(gateway, "lab") as busy:
        await busy.send(json.dumps(envelope(f"hold {marker}")))
        await silent.wait_closed()
        await eventually(lambda: a2a10_peer.deliveries(marker))
        gateway.popen.terminate()
        a2a10_peer.release(marker)
        assert json.loads(await busy.recv())["payload"] == "before after"
        await asyncio.wait_for(busy.wait_closed(), 15)
        assert (silent.close_code, busy.close_code) == (1008, 1001)
