"""A Bridge caller, a gateway and a Bridge agent."""

import asyncio
import json
import sys

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir
from tests.bridge.client import ask, chunks, connect, events_of, output, refusal_of
from tests.harness import ROOT, Process, eventually, free_port, run_dragoman

VARIANTS = ["full", "polled", "waiting"]


async def state_is(stub, task_id, state):
    task = await stub.GetTask(bridge.TaskRef(task_id=task_id))
    return task if task.status.state == state else None


@pytest.mark.parametrize("agent", VARIANTS)
async def test_every_variant_can_be_sent_to_and_streamed(stub, bridge_peer, agent, marker):
    task = await stub.Send(ask(f"say {marker}", agent=agent))
    assert (task.status.state, output(task), task.agent) == (ir.STATE_COMPLETED, marker, agent)
    assert bridge_peer.deliveries(marker) == 1

    events = await events_of(stub.Stream(ask("stream 3", agent=agent)))
    assert events[0].HasField("task")
    assert "".join(chunks(events)) == "chunk-0 chunk-1 chunk-2 "
    assert events[-1].status.status.state == ir.STATE_COMPLETED
    assert events[-1].status.outcome.output_hash.startswith("b3:")
    assert {(event.task_id, event.context_id) for event in events} == {(events[0].task.id, events[0].task.context_id)}


@pytest.mark.parametrize("agent", VARIANTS)
async def test_pause_answer_and_second_turn(stub, agent):
    paused = await stub.Send(ask("ask", agent=agent))
    assert paused.status.state == ir.STATE_INPUT_REQUIRED
    assert output(await stub.Send(ask("blue", task_id=paused.id))) == "blue"
    assert output(await stub.Send(ask("turns", agent=agent, context_id=paused.context_id))) == "2"


@pytest.mark.parametrize("agent", ["full", "polled"])
async def test_cancel_reaches_the_agent(stub, bridge_peer, agent, marker):
    task = await stub.Send(ask(f"sleep {marker}", agent=agent, mode=ir.MODE_ASYNC))
    assert (await stub.CancelTask(bridge.TaskRef(task_id=task.id))).status.state == ir.STATE_CANCELED
    assert bridge_peer.cancels(marker) == 1
    status, error = await refusal_of(stub.CancelTask(bridge.TaskRef(task_id=task.id)))
    assert (status, error["code"]) == (StatusCode.FAILED_PRECONDITION, "run_not_active")


async def test_an_agent_that_cannot_cancel_says_so_and_finishes(stub, bridge_peer, marker):
    task = await stub.Send(ask(f"hold {marker}", agent="waiting", mode=ir.MODE_ASYNC))
    await eventually(lambda: bridge_peer.deliveries(marker))
    assert "cannot cancel" in (await refusal_of(stub.CancelTask(bridge.TaskRef(task_id=task.id))))[1]["message"]
    bridge_peer.release(marker)
    assert output(await eventually(lambda: state_is(stub, task.id, ir.STATE_COMPLETED))) == "before after"


async def test_a_failed_task_is_no_failed_call(stub):
    task = await stub.Send(ask("fail"))
    assert (task.status.state, task.outcome.error.code) == (ir.STATE_FAILED, "run_failed")


async def test_a_late_subscriber_gets_the_snapshot_and_the_rest(stub, bridge_peer, marker):
    task = await stub.Send(ask(f"hold {marker}", mode=ir.MODE_ASYNC))

    async def has_begun():
        return output(await stub.GetTask(bridge.TaskRef(task_id=task.id)))

    await eventually(has_begun)
    stream = aiter(stub.Subscribe(bridge.TaskRef(task_id=task.id)))
    assert output((await anext(stream)).events[0].task) == "before "
    bridge_peer.release(marker)
    assert chunks(await events_of(stream)) == ["after"]


