"""The six backs, each against an agent on the official SDK."""

import json

import pytest

from dragoman.adapter import RemoteTask
from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir
from tests.a2a_back.support import CARD_PATH, Heard, card, delivery, message, run
from tests.harness import eventually

BINDINGS = {"JSONRPC": "", "HTTP+JSON": "-rest", "GRPC": "-grpc"}
EXTENSION = "urn:example:lab-extension"


@pytest.fixture(params=["1.0", "0.3"])
def version(request):
    return request.param


@pytest.fixture(params=BINDINGS)
def binding(request):
    return request.param


@pytest.fixture
def peer(request, version):
    return request.getfixturevalue(f"a2a{version.replace('.', '')}_peer")


@pytest.fixture
async def back(reach, peer, binding):
    return await reach(peer.url, binding=binding)


async def test_the_card_is_read_and_no_task_is_started(back, version, binding, peer):
    assert (back.info.name, back.info.protocol) == ("lab", f"A2A {version} over {binding}")
    assert not back.info.takes_history


async def test_every_kind_of_part_comes_back(back):
    parts = [
        ir.Part(text="echo ü 😀\r\n"),
        ir.Part(raw=bytes(range(256)), media_type="application/octet-stream", filename="all.bin"),
        ir.Part(url="https://example.org/a?b=c", media_type="text/html"),
    ]
    heard = await run(back, message(*parts, ir.Part(data=b'{"a":["b"]}')))
    assert heard.parts[:3] == parts
    assert json.loads(heard.parts[3].data) == {"a": ["b"]}


async def test_chunks_arrive_while_the_agent_works(back, peer, marker):
    def release_after_the_first(heard):
        if heard.text == "before ":
            peer.release(marker)
        return heard.status.state == ir.STATE_COMPLETED

    heard = await Heard().listen(back.send(delivery(f"hold {marker}")), release_after_the_first)
    assert heard.text == "before after"


async def test_a_pause_is_answered_on_the_same_task(back):
    paused = await run(back, "ask")
    assert (paused.status.state, paused.status.message.parts[0].text) == (
        ir.STATE_INPUT_REQUIRED,
        "what is your answer?",
    )
    assert (await Heard().listen(back.follow(paused.remote()))).status.state == ir.STATE_INPUT_REQUIRED
    answer = back.send(delivery("say 42", task_id=paused.task_id, context_id=paused.context_id))
    done = await Heard().listen(answer, lambda heard: heard.status.state == ir.STATE_COMPLETED)
    assert (done.task_id, done.text) == (paused.task_id, "say 42")


async def test_a_failure_and_a_bare_reply(back):
    assert (await run(back, "fail")).status.state == ir.STATE_FAILED
    (event,) = (await run(back, "bare")).events
    assert event.message.parts[0].text == "bare reply"


async def test_a_left_task_is_followed_from_a_snapshot(back, peer, marker):
    left = await Heard().listen(back.send(delivery(f"hold {marker}")), lambda heard: heard.text)
    rejoined = await Heard().listen(back.follow(left.remote()), lambda heard: peer.release(marker))
    assert rejoined.events[0].HasField("task")

    async def completed():
        return (await rejoined.listen(back.follow(left.remote()))).status.state == ir.STATE_COMPLETED

    await eventually(completed)
    assert (rejoined.text, peer.deliveries(marker)) == ("before after", 1)


async def test_cancel(back, peer, marker):
    working = await Heard().listen(back.send(delivery(f"sleep 60 {marker}")), lambda heard: heard.task_id)
    assert (await back.cancel(working.remote())).status.state == ir.STATE_CANCELED
    assert peer.cancels(marker) == 1
    with pytest.raises(GatewayError) as again:
        await back.cancel(working.remote())
    assert again.value.code == "run_not_active"


async def test_an_unknown_task(back):
    task = RemoteTask("lab", "no-such-task", "", {})
    for call in (back.get(task), back.cancel(task), anext(back.follow(task))):
        with pytest.raises(GatewayError) as raised:
            await call
        assert raised.value.code == "run_not_found"


async def test_an_extended_card_that_is_not_there(back):
    with pytest.raises(GatewayError) as raised:
        await back.extended_info("lab", {})
    assert raised.value.code == "extended_card_not_configured"


