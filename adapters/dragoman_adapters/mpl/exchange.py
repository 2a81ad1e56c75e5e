"""One request and its reply, over HTTP or a WebSocket."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Raw

from dragoman.call import Call
from dragoman.offload import sized
from dragoman_adapters.mpl import handshake, replies, requests
from dragoman_adapters.wire import json

if TYPE_CHECKING:
    from dragoman.gateway import Gateway


async def send(
    gateway: Gateway, call: Call, name: str, incoming: requests.Incoming, agreed_profile: str = ""
) -> replies.Reply:
    """Starts or answers a task, and waits until it pauses or completes. Any other end is raised."""
    agent = await gateway.agents.find(call, name)
    header_stype = call.headers.get("x-mpl-stype", "")
    request = await sized(len(incoming.body), json.from_caller, requests.decode, incoming, agent.info, header_stype)
    if agreed_profile and not request.declaration.profile:
        request.declaration.profile = agreed_profile
    watch = await gateway.engine.send(call, request)
    task = await watch.result()
    if failure := replies.failure_of(task):
        raise failure
    arguments = (incoming, request.declaration, task, agent.info.contract.output)
    if task.status.state in replies.PAUSED:  # an open task may change while another thread reads it
        return replies.encode_task(*arguments)
    return await sized(task.ByteSize(), replies.encode_task, *arguments)


async def shake_hands(gateway: Gateway, call: Call, name: str, body: bytes | Raw) -> dict[str, Any]:
    call.operation = "handshake"
    agent = await gateway.agents.find(call, name)
    offer = json.from_caller(json.decode, body, handshake.hello_decoder)
    return await sized(len(body), handshake.select, offer, gateway.contracts, agent.settings, agent.info)