@pytest.mark.parametrize("method", ["Send", "Stream"])
async def test_a_caller_that_leaves_does_not_stop_its_task(stub, bridge_peer, method, marker):
    call = getattr(stub, method)(ask(f"hold {marker}", context_id=marker))
    await eventually(lambda: bridge_peer.deliveries(marker))
    call.cancel()
    bridge_peer.release(marker)

    async def completed():
        return (await stub.ListTasks(ir.ListTasksRequest(context_id=marker, state=ir.STATE_COMPLETED))).tasks

    assert [output(task) for task in await eventually(completed)] == ["before after"]


async def test_the_agent_is_the_requests_else_the_metadatas_else_the_default(stub):
    named = [("dragoman-agent", "polled")]
    assert (await stub.Send(ask("hi", agent="waiting"), metadata=named)).agent == "waiting"
    assert (await stub.Send(ask("hi"), metadata=named)).agent == "polled"
    assert (await stub.Send(ask("hi"))).agent == "full"
    listing = await stub.ListAgents(bridge.ListAgentsRequest())
    assert {agent.name for agent in listing.agents} >= set(VARIANTS)


async def test_stamps_and_trace_context(stub):
    traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    call = stub.Send(ask("whoami"), metadata=[("traceparent", traceparent), ("extra-bin", b"\xff")])
    task = await call
    seen = json.loads(output(task))["headers"]
    assert (seen["traceparent"], seen["x-mpl-sem-hash"]) == (traceparent, task.outcome.input_hash)
    for metadata in (await call.initial_metadata(), await call.trailing_metadata()):
        assert metadata["x-request-id"] == seen["x-request-id"]
        assert metadata["x-mpl-request-hash"] == task.outcome.input_hash
        assert metadata["x-mpl-sem-hash"] == task.outcome.output_hash


async def test_credentials_pass_and_a_task_is_its_callers(stub, bridge_peer):
    status, error = await refusal_of(stub.Send(ask("hi", agent="bearer")))
    assert (status, error["maybe_delivered"]) == (StatusCode.UNAUTHENTICATED, "false")
    task = await stub.Send(ask("say in", agent="bearer"), metadata=[("authorization", f"Bearer {bridge_peer.grant()}")])
    assert output(task) == "in"
    status, _ = await refusal_of(stub.GetTask(bridge.TaskRef(task_id=task.id)))
    assert status in (StatusCode.NOT_FOUND, StatusCode.PERMISSION_DENIED)


async def test_an_idempotency_key_delivers_once(stub, bridge_peer, marker):
    first, second = [await stub.Send(ask(marker), metadata=[("idempotency-key", marker)]) for _ in range(2)]
    assert (first.id, bridge_peer.deliveries(marker)) == (second.id, 1)


@pytest.mark.parametrize(
    ("request_", "status", "code", "text"),
    [
        (ask("hi", agent="nobody"), StatusCode.NOT_FOUND, "agent_not_found", "nobody"),
        (ask("hi", task_id="none"), StatusCode.NOT_FOUND, "run_not_found", ""),
        (ask("hi", task_id="a\0b"), StatusCode.NOT_FOUND, "run_not_found", ""),
        (ask("hi", agent="down"), StatusCode.UNAVAILABLE, "upstream_unavailable", ""),
        (ask(ir.Part(data=b"{")), StatusCode.INVALID_ARGUMENT, "invalid_request", "messages[0].parts[0].data"),
        (ir.SendRequest(messages=[{"role": 9}]), StatusCode.INVALID_ARGUMENT, "invalid_request", "role"),
        (ir.SendRequest(), StatusCode.INVALID_ARGUMENT, "invalid_request", "message"),
    ],
)
async def test_refusals(stub, request_, status, code, text):
    for call in (stub.Send(request_), events_of(stub.Stream(request_))):
        found, error = await refusal_of(call)
        assert (found, error["code"], error["maybe_delivered"]) == (status, code, "false")
        assert text in error["message"]
        assert "127.0.0.1" not in error["message"]
        assert error["request_id"].startswith("req_")


