"""What a second gateway in the row must not change."""

import json

import grpc
import pytest
import trustme
from grpc import StatusCode

from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir
from tests.bridge.client import ask, chunks, connect, events_of, output, refusal_of
from tests.harness import Gateway, eventually

PARTS = [
    ir.Part(text="echo é\0\r\n", media_type="text/markdown", metadata=b'{"z": 1.0, "a": 12345678901234567890123}'),
    ir.Part(raw=bytes(range(256)), filename="a b.bin"),
    ir.Part(url="https://example.invalid/a?b=%2F"),
    ir.Part(data=b"[1e400, -0.0, null]"),
    ir.Part(data=b"null"),
    ir.Part(text=""),
    ir.Part(metadata=b'{"kind":"citation"}'),
]


@pytest.fixture(scope="module")
def outer_gateway(serve_module, gateway):
    return serve_module(f"bridge://{gateway.grpc}", config='default_agent = "full"', grpc=True)


@pytest.fixture
async def outer(outer_gateway):
    async with connect(outer_gateway) as stub:
        yield stub


def without_ids_and_times(task):
    task.id = task.context_id = ""
    task.created_at = task.status.time = 0
    for message in (*task.history, task.status.message):
        message.message_id = ""
    return task


@pytest.mark.parametrize("command", ["stream", "replace", "interleave", "progress", "ask", "fail", "reject", "bare"])
@pytest.mark.parametrize("agent", ["full", "waiting"])
async def test_the_task_is_the_same(stub, outer, agent, command):
    near, far = [await caller.Send(ask(command, agent=agent)) for caller in (stub, outer)]
    for task in (near, far):
        task.outcome.error.ClearField("request_id")
    assert without_ids_and_times(far) == without_ids_and_times(near)


async def test_parts_arrive_and_return_untouched(outer):
    assert list((await outer.Send(ask(*PARTS))).artifacts[0].parts) == PARTS


async def test_the_request_is_the_same(stub, outer):
    request = ask("whoami", config=b'{"a":1.0}', metadata=b'{"b":2}', accepted_output_modes=["a/b"], extensions=["u:x"])
    request.messages[0].MergeFrom(ir.Message(message_id="m", metadata=b'{"c":3}', extensions=["u:y"]))
    near, far = [json.loads(output(await caller.Send(request)))["request"] for caller in (stub, outer)]
    assert {"declaration": {}, **far, "contextId": ""} == {"declaration": {}, **near, "contextId": ""}
    assert near.keys() >= {"config", "metadata", "acceptedOutputModes", "extensions"}


async def test_chunks_pause_and_thread(outer):
    assert chunks(await events_of(outer.Stream(ask("stream 200")))) == [f"chunk-{n} " for n in range(200)]
    paused = await outer.Send(ask("ask"))
    assert (await outer.Send(ask("ask", task_id=paused.id))).status.state == ir.STATE_INPUT_REQUIRED
    done = await outer.Send(ask("blue", task_id=paused.id))
    question = "what is your answer?"
    assert [message.parts[0].text for message in done.history] == ["ask", question, "ask", question, "blue"]
    assert output(await outer.Send(ask("turns", context_id=paused.context_id))) == "2"


async def test_an_error_keeps_its_fields(stub, outer):
    near, far = [await refusal_of(caller.Send(ask("hi", agent="bearer"))) for caller in (stub, outer)]
    assert near[0] == far[0] == StatusCode.UNAUTHENTICATED
    for _, error in (near, far):
        error.update(request_id="", details=json.loads(error["details"]) | {"run_id": ""})
    assert far == near


async def test_cancel_and_a_refused_answer(outer, bridge_peer, marker):
    task = await outer.Send(ask(f"sleep {marker}", mode=ir.MODE_ASYNC))
    assert (await outer.CancelTask(bridge.TaskRef(task_id=task.id))).status.state == ir.STATE_CANCELED
    assert bridge_peer.cancels(marker) == 1

    token = bridge_peer.grant()
    credentials = [("authorization", f"Bearer {token}")]
    paused = await outer.Send(ask("ask", agent="bearer"), metadata=credentials)
    bridge_peer.revoke(token)
    status, _ = await refusal_of(outer.Send(ask("red", task_id=paused.id), metadata=credentials))
    assert status == StatusCode.UNAUTHENTICATED
    bridge_peer.grant(token)
    done = await outer.Send(ask("blue", task_id=paused.id), metadata=credentials)
    assert [message.parts[0].text for message in done.history] == ["ask", "what is your answer?", "blue"]


async def test_a_task_is_rejoined_after_a_crash(outer_gateway, bridge_peer, marker):
    async with connect(outer_gateway) as outer:
        stream = aiter(outer.Stream(ask(f"hold {marker}")))
        reference = bridge.TaskRef(task_id=(await anext(stream)).events[0].task_id)
        await anext(stream)
        await outer.Send(ask("a later commit"))
        outer_gateway.kill()
    outer_gateway.start()
    bridge_peer.release(marker)
    async with connect(outer_gateway, options=[("grpc.use_local_subchannel_pool", 1)]) as outer:

        async def ended():
            task = await outer.GetTask(reference)
            return task.status.state >= ir.STATE_COMPLETED and task

        assert output(await eventually(ended)) == "before after"
    assert bridge_peer.deliveries(marker) == 1


async def test_mutual_tls_names_the_caller(serve, bridge_peer, tmp_path):
    authority = trustme.CA()
    ca, server, client = (tmp_path / f"{name}.pem" for name in ("ca", "server", "client"))
    authority.cert_pem.write_to_path(ca)
    for name, path in (("127.0.0.1", server), ("edge.test", client)):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(path)
    inner = Gateway(
        f"lab={bridge_peer.urls['full']}",
        grpc=True,
        config=f"""
            tls = {{ cert = "{server}", key = "{server}", client_ca = "{ca}" }}
            callers.edge.certificate_name = "edge.test"
        """,
    )
    inner.ready_url = None  # it speaks TLS
    identity = client.read_bytes()
    with inner:
        async with connect(inner, grpc.ssl_channel_credentials(authority.cert_pem.bytes(), identity, identity)) as stub:
            await stub.ListAgents(bridge.ListAgentsRequest(), wait_for_ready=True, timeout=60)
        edge = serve(
            grpc=True,
            config=f"""
                [agents.lab]
                url = "bridge://{inner.grpc}"
                tls = {{ ca = "{ca}", cert = "{client}", key = "{client}" }}
                [agents.nameless]
                url = "bridge://{inner.grpc}"
                tls = {{ ca = "{ca}" }}
            """,
        )
        async with connect(edge) as stub:
            assert output(await stub.Send(ask("say hello", agent="lab"))) == "hello"
            _, error = await refusal_of(stub.Send(ask("say hello", agent="nameless")))
            assert (error["code"], error["maybe_delivered"]) == ("upstream_unavailable", "false")
