"""The back, and the gRPC client under it, against agents that misbehave."""

import asyncio
from contextlib import asynccontextmanager

import grpc
import pytest
from grpc import StatusCode

from dragoman.adapter import Delivery, Endpoint
from dragoman.config.settings import AgentSettings, Limits
from dragoman.errors import CATALOGUE, ConfigError, GatewayError, refusal
from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.bridge.back import BridgeBack
from dragoman_adapters.wire import grpc_status
from dragoman_adapters.wire.error_texts import from_texts
from tests.bridge.client import ask
from tests.harness import free_port

WORKING = bridge.Events(events=[{"task_id": "t", "status": {"status": {"state": ir.STATE_WORKING}}}])


def back_for(url, **settings):
    return BridgeBack(Endpoint(url, "bridge", None, AgentSettings(url=url, **settings), Limits()))


@asynccontextmanager
async def agent(port, *script):
    """Its Stream sends each item of the script: bytes, or the arguments of an abort. Yields its deliveries."""
    deliveries = []

    async def stream(request, context):
        deliveries.append(request)
        for item in script:
            if isinstance(item, bytes):
                yield item
            else:
                await context.abort(*item)

    async def send(request, context):
        deliveries.append(request)
        return ir.Task(status={"state": ir.STATE_COMPLETED}).SerializeToString()

    methods = {
        "Stream": grpc.unary_stream_rpc_method_handler(stream),
        "Send": grpc.unary_unary_rpc_method_handler(send),
    }
    server = grpc.aio.server()
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("dragoman.v1.Bridge", methods)])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    try:
        yield deliveries
    finally:
        await server.stop(0)


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
async def back(port):
    back = back_for(f"bridge://127.0.0.1:{port}")
    yield back
    await back.close()


async def send(back, headers=None):
    delivery = Delivery("lab", ask("hi"), ir.Task(), True, headers or {}, "bridge", None)
    return [event async for batch in back.send(delivery) for event in batch]


async def failure_of(call):
    with pytest.raises(GatewayError) as caught:
        await call
    assert "127.0.0.1" not in caught.value.message
    return caught.value.code, caught.value.maybe_delivered


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ([(StatusCode.INVALID_ARGUMENT, "no")], ("invalid_request", False)),
        ([(StatusCode.UNAVAILABLE, "127.0.0.1 is down")], ("upstream_unavailable", True)),
        ([(StatusCode.UNKNOWN, "at 127.0.0.1")], ("upstream_error", True)),
        ([(StatusCode.INTERNAL, "x", ((grpc_status.DETAILS_KEY, b"\xff"),))], ("upstream_error", True)),
        ([WORKING.SerializeToString(), (StatusCode.INVALID_ARGUMENT, "no")], ("invalid_request", True)),
        ([WORKING.SerializeToString(), (StatusCode.UNIMPLEMENTED, "no")], ("unsupported_operation", True)),
        ([b"\xff\xff"], ("invalid_agent_response", True)),
        (
            [bridge.Events(events=[{"message": {"metadata": b"{"}}]).SerializeToString()],
            ("invalid_agent_response", True),
        ),
    ],
)
async def test_each_fault_is_one_delivery(back, port, script, outcome):
    async with agent(port, *script) as deliveries:
        assert await failure_of(send(back)) == outcome
    assert len(deliveries) == 1


async def test_an_agent_cannot_take_messages_out_of_the_history(back, port):
    update = ir.StatusUpdate(status={"state": ir.STATE_INPUT_REQUIRED}, returned_answers=5)
    async with agent(port, bridge.Events(events=[{"status": update}]).SerializeToString()):
        assert [event.status.returned_answers for event in await send(back)] == [0]


async def test_an_agent_that_was_down_is_reached_as_soon_as_it_is_back(back, port):
    for _ in range(2):
        assert (await failure_of(send(back)))[0] == "upstream_unavailable"
        assert await failure_of(send(back)) == ("upstream_unavailable", False)
        async with agent(port, WORKING.SerializeToString()):
            assert await send(back) == list(WORKING.events)


async def test_a_listener_that_never_answers_got_nothing(port):
    connections = []
    server = await asyncio.start_server(lambda _, writer: connections.append(writer), "127.0.0.1", port)
    back = back_for(f"bridge://127.0.0.1:{port}", connect_seconds=0.2)
    assert await failure_of(send(back)) == ("upstream_unavailable", False)
    await back.close()
    for closable in (*connections, server):
        closable.close()


async def test_proxy_variables_are_ignored(back, port, monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_grpc_proxy", "")
    async with agent(port, WORKING.SerializeToString()):
        assert await send(back)


async def test_a_header_that_grpc_cannot_carry_is_refused_by_name(back, port):
    async with agent(port) as deliveries:
        assert await failure_of(send(back, {"baggage": "é"})) == ("invalid_request", False)
    assert not deliveries


async def test_another_service_is_no_bridge(back, port):
    async with agent(port):
        assert (await failure_of(back.discover({})))[0] == "invalid_agent_response"


@pytest.mark.parametrize("url", ["bridge://host", "bridge://host:x", "bridge://host:1/path", "bridge://:1"])
def test_a_url_needs_a_host_and_a_port(url):
    with pytest.raises(ConfigError, match="bridge://HOST:PORT"):
        back_for(url)


def rendered(error):
    label = grpc_status.plain_label(error)
    text, details = grpc_status.render(error, label)
    return label.status, text, ((grpc_status.DETAILS_KEY, details),)


def test_every_error_survives_a_status():
    for code in [*CATALOGUE, "an_agents_own"]:
        for delivered in (False, True):
            error = GatewayError(code, "é", ir.ORIGIN_AGENT, delivered, {"n": 2**70}, reference="r")
            status, text, trailers = rendered(error)
            assert from_texts(grpc_status.read_failure(status, text, trailers).fields).to_ir() == error.to_ir()
            assert status is not StatusCode.UNAVAILABLE or not delivered


async def test_a_huge_error_is_cut_to_what_clients_take(back, port):
    errors = [{"path": f"/{n}", "message": "x" * 80} for n in range(1000)]
    status = rendered(refusal("E-SCHEMA-FIDELITY", "é" * 50_000, validation_errors=errors, stype="a.B.v1"))
    assert 3 * len(status[1].encode()) + len(status[2][0][1]) < 7500
    async with agent(port, status):
        with pytest.raises(GatewayError) as caught:
            await send(back)
    details = caught.value.details
    assert (details["stype"], details["truncated"], details["validation_errors"][:5]) == ("a.B.v1", True, errors[:5])