async def test_a_card_in_protobuf_form(reach, a2a03_peer, mock):
    port = a2a03_peer.grpc.rpartition(":")[2]
    mock.pages[CARD_PATH] = card(f"0.0.0.0:{port}", "GRPC", "0.3", supportsAuthenticatedExtendedCard=True)
    info = await (await reach(mock.url)).extended_info("mock", {})
    assert (info.name, info.skills[0].id, info.protocol) == ("lab", "lab", "A2A 0.3 over GRPC")


async def test_headers_reach_the_agent(back, version):
    heard = await run(back, "whoami", headers={"traceparent": "00-ab-cd-01"}, extensions=[EXTENSION])
    headers = json.loads(heard.text)["headers"]
    assert (headers["traceparent"], headers["a2a-version"]) == ("00-ab-cd-01", version)
    assert headers["a2a-extensions" if version == "1.0" else "x-a2a-extensions"] == EXTENSION


async def test_credentials(reach, peer, binding, marker):
    back = await reach(f"{peer.url}/bearer{BINDINGS[binding]}")
    with pytest.raises(GatewayError) as raised:
        await run(back, f"say {marker}")
    assert (raised.value.code, raised.value.maybe_delivered) == ("invalid_api_key", False)
    heard = await run(back, f"say {marker}", headers={"Authorization": f"Bearer {peer.grant()}"})
    assert (heard.text, peer.deliveries(marker), back.info.takes_history) == (marker, 1, False)


async def test_json_rpc_is_preferred_and_every_interface_is_surveyed(reach, peer, version):
    back = await reach(peer.url)
    assert back.info.protocol == f"A2A {version} over JSONRPC"
    assert {(each.binding, each.problem) for each in await back.survey({})} == {(name, "") for name in BINDINGS}


async def test_an_agent_that_cannot_stream_is_polled(reach, peer, marker):
    back = await reach(f"{peer.url}/nostream")
    first = await Heard().listen(back.send(delivery(f"hold {marker}")))
    assert first.status.state in (ir.STATE_SUBMITTED, ir.STATE_WORKING)
    assert (await run(back, "stream 2")).text == "chunk-0 chunk-1 "
    peer.release(marker)


async def test_the_cards_host_and_port_are_not_called(reach, peer):
    assert (await run(await reach(f"{peer.url}/elsewhere"), "say here")).text == "here"


async def test_security_and_extensions_read_alike_in_both_versions(reach, peer):
    back = await reach(f"{peer.url}/rich")
    assert json.loads(back.info.security_schemes) == {"bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}}}
    assert json.loads(back.info.security_requirements) == [{"schemes": {"bearer": {"list": []}}}]
    assert [(each.uri, json.loads(each.params)) for each in back.info.extensions] == [(EXTENSION, {"level": "high"})]
    assert back.info.has_extended_info
    assert [skill.id for skill in (await back.extended_info("lab", {})).skills] == ["lab", "secret"]


@pytest.mark.parametrize(("front", "on_message"), [("acp", {"skillId": "shout"}), ("a2a", {})])
async def test_the_skill_is_named(reach, peer, marker, front, on_message):
    heard = await run(await reach(f"{peer.url}/skills"), marker, skill="shout", front=front)
    (turn,) = peer.received(marker)
    assert (heard.text, turn["metadata"], turn["request"]["metadata"]) == (
        marker.upper(),
        on_message,
        {"skillId": "shout"},
    )


@pytest.mark.parametrize(("skill", "cause"), [("", "named no skill"), ("sing", 'no skill "sing"')])
async def test_a_rejection_for_want_of_a_skill_lists_them(reach, peer, skill, cause):
    error = (await run(await reach(f"{peer.url}/skills"), "hello", skill=skill)).error
    assert (error.code, json.loads(error.details)) == ("skill_required", {"skills": ["lab", "shout"]})
    assert all(words in error.message for words in (cause, "lab, shout", "config.skill", "name a skill"))


async def test_another_rejection_is_left_alone(reach, peer):
    heard = await run(await reach(f"{peer.url}/skills"), "reject", skill="lab")
    assert (heard.status.state, heard.error.code) == (ir.STATE_REJECTED, "")