async def test_bytes_that_are_no_request(stub):
    status, error = await refusal_of(stub.channel.unary_unary("/dragoman.v1.Bridge/Send")(b"\xff\xff\xff"))
    assert (status, "SendRequest" in error["message"]) == (StatusCode.INVALID_ARGUMENT, True)


async def test_messages_may_pass_grpcs_own_limit_but_not_ours(stub):
    assert len((await stub.Send(ask(ir.Part(raw=bytes(5_000_000))))).artifacts[0].parts[0].raw) == 5_000_000
    status, _ = await refusal_of(stub.Send(ask(ir.Part(raw=bytes(8_000_001)))))
    assert status == StatusCode.RESOURCE_EXHAUSTED
    _, error = await refusal_of(stub.Send(ask("big 8000001")))
    assert "limits.body_bytes" in error["message"]


async def test_a_reader_that_stops_is_dropped_and_its_task_goes_on(gateway, stub):
    small_window = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
    async with connect(gateway, options=small_window) as slow:
        call = slow.Stream(ask("big 7000000"))
        task_id = (await call.read()).events[0].task_id
        request_id = (await call.initial_metadata())["x-request-id"]
        await eventually(lambda: request_id in gateway.stdout + gateway.stderr)
        assert len(output(await eventually(lambda: state_is(stub, task_id, ir.STATE_COMPLETED)))) == 7_000_000

        async def read_on():
            while await call.read():
                pass

        status, error = await refusal_of(read_on())
        assert (status, "limits.write_seconds" in error["message"]) == (StatusCode.DEADLINE_EXCEEDED, True)


async def test_health_and_reflection(stub):
    health = health_pb2_grpc.HealthStub(stub.channel)
    for service in ("", "dragoman.v1.Bridge"):
        report = await health.Check(health_pb2.HealthCheckRequest(service=service))
        assert report.status == health_pb2.HealthCheckResponse.SERVING
    assert (await refusal_of(health.Check(health_pb2.HealthCheckRequest(service="x"))))[0] == StatusCode.NOT_FOUND

    reflect = reflection_pb2_grpc.ServerReflectionStub(stub.channel).ServerReflectionInfo
    [listing] = [reply async for reply in reflect([reflection_pb2.ServerReflectionRequest(list_services="")])]
    names = [service.name for service in listing.list_services_response.service]
    assert {"dragoman.v1.Bridge", "grpc.health.v1.Health"} <= set(names)
    async for reply in reflect([reflection_pb2.ServerReflectionRequest(file_containing_symbol=name) for name in names]):
        assert reply.file_descriptor_response.file_descriptor_proto


def test_a_taken_port_is_refused(gateway, bridge_peer):
    listen = ["--listen", f"127.0.0.1:{free_port()}", "--grpc-listen", gateway.grpc]
    result = run_dragoman("serve", bridge_peer.urls["full"], *listen)
    assert result.returncode != 0
    assert "--grpc-listen" in result.stderr
    assert "Traceback" not in result.stderr


async def test_the_example_agent_and_a_drain(serve):
    port = free_port()
    with Process("example", [sys.executable, ROOT / "examples/bridge_agent.py", port]):
        async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
            await channel.channel_ready()
        gateway = serve(f"bridge://127.0.0.1:{port}", grpc=True)
        async with connect(gateway) as stub:
            task = await stub.Send(ask("one\ntwo"))
            assert (task.status.state, output(task)) == (ir.STATE_COMPLETED, "ONE\nTWO")

            reports = health_pb2_grpc.HealthStub(stub.channel).Watch(health_pb2.HealthCheckRequest())
            assert (await reports.read()).status == health_pb2.HealthCheckResponse.SERVING
            stopped = asyncio.create_task(asyncio.to_thread(gateway.stop, 15))
            assert (await reports.read()).status == health_pb2.HealthCheckResponse.NOT_SERVING
            assert await stopped == 0
